"""dbt outside a run: the project as it is now, and its connection."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from ods_engine.config.run_options import RunOptions
from ods_engine.config.settings import Settings
from ods_engine.context.project_context import artifact_project
from ods_engine.dbt.command_line import DbtCommandLine
from ods_engine.dbt.invocation import Invocation
from ods_engine.dbt.worker_client import Worker, WorkerUnusableError
from ods_engine.dbt.worker_process import start_worker, wants_worker
from ods_engine.features.drift.versions import target_space
from ods_engine.models.table_schemas import SourceGroup
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.project.selection import exact_selector
from ods_engine.results.base import Target
from ods_engine.results.events import RunEvent
from ods_engine.runs.context import RunContext
from ods_engine.runs.manifest_loader import ManifestLoader, OutdatedError
from ods_engine.warehouses.probes import ProbeFailure


@dataclass(frozen=True)
class DbtSession:
    context: RunContext
    connection: Worker | DbtCommandLine
    project: Project
    target: Target

    @property
    def space(self) -> SourceGroup:
        return target_space(self.context.settings, self.project, self.target)

    def compile(self, nodes: Sequence[Node]) -> dict[str, str]:
        """The SQL of those that compile."""
        dbt, context = self.connection, self.context
        if not nodes:
            return {}
        context.notice(f"compiling {len(nodes)} model(s)")
        if isinstance(dbt, DbtCommandLine):
            place = context.invocation.place_args()
            dbt.run(["compile", "--select", *map(exact_selector, nodes), *place], None)
            compiled = artifact_project(context.settings).nodes.values()
            return {node.id: node.compiled_code for node in compiled if node.compiled_code}
        found = {}
        for node in nodes:
            rendering = dbt.compile(node.id, False)
            if isinstance(rendering, ProbeFailure):
                context.warn(f"{self.project.label(node)} doesn't compile: {rendering.message}")
            elif rendering.sql:
                found[node.id] = rendering.sql
        return found


@contextmanager
def dbt_session(
    settings: Settings,
    vars: Mapping[str, Any],
    on_event: Callable[[RunEvent], None],
    *,
    will_compile: bool = False,
) -> Iterator[DbtSession]:
    """It runs no hook and builds nothing."""
    invocation = Invocation(settings, "build", RunOptions(vars=vars or None, dry_run=True))
    with closing(RunContext(invocation, on_event)) as context, ExitStack() as stack:
        context.check_store()
        context.notice("starting dbt")
        try:
            worker = stack.enter_context(_worker(context))
            opening = ManifestLoader(context, worker)
        except WorkerUnusableError:
            dbt, project = _with_commands(context)
            yield DbtSession(context, dbt, project, context.enter_target(dbt, alone=False).target)
            return
        target = context.enter_target(worker, alone=False).target
        context.watch(worker.pid)
        if will_compile:
            opening.confirm()
        opening.remember()
        yield DbtSession(context, worker, opening.project, target)


@contextmanager
def _worker(context: RunContext) -> Iterator[Worker]:
    process = start_worker(context.invocation) if wants_worker(context.invocation) else None
    if process is None:
        raise WorkerUnusableError
    with closing(Worker(process, context.redactor, context.dbt_line, context.is_cancelled)) as dbt:
        # After an interrupt dbt may be deep in a query, and closing kills it.
        try:
            yield dbt
        except OutdatedError as error:
            raise context.dbt_failure("its settings changed while dbt was starting") from error
        except Exception:
            _stop(dbt)
            raise
        _stop(dbt)


def _stop(worker: Worker) -> None:
    if worker.pause()["type"] in ("configured", "parsed"):
        worker.stop()
        while (message := worker.receive()) is None or message["type"] not in ("finished", "gone"):
            pass


def _with_commands(context: RunContext) -> tuple[DbtCommandLine, Project]:
    settings, invocation = context.settings, context.invocation
    dbt = context.plain_dbt()
    done = dbt.run(["parse", *invocation.place_args()], None)
    if done.status:
        raise context.dbt_failure(context.redactor.line(done.error))
    return dbt, artifact_project(settings)

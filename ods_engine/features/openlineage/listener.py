"""Passes a run's events to OpenLineage. On the run's thread it only copies, and never raises."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from ods_engine.features.openlineage.configuration import find_backend
from ods_engine.features.openlineage.node_snapshots import NodeSnapshot, snapshot_node
from ods_engine.planning.plan_entries import plan_entry
from ods_engine.results.events import CheckFinished, NodeFinished, NodeStarted, RunEvent, RunStarted
from ods_engine.results.run import RunReport
from ods_engine.runs.context import RunContext
from ods_engine.runs.listener import RunListener
from ods_engine.runs.recorder import RunRecorder
from ods_engine.utils.digests import has_stand_in
from ods_engine.utils.errors import ErrorCode, OdsError

if TYPE_CHECKING:
    from ods_engine.features.openlineage.emitter import Emitter
    from ods_engine.features.openlineage.events import Translator

_STORE_FAILURES = (ErrorCode.STORE_UNAVAILABLE, ErrorCode.STORE_DAMAGED)
_log = logging.getLogger(__name__)


class OpenLineageListener(RunListener):
    """Reports a run to the OpenLineage backend. Does nothing unless one is configured."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._emitter: Emitter | None = None
        self._sql: dict[str, str] = {}
        self._warnings: list[str] = []

    def run_starting(self) -> None:
        context, invocation, settings = (
            self._context,
            self._context.invocation,
            self._context.settings,
        )
        with self._harmless():
            if invocation.is_dry or not (
                backend := find_backend(settings.env, settings.working_dir)
            ):
                return
            from ods_engine.features.openlineage.emitter import Emitter, RunDescription

            parent = invocation.options.parent
            run = RunDescription(settings, invocation.command, invocation.vars, parent)
            self._emitter = Emitter(
                run, backend, context.run_id, context.started_at, context.is_cancelled
            )

    def node_compiled(self, node_id: str, sql: str | None) -> None:
        if self._emitter is not None and sql:
            self._sql[node_id] = sql

    def on_event(self, event: RunEvent) -> None:
        if self._emitter is not None and self._context.run_recorder is not None:
            with self._harmless():
                self._submit(event, self._emitter, self._context.run_recorder)

    def run_closed(self, result: RunReport | BaseException | None) -> list[str]:
        if self._emitter is not None:
            with self._harmless():
                if isinstance(result, RunReport):
                    outcome, problem = str(result.outcome), result.problem
                else:
                    outcome = "cancelled" if self._context.is_cancelled() else "failed"
                    problem = f"internal error: {type(result).__name__}"
                    if isinstance(result, OdsError):
                        problem = f"{result.code}: {result.message}"
                # Trying a store again that has just failed could take its whole timeout.
                has_store = not isinstance(result, OdsError) or result.code not in _STORE_FAILURES
                self._warnings += self._emitter.finish(outcome, problem, has_store)
        return self._warnings

    def _submit(self, event: RunEvent, emitter: "Emitter", recorder: RunRecorder) -> None:
        scope = recorder.run_scope
        project = scope.project
        if isinstance(event, RunStarted):
            target, nodes = scope.target.values, list(scope.nodes)
            emitter.submit(lambda translator: translator.open(project, target, event.scope, nodes))
        elif isinstance(event, CheckFinished):
            self._sql.pop(event.node, None)
            tested = (project.nodes[key] for key in event.result.tested if key in project.nodes)
            snapshots = {node.id: snapshot_node(scope.warehouse_state, node) for node in tested}
            emitter.submit(lambda translator: translator.check_finished(event, snapshots))
        elif isinstance(event, NodeStarted | NodeFinished):
            snapshot = self._snapshot(event, recorder)

            def traced(translator: "Translator") -> NodeSnapshot:
                sql = emitter.sql_to_trace(translator, event.node, snapshot.sql)
                # The SQL has the real name of a column that is hidden here.
                is_hidden = any(has_stand_in(each.columns) for each in snapshot.relations.values())
                return replace(snapshot, sql=None if is_hidden else sql)

            if isinstance(event, NodeStarted):
                emitter.submit(lambda each: each.node_started(event, traced(each)))
            else:
                emitter.submit(lambda each: each.node_finished(event, traced(each)))

    def _snapshot(self, event: NodeStarted | NodeFinished, recorder: RunRecorder) -> NodeSnapshot:
        scope, sql = recorder.run_scope, self._sql.pop(event.node, None)
        if isinstance(event, NodeFinished) and event.stats.status in ("reused", "skipped"):
            return NodeSnapshot()
        node_plan = recorder.decisions.get(event.node)
        reads = node_plan.facts.code.reads if node_plan else None
        decision = None
        if node_plan is not None and isinstance(event, NodeStarted):
            decision = plan_entry(scope.planner, node_plan)
        node = scope.project.nodes[event.node]
        return snapshot_node(
            scope.warehouse_state, node, reads.tables if reads else (), sql, decision
        )

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except OdsError as error:
            self._warnings.append(f"no OpenLineage events are sent, because {error.message}")
        except Exception as error:
            _log.debug("the OpenLineage fault came from here", exc_info=True)
            from ods_engine.features.openlineage.emitter import fault

            self._warnings.append(fault(error))

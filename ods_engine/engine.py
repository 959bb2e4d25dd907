"""`Engine`, the public entry to ODS for the command line, orchestrators and your own code.

Each method imports what it needs: all of it together takes longer to load than some take to run.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ods_engine.config import Config, load_config
from ods_engine.config.run_options import Command, ParentRun, RunOptions
from ods_engine.config.settings import resolve_settings
from ods_engine.dbt.invocation import Invocation, origin_from, parse_vars
from ods_engine.dbt.worker_process import start_early
from ods_engine.utils.paths import typed_path

if TYPE_CHECKING:
    from ods_engine.context.project_context import ProjectContext
    from ods_engine.features.agent.service import AgentAnswers
    from ods_engine.features.ci.service import Review
    from ods_engine.features.dashboard.service import Dashboard
    from ods_engine.features.drift.service import Metadata
    from ods_engine.features.editing.service import Editor
    from ods_engine.features.erd.service import Erd
    from ods_engine.features.failures.retry import Retry
    from ods_engine.features.language.service import LanguageService
    from ods_engine.features.lineage.service import Lineage
    from ods_engine.features.self_test.service import SelfTest
    from ods_engine.features.usage.service import Usage
    from ods_engine.results.base import RunOrigin
    from ods_engine.results.events import RunEvent
    from ods_engine.results.export import ExportReport
    from ods_engine.results.failures import FailureReport
    from ods_engine.results.health import HealthReport
    from ods_engine.results.history import (
        BackupReport,
        DiffReport,
        DoctorReport,
        HistoryReport,
        NodeHistoryReport,
        ResetReport,
        RunHistoryReport,
        SavingsReport,
    )
    from ods_engine.results.openlineage import FlushReport
    from ods_engine.results.plan import (
        ExplainReport,
        GraphReport,
        PlanReport,
        PoliciesReport,
        Question,
    )
    from ods_engine.results.run import RecordReport
    from ods_engine.results.summary import OriginOutcome, RunSummary
    from ods_engine.runs.context import RunContext
    from ods_engine.runs.listener import RunListener
    from ods_engine.runs.run import Run
    from ods_engine.runs.session import Session
    from ods_engine.store.database import Database
    from ods_engine.store.runs import Runs

Vars = str | Mapping[str, Any] | None
AnyPath = str | Path | None


class Engine:
    """Plans, runs and remembers the builds of one dbt project. It never prints.

    An argument left out comes from dbt's own `DBT_*` variable, then from ods.toml. dbt starts in
    `working_dir`, which is the project's folder unless you name another. Every failure that a
    user can mend is an `OdsError`.
    """

    def __init__(
        self,
        project_dir: AnyPath = None,
        *,
        profiles_dir: AnyPath = None,
        dbt_profile: str | None = None,
        target: str | None = None,
        target_dir: AnyPath = None,
        dbt: AnyPath = None,
        state_db: AnyPath = None,
        environment: str | None = None,
        working_dir: AnyPath = None,
        config: Config | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if working_dir is None and project_dir is not None:
            working_dir = project_dir = typed_path(Path(), project_dir).absolute()
        folder = Path(working_dir or ".").absolute()
        env = dict(os.environ if env is None else env)
        given = {
            "project_dir": project_dir,
            "profiles_dir": profiles_dir,
            "profile": dbt_profile,
            "target": target,
            "target_dir": target_dir,
            "program": dbt,
            "state_db": state_db,
            "environment": environment,
        }
        self._resolve = partial(resolve_settings, given, folder, env=env)
        self._settings = self._resolve(config or load_config(folder, env))

    def run(self, command: Command = "build", options: RunOptions | None = None) -> Run:
        """Starts the dbt command on what needs it. Iterate over the result for its events."""
        invocation = Invocation(self._settings, command, options or RunOptions())
        worker = start_early(invocation)
        try:
            from ods_engine.runs.run import Run, with_origin

            return Run(with_origin(invocation), _listeners, worker)
        except BaseException:
            if worker is not None:
                worker.close()
            raise

    def session(self) -> Session:
        """Opens a session for a long-lived process, whose runs find dbt loaded already."""
        from ods_engine.runs.session import Session

        config = self._settings.config
        return Session(
            lambda: self._resolve(config.reload() if config.reload else config), _listeners
        )

    def retry(
        self,
        *,
        failed: bool = False,
        dry_run: bool = False,
        vars: Vars = None,
        dbt_args: Sequence[str] = (),
    ) -> Retry:
        """Prepares the last run to `start()` again. Give its vars and dbt_args again too."""
        from ods_engine.features.failures.retry import Retry

        return Retry(
            self._settings, _listeners, failed=failed, dry_run=dry_run, vars=vars, dbt_args=dbt_args
        )

    def explain_failure(self, node: str, run_id: str | None = None) -> FailureReport:
        """Says how a node or test ended in that run, or in the last, and why if it failed."""
        from ods_engine.features.failures.past_runs import explain_failure

        return explain_failure(self._settings, node, run_id)

    def plan(
        self, select: Sequence[str] = (), *, vars: Vars = None, sources: AnyPath = None
    ) -> PlanReport:
        """Forecasts what a build would do, from the files as they are now and the store.

        dbt parses them if it has to, without connecting. For a plan that is checked against the
        warehouse, call `run` with `dry_run`.
        """
        from ods_engine.features.state import plans

        with self._current_context(vars, sources) as context:
            return plans.plan(context, [select] if isinstance(select, str) else select)

    def explain(
        self,
        node: str,
        question: Question = "explain",
        *,
        vars: Vars = None,
        sources: AnyPath = None,
    ) -> ExplainReport:
        """Says why a node would be built or reused, following its causes upstream."""
        from ods_engine.features.state import plans

        with self._current_context(vars, sources) as context:
            return plans.explain(context, node, question)

    def graph(
        self,
        *,
        changed_only: bool = False,
        format: Literal["mermaid", "dot"] = "mermaid",
        select: Sequence[str] = (),
        vars: Vars = None,
        sources: AnyPath = None,
    ) -> GraphReport:
        """Draws the plan as a Mermaid or Graphviz graph."""
        from ods_engine.features.state import plans

        with self._current_context(vars, sources) as context:
            return plans.graph(context, select, changed_only, format)

    def diff(
        self,
        from_snapshot: int | None = None,
        to_snapshot: int | None = None,
        *,
        vars: Vars = None,
        sources: AnyPath = None,
    ) -> DiffReport:
        """Compares two snapshots, or with no `to_snapshot`, one with the project as it is now."""
        from ods_engine.context.project_context import artifact_project
        from ods_engine.features.state import history

        if to_snapshot is None:
            with self._current_context(vars, sources) as context:
                context.selected = None
                return history.diff_project(context, from_snapshot)
        project = artifact_project(self._settings)
        scope = self._settings.scope(project.name)
        with self._runs() as runs:
            return history.diff_snapshots(runs, project, scope, from_snapshot, to_snapshot)

    def policies(self, models: Sequence[str] = ()) -> PoliciesReport:
        """Shows the state configs in effect for these models, or for all."""
        from ods_engine.context.project_context import artifact_project
        from ods_engine.features.state import plans

        settings = self._settings
        return plans.policies(
            artifact_project(settings), settings.show(settings.target_dir), models
        )

    def lineage(
        self,
        *,
        dialect: str | None = None,
        observed: AnyPath = None,
        trust_observed: bool = False,
        vars: Vars = None,
    ) -> Lineage:
        """Opens the project's column lineage. `vars` are those of the last build, if any."""
        from ods_engine.features.lineage.service import Lineage

        return Lineage(
            self._settings,
            dialect=dialect,
            observed=observed,
            trust_observed=trust_observed,
            vars=parse_vars(vars),
        )

    def metadata(
        self, *, vars: Vars = None, on_event: Callable[[RunEvent], None] | None = None
    ) -> Metadata:
        """Opens source drift tracking. `on_event` gets dbt's output, and a rebuild's events."""
        from ods_engine.features.drift.service import Metadata

        return Metadata(
            self._settings, listeners=_listeners, vars=parse_vars(vars), on_event=on_event
        )

    def review(
        self, *, vars: Vars = None, on_event: Callable[[RunEvent], None] | None = None
    ) -> Review:
        """Opens the review of a change. `on_event` gets dbt's output, and a build's events."""
        from ods_engine.features.ci.service import Review

        return Review(
            self._settings, vars=parse_vars(vars), on_event=on_event, listeners=_listeners
        )

    def usage(
        self, *, vars: Vars = None, on_event: Callable[[RunEvent], None] | None = None
    ) -> Usage:
        """Opens the record of who reads tables and columns. `on_event` gets dbt's output."""
        from ods_engine.features.usage.service import Usage

        return Usage(self._settings, vars=parse_vars(vars), on_event=on_event)

    def erd(self, *, dialect: str | None = None, infer: bool = False, vars: Vars = None) -> Erd:
        """Finds keys and relationships in the artifacts. `infer` adds guesses from names."""
        from ods_engine.features.erd.service import Erd

        return Erd(self._settings, dialect=dialect, infer=infer, vars=parse_vars(vars))

    def dashboard(
        self,
        *,
        dialect: str | None = None,
        observed: AnyPath = None,
        trust_observed: bool = False,
        sources: AnyPath = None,
        vars: Vars = None,
        session: Session | None = None,
    ) -> Dashboard:
        """Opens what `ods serve` shows. Without a `session`, it reads only dbt's artifacts."""
        from ods_engine.features.dashboard.service import Dashboard

        return Dashboard(
            self._settings,
            dialect=dialect,
            observed=observed,
            trust_observed=trust_observed,
            sources=sources,
            session=session,
            vars=parse_vars(vars),
        )

    def guide(
        self,
        *,
        dialect: str | None = None,
        observed: AnyPath = None,
        trust_observed: bool = False,
        sources: AnyPath = None,
        vars: Vars = None,
        session: Session | None = None,
    ) -> AgentAnswers:
        """Opens what `ods mcp` answers. Without a `session`, it reads only dbt's artifacts."""
        from ods_engine.features.agent.service import AgentAnswers

        lineage = {"dialect": dialect, "observed": observed, "trust_observed": trust_observed}
        return AgentAnswers(self._settings, sources, lineage | {"vars": parse_vars(vars)}, session)

    def editor(self, session: Session, *, vars: Vars = None) -> Editor:
        """Opens what `ods agent` edits with: renames, repairs, descriptions and tests."""
        from ods_engine.features.editing.service import Editor

        return Editor(self._settings, session, parse_vars(vars))

    def language_service(self, session: Session, *, vars: Vars = None) -> LanguageService:
        """Opens what `ods lsp` answers."""
        from ods_engine.features.language.service import LanguageService

        return LanguageService(self._settings, session, parse_vars(vars))

    def record(
        self,
        *,
        run_results: AnyPath = None,
        sources: AnyPath = None,
        origin: RunOrigin | None = None,
        between: tuple[datetime, datetime] | None = None,
        openlineage: bool = False,
        parent: ParentRun | None = None,
    ) -> RecordReport:
        """Takes the run that plain dbt has just finished into the state.

        `between` refuses the artifacts of a run from any other time. `openlineage` also sends the
        run's events, under `parent`.
        """

        from ods_engine.features.state.record_dbt_run import record

        origin = origin or origin_from(self._settings.env)
        return record(self._settings, run_results, sources, origin, between, openlineage, parent)

    def find_runs(self, origin: RunOrigin) -> list[RunSummary]:
        """Lists the runs that an orchestrator started, newest first.

        An origin without a task or an attempt stands for all of them.
        """
        from ods_engine.context.project_context import existing_store
        from ods_engine.features.state import orchestrator_runs

        with existing_store(self._settings) as database:
            return orchestrator_runs.find_runs(database, origin) if database else []

    def close_dead_runs(self, origin: RunOrigin) -> list[RunSummary]:
        """Ends the origin's runs whose process died, and returns them. Live runs are left."""
        from ods_engine.features.state import orchestrator_runs

        with self._store_to_amend() as database:
            return orchestrator_runs.close_dead_runs(database, origin) if database else []

    def record_outcome(
        self, origin: RunOrigin, outcome: OriginOutcome, at: datetime | None = None
    ) -> None:
        """Keeps how the orchestrator's whole run ended, for the history of the runs it started."""
        from ods_engine.features.state import orchestrator_runs

        with self._store_to_amend() as database:
            if database:
                orchestrator_runs.record_outcome(database, origin, outcome, at)

    def export(
        self,
        dbt_state: str | Path,
        upstream: str | Path,
        *,
        check_relations: bool = True,
        vars: Vars = None,
        on_event: Callable[[RunEvent], None] | None = None,
    ) -> ExportReport:
        """Writes `upstream`'s manifest to `dbt_state`, with what was built here pointing here."""
        from ods_engine.features.state.export.service import export

        settings = self._settings
        invocation = Invocation.for_queries(settings, vars)
        ours, theirs = (typed_path(settings.working_dir, p) for p in (dbt_state, upstream))
        return export(invocation, ours, theirs, check_relations, on_event or (lambda event: None))

    def history(self, limit: int = 20) -> HistoryReport:
        """Lists the newest runs, each with its summary, and the newest snapshots."""
        from ods_engine.features.state import history

        with self._runs() as runs:
            return history.snapshots(self._settings, runs, self._scope(), limit)

    def node_history(self, node: str, limit: int = 20) -> NodeHistoryReport:
        """Lists a node's builds, failures and tests, newest first, with what changed."""
        from ods_engine.context.project_context import artifact_project
        from ods_engine.features.state import history

        with self._runs() as runs:
            project = artifact_project(self._settings)
            return history.node_history(self._settings, runs, project, node, limit)

    def run_history(self, run_id: str) -> RunHistoryReport:
        """Returns a run's stats and explained failures. The start of its id is enough."""
        from ods_engine.features.state import history

        with self._runs() as runs:
            return history.run_history(self._settings, runs, run_id)

    def run_events(self, run_id: str) -> list[RunEvent]:
        """Returns the events in a run's journal."""
        from ods_engine.features.state import history

        with self._runs() as runs:
            return history.journal(runs, run_id)[1]

    def savings(self, since: datetime | None = None, limit: int = 20) -> SavingsReport:
        """Adds up the build time that reuse has saved, and lists it for the newest runs."""
        from ods_engine.runs import savings

        with self._runs() as runs:
            return savings.report(self._settings, runs, self._scope(), since, limit)

    def check_health(
        self, *, strict: bool = False, record: bool = True, sources: AnyPath = None
    ) -> HealthReport:
        """Runs the health checks on the artifacts and the store.

        `record` keeps the report, and sends any alerts.
        """
        from ods_engine.context.project_context import open_project_context
        from ods_engine.features.health.service import check_health

        with open_project_context(self._settings, {}, sources) as context:
            return check_health(context, strict=strict, record=record)

    def health_records(self, limit: int = 20) -> list[HealthReport]:
        """Lists the reports that `check_health` kept, newest first."""
        from ods_engine.context.project_context import existing_store
        from ods_engine.store.health_records import kept_records

        with existing_store(self._settings) as database:
            return kept_records(database, self._scope(), limit) if database else []

    def flush_lineage(self, *, everything: bool = False) -> FlushReport:
        """Sends the OpenLineage events that wait in the store.

        `everything` adds those that were refused, and those queued for another backend.
        """
        from ods_engine.features.openlineage.flush import flush

        return flush(self._settings, everything)

    def ensure_store(self) -> None:
        """Creates the store if need be. Without one, each dry run has new source versions."""
        from ods_engine.store.database import Database

        Database.open(self._settings.store).close()

    def doctor(self) -> DoctorReport:
        """Checks the store for damage, and says how to recover."""
        from ods_engine.store import maintenance

        return maintenance.doctor(self._settings.store)

    def self_test(
        self, *, vars: Vars = None, on_event: Callable[[RunEvent], None] | None = None
    ) -> SelfTest:
        """Prepares a test, to `run()`, of what ODS assumes of the target's warehouse."""
        from ods_engine.features.self_test.service import SelfTest

        return SelfTest(self._settings, parse_vars(vars), on_event)

    def backup(self, to: AnyPath = None) -> BackupReport:
        """Copies the store to `to`, or to a default place."""
        from ods_engine.store import maintenance

        destination = None if to is None else Path(to)
        return maintenance.backup(self._settings.store, destination, self._settings.working_dir)

    def reset(self) -> ResetReport:
        """Sets the store aside, so that the next run builds everything. Deletes nothing."""
        from ods_engine.store import maintenance

        return maintenance.reset(self._settings.store)

    def _scope(self) -> str:
        from ods_engine.context.project_context import project_name

        return self._settings.scope(project_name(self._settings))

    @contextmanager
    def _runs(self) -> Iterator[Runs | None]:
        from ods_engine.context.project_context import existing_store
        from ods_engine.store.runs import Runs

        with existing_store(self._settings) as database:
            yield Runs(database) if database else None

    @contextmanager
    def _store_to_amend(self) -> Iterator[Database | None]:
        from ods_engine.store.database import Database

        database = Database.open_existing(self._settings.store, read_only=False)
        with closing(database) if database else nullcontext():
            yield database

    def _current_context(
        self, vars: Vars, sources: AnyPath
    ) -> AbstractContextManager[ProjectContext]:
        from ods_engine.context.current_context import open_current_context

        return open_current_context(self._settings, vars, sources)


def _listeners(context: RunContext) -> list[RunListener]:
    from ods_engine.features.listeners import run_listeners

    return run_listeners(context)

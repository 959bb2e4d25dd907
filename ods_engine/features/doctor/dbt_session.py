"""Starts dbt once, as a run would, and keeps it at the point where nothing has connected yet."""

import secrets
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from ods_engine.config.run_options import RunOptions
from ods_engine.config.settings import Settings
from ods_engine.context.planner_settings import declarations
from ods_engine.dbt.command_line import DbtCommandLine
from ods_engine.dbt.invocation import Invocation
from ods_engine.dbt.target import TARGET_PROBE, TargetFacts, read_target
from ods_engine.dbt.worker_client import Worker
from ods_engine.dbt.worker_process import WorkerProcess
from ods_engine.features.doctor.installed_dbt import InstalledDbt
from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.project.graph import Project
from ods_engine.runs.context import RunContext
from ods_engine.sql.names import TableName
from ods_engine.warehouses.observer import Observer
from ods_engine.warehouses.probes import Connection, ProbeFailure

#: Inside the target folder, so that the artifacts of the last real run stay as they are.
_FOLDER = "ods-target-check"


class DoctorSession:
    def __init__(
        self,
        settings: Settings,
        installed: InstalledDbt,
        vars: str | Mapping[str, Any] | None,
        stack: ExitStack,
    ) -> None:
        aside = replace(settings, target_dir=settings.target_dir / _FOLDER)
        invocation = Invocation(aside, "build", RunOptions(vars=vars, dry_run=True, wait_secs=0))
        self._context = context = RunContext(invocation, lambda event: None)
        stack.callback(context.close)
        #: Why ODS can't run inside this dbt, if it can't.
        self.gate_problem: str | None = None
        #: What dbt said if it couldn't get as far as the gate.
        self.failure: str | None = None
        self._has_entered = False
        self._connection: Connection = DbtCommandLine(
            installed.program,
            invocation,
            context.redactor,
            lambda line: None,
            lambda pid: None,
            context.is_cancelled,
        )
        if installed.interpreter is None:
            self.gate_problem = "it is not the script that dbt-core installs"
        elif settings.values.state.driver != "cli":
            self._start_worker(installed, stack)

    def target(self) -> TargetFacts | ProbeFailure:
        if self.failure is not None:
            return ProbeFailure(self.failure)
        (rows,) = self._connection.ask([TARGET_PROBE])
        if isinstance(rows, ProbeFailure):
            return rows
        settings = self._context.settings
        return read_target(rows, settings.dbt_dir, settings.project_dir)

    def observe(
        self, project: Project, names: Collection[TableName], budget: int
    ) -> tuple[WarehouseState, list[str]]:
        """What the warehouse shows, and the probes that failed. Only this connects."""
        context = self._context
        if not self._has_entered:
            # A DuckDB file admits one process, so a run must not find the doctor in it.
            context.check_store()
            context.enter_target(self._connection, alone=False)
            self._has_entered = True
        warehouse_state = WarehouseState(
            project, {}, checked=True, declared=declarations(self._context.settings)
        )
        problems = list[str]()
        key = secrets.token_bytes(32)
        Observer(warehouse_state, self._connection, key, budget, problems.append).open(names, ())
        return warehouse_state, problems

    def _start_worker(self, installed: InstalledDbt, stack: ExitStack) -> None:
        assert installed.interpreter is not None
        invocation, redactor = self._context.invocation, self._context.redactor
        process = WorkerProcess(installed.interpreter, invocation, invocation.build_args([]))
        worker = Worker(process, redactor, lambda line: None, lambda: False)
        # It is never told to go, so it can't build.
        stack.enter_context(closing(worker))
        first = worker.parse()
        if first["type"] == "parsed":
            self._connection = worker
            stack.callback(_dismiss, worker)
        elif first["type"] == "finished":
            self.failure = redactor.line(first.get("error"))
        else:
            self.gate_problem = redactor.line(first.get("reason") or "it ended before it parsed")


def _dismiss(worker: Worker) -> None:
    """Killed instead, dbt would leave its connection to the warehouse unclosed."""
    worker.stop()
    while (message := worker.receive()) is None or message["type"] not in ("finished", "gone"):
        pass

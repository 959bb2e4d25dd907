"""Opens a dbt session for the doctor's checks, which connects to the warehouse only on demand."""

import secrets
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from ods_engine.config.run_options import RunOptions
from ods_engine.config.settings import Settings
from ods_engine.context.dbt_session import DbtSession
from ods_engine.context.planner_settings import declarations
from ods_engine.dbt.command_line import DbtCommandLine
from ods_engine.dbt.invocation import Invocation
from ods_engine.dbt.target import TargetFacts
from ods_engine.dbt.worker_client import Worker, WorkerUnusableError
from ods_engine.features.doctor.installed_dbt import InstalledDbt
from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.project.graph import Project
from ods_engine.sql.names import TableName
from ods_engine.warehouses.observer import Observer
from ods_engine.warehouses.probes import ProbeFailure

#: Inside the target folder, so that the artifacts of the last real run stay as they are.
_FOLDER = "ods-target-check"


class DoctorConnection:
    """Starts dbt as a run would, but keeps its failures for the checks to report."""

    def __init__(
        self,
        settings: Settings,
        installed: InstalledDbt,
        vars: str | Mapping[str, Any] | None,
        stack: ExitStack,
    ) -> None:
        aside = replace(settings, target_dir=settings.target_dir / _FOLDER)
        invocation = Invocation(aside, "build", RunOptions(vars=vars, dry_run=True, wait_secs=0))
        self._session = stack.enter_context(closing(DbtSession(invocation)))
        #: Why ODS can't run inside this dbt, if it can't.
        self.gate_problem: str | None = None
        #: What dbt said if it couldn't get as far as the gate.
        self._failure: ProbeFailure | None = None
        self._has_entered = False
        self._connection: Worker | DbtCommandLine = self._session.command_line(quiet=True)
        if installed.interpreter is None:
            self.gate_problem = "it is not the script that dbt-core installs"
        elif settings.values.state.driver != "cli":
            self._start_worker(stack)

    def target(self) -> TargetFacts | ProbeFailure:
        """Asks dbt where it builds, or returns why it can't say."""
        return self._failure or self._session.ask_target(self._connection)

    def observe(
        self, project: Project, names: Collection[TableName], budget: int
    ) -> tuple[WarehouseState, list[str]]:
        """Connects, and probes these relations. Also returns a warning for each failed probe."""
        if not self._has_entered:
            # A database file admits one process, so a run must not find the doctor in it.
            self._session.check_store()
            self._session.enter_target(self._connection, alone=False)
            self._has_entered = True
        warehouse_state = WarehouseState(
            project, {}, checked=True, declared=declarations(self._session.settings)
        )
        problems = list[str]()
        key = secrets.token_bytes(32)
        Observer(warehouse_state, self._connection, key, budget, problems.append).open(names, ())
        return warehouse_state, problems

    def _start_worker(self, stack: ExitStack) -> None:
        # It is never told to start the build, so it can't write.
        worker = stack.enter_context(self._session.start_worker())
        worker.parse()
        try:
            self._failure = worker.failure()
            self._connection = worker
        except WorkerUnusableError as error:
            self.gate_problem = self._session.redactor.line(str(error))

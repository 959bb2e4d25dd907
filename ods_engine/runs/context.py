"""What both drivers share before dbt has parsed anything: events, the store and leases."""

import logging
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ods_engine.context.observation_cache import recall_stand_ins
from ods_engine.dbt.command_line import DbtCommandLine
from ods_engine.dbt.invocation import Invocation, usage_error
from ods_engine.dbt.process import find_program
from ods_engine.dbt.target import TARGET_PROBE, TargetFacts, read_target
from ods_engine.features.health.listener import HealthListener
from ods_engine.features.openlineage.listener import OpenLineageListener
from ods_engine.project.project_files import load_settings
from ods_engine.redaction.column_names import HiddenNames
from ods_engine.redaction.redactor import Redactor
from ods_engine.results.events import DbtOutput, Notice, Planned, RunEvent
from ods_engine.store.database import Database
from ods_engine.store.leases import LeaseManager
from ods_engine.store.runs import RunRow, Runs
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.warehouses.probes import Connection, ProbeFailure

if TYPE_CHECKING:
    from ods_engine.runs.recorder import RunRecorder

DEFAULT_LEASE_WAIT_SECS = 3600
LEASE_RETRY_SECS = 0.2
_JOURNAL_DELAY_SECS = 0.25
#: Every run reads it; a run that needs the whole warehouse to itself writes it.
_WHOLE_TARGET = "target:"
_log = logging.getLogger(__name__)


class RunContext:
    def __init__(self, invocation: Invocation, deliver: Callable[[RunEvent], None]) -> None:
        self.invocation = invocation
        self.settings = invocation.settings
        self.run_id = str(uuid.uuid4())
        self.started_at = datetime.now(UTC)
        self.scope = ""
        self.redactor = Redactor(invocation.vars, self.settings.env, self.settings.project_dir)
        self.warnings: list[str] = []
        self.journal: list[RunEvent] = []
        self.database: Database | None = None
        self.lease_manager: LeaseManager | None = None
        self.run_recorder: RunRecorder | None = None
        #: Set from when the run is in the store until it has ended there.
        self.open_run: RunRow | None = None
        #: Read before dbt parses, to be compared with the same files after it has parsed them.
        self.project_settings = load_settings(self.settings.project_dir, invocation.vars)
        wait_secs = invocation.options.wait_secs
        if wait_secs is None:
            wait_secs = self.settings.values.state.lease_wait_secs
        self.lease_wait_secs: int = wait_secs
        self.lineage = OpenLineageListener(self.is_cancelled)
        self.health = HealthListener(self)
        self._deliver = deliver
        self._cancelled = False
        self._dbt_is_exiting = False
        self._journalled = 0
        self._journalled_at = 0.0

    @cached_property
    def hidden_names(self) -> HiddenNames:
        """For use once the store, which has the key, is open."""
        from ods_engine.context.planner_settings import digest_key  # It imports this module.

        key = digest_key(self.settings, self.database)
        names = HiddenNames(self.settings, self.invocation.vars, key)
        recall_stand_ins(self.settings.target_dir, names)
        return names

    def cancel(self) -> None:
        # A plain flag takes no lock, so a signal handler can set it.
        self._cancelled = True

    def is_cancelled(self) -> bool:
        return self._cancelled

    def emit(self, kind: Callable[..., RunEvent], **fields: Any) -> None:
        event = kind(run_id=self.run_id, scope=self.scope, at=datetime.now(UTC), **fields)
        if not isinstance(event, Notice | DbtOutput | Planned):
            self.journal.append(event)
        self.lineage.observe(event)
        self._deliver(event)

    def notice(self, message: str, level: Literal["step", "warning"] = "step") -> None:
        self.emit(Notice, level=level, message=message)

    def warn(self, message: str) -> None:
        if message not in self.warnings and not self._cancelled:
            self.warnings.append(message)
            self.notice(message, "warning")

    def dbt_line(self, line: str) -> None:
        # dbt answers an interrupt with a traceback, which tells whoever asked for it nothing.
        self._dbt_is_exiting |= self._cancelled and "Traceback (most recent call" in line
        if not self._dbt_is_exiting:
            self.emit(DbtOutput, line=self.redactor.output(line))

    def flush_journal(self, *, now: bool = False) -> None:
        """The journal is evidence, not state, so failing to write it only warns."""
        batch = self.journal[self._journalled :]
        is_due = now or time.monotonic() > self._journalled_at + _JOURNAL_DELAY_SECS
        if not batch or not is_due or self.database is None or self.invocation.is_dry:
            return
        try:
            Runs(self.database).append(self.run_id, self._journalled, batch)
        except OdsError as error:
            self.warn(f"couldn't write the run's journal: {error.message}")
        self._journalled += len(batch)
        self._journalled_at = time.monotonic()

    def check_store(self) -> None:
        """Before dbt parses, so that a store that can't be used costs nothing."""
        self.database = Database.open_existing(self.settings.store, read_only=False)

    def plain_dbt(self) -> DbtCommandLine:
        program = find_program(self.settings.program, self.settings.env)
        return DbtCommandLine(
            program, self.invocation, self.redactor, self.dbt_line, self.watch, self.is_cancelled
        )

    def start_over(self) -> None:
        vars(self).pop("hidden_names", None)
        self.project_settings = load_settings(self.settings.project_dir, self.invocation.vars)

    def enter_target(self, connection: Connection, *, alone: bool) -> TargetFacts:
        """Asks dbt where it builds, and waits until this run may work there."""
        (rows,) = connection.ask([TARGET_PROBE])
        if isinstance(rows, ProbeFailure):
            raise self.dbt_failure(rows.message)
        facts = read_target(rows, self.settings.dbt_dir, self.settings.project_dir)
        if flags := self.invocation.unexpected_flags(facts.flags):
            raise usage_error(
                f"dbt runs with --{flags[0].replace('_', '-')}, which ODS didn't ask for",
                "remove it from your wrapper script or .env file; nothing was built",
            )
        is_dry = self.invocation.is_dry
        if self.database is None and not is_dry:
            self.database = Database.open(self.settings.store)
        if self.database is not None and (facts.is_single_user or not is_dry):
            self.lease_manager = self.lease_manager or LeaseManager(self.database, self.run_id)
            self.wait_for(_WHOLE_TARGET, facts, alone=alone or facts.is_single_user)
        return facts

    def wait_for(self, resource: str, target: TargetFacts, *, alone: bool) -> None:
        assert self.lease_manager is not None
        deadline = time.monotonic() + self.lease_wait_secs
        writes, reads = ([resource], []) if alone else ([], [resource])
        announced = None
        while blocker := self.lease_manager.acquire(resource, target.lease_space, writes, reads):
            if self._cancelled:
                raise self.dbt_failure("")
            if time.monotonic() >= deadline:
                raise OdsError(
                    ErrorCode.STATE_CONFLICT,
                    f"run {blocker} is still working in {target.target.location}",
                    "run again when it has ended, or raise state.lease_wait_secs",
                )
            if blocker != announced:
                self.notice(f"waiting for run {blocker}, which is using {target.target.location}")
                announced = blocker
            time.sleep(LEASE_RETRY_SECS)

    def watch(self, pid: int) -> None:
        if self.lease_manager is not None:
            self.lease_manager.watch(pid)

    def dbt_failure(self, message: str) -> OdsError:
        """For a run that ends before it has a plan. `message` is already redacted."""
        if self._cancelled:
            return OdsError(ErrorCode.RUN_FAILED, "the run was stopped before it built anything")
        return OdsError(
            ErrorCode.RUN_FAILED,
            f"dbt couldn't start on the project: {message}",
            "nothing was built; `dbt debug` checks the profile and `dbt parse` the project",
        )

    def close(self) -> None:
        try:
            if self.lease_manager is not None:
                self.lease_manager.close()
            if self.database is not None and self.open_run is not None:
                outcome = "cancelled" if self._cancelled else "failed"
                driver_result = {"finished_at": datetime.now(UTC), "outcome": outcome}
                with self.database.writing() as connection:
                    Runs(self.database).end(
                        connection, self.open_run.model_copy(update=driver_result)
                    )
        except OdsError as error:
            _log.info("couldn't close the run; its leases will lapse: %s", error.message)
        finally:
            if self.database is not None:
                self.database.close()

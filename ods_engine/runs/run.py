"""A run in progress, as a stream of events."""

import queue
import threading
from collections.abc import Iterator
from types import TracebackType
from typing import Self

from ods_engine.dbt.invocation import Invocation
from ods_engine.dbt.process import find_program
from ods_engine.dbt.worker_client import WorkerUnusableError
from ods_engine.dbt.worker_process import WorkerProcess, start_worker, wants_worker
from ods_engine.results.events import RunEvent
from ods_engine.results.run import RunReport
from ods_engine.runs.cli_driver import run_with_cli
from ods_engine.runs.context import RunContext
from ods_engine.runs.manifest_loader import OutdatedError
from ods_engine.runs.report import DriverResult, close_run
from ods_engine.runs.worker_driver import run_with_worker
from ods_engine.utils.errors import ErrorCode, OdsError


class Run:
    """Starts at once, on a thread of its own, so a slow reader never holds the build up.

    Use it as a context manager: leaving the block early stops dbt and keeps what has finished.
    """

    def __init__(self, invocation: Invocation, worker: WorkerProcess | None = None) -> None:
        self._worker = worker
        self._events: queue.SimpleQueue[RunEvent | None] = queue.SimpleQueue()
        self._context = RunContext(invocation, self._events.put)
        self._driver_result: RunReport | BaseException | None = None
        self._done = threading.Event()
        self.run_id = self._context.run_id
        threading.Thread(target=self._work, name="ods-run", daemon=True).start()

    def __iter__(self) -> Iterator[RunEvent]:
        while (event := self._events.get()) is not None:
            yield event
        self._events.put(None)
        self.result()

    def cancel(self) -> None:
        """Asks dbt to stop, and returns at once. Safe from any thread or a signal handler."""
        self._context.cancel()

    def result(self) -> RunReport:
        """Waits for the end. Failed nodes are in the report; it raises only without one."""
        self._done.wait()
        if isinstance(self._driver_result, BaseException):
            raise self._driver_result
        assert self._driver_result is not None
        return self._driver_result

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.cancel()
        self._done.wait()

    def _work(self) -> None:
        context, is_cut_short = self._context, True
        try:
            try:
                context.lineage.start(context.invocation, context.run_id, context.started_at)
                context.check_store()
                driver_result = _drive(context, self._worker)
                is_cut_short = driver_result.error is not None or context.is_cancelled()
                self._driver_result = close_run(driver_result)
            except OdsError as error:
                from ods_engine.features.failures.listener import (
                    failed_start,  # Only a failure pays for it.
                )

                self._driver_result = failed_start(error, context)
            finally:
                if self._worker is not None:
                    self._worker.close()
                context.flush_journal(now=True)
                context.close()
        except BaseException as error:
            self._driver_result = error
        try:
            self._name_dropped_views(is_cut_short)
        finally:
            self._finish_side_channels()
            self._done.set()
            self._events.put(None)

    def _name_dropped_views(self, is_cut_short: bool) -> None:
        """Adds them to the error or the report of a run that never reached its own last look."""
        driver_result, run_recorder = self._driver_result, self._context.run_recorder
        if run_recorder is None or (isinstance(driver_result, RunReport) and not is_cut_short):
            return
        from ods_engine.runs.dropped_views import dropped_views  # Only a failure pays for it.

        gone, message = dropped_views(run_recorder)
        if message is None or driver_result is None:
            return
        if isinstance(driver_result, RunReport):
            problem = "; ".join(filter(None, [driver_result.problem, message]))
            missing = list(dict.fromkeys([*driver_result.missing_relations, *gone]))
            self._driver_result = driver_result.model_copy(
                update={"problem": problem, "missing_relations": missing}
            )
        elif isinstance(driver_result, OdsError):
            driver_result.message += f"; {message}"
            driver_result.args = (
                driver_result.code,
                driver_result.message,
                *driver_result.args[2:],
            )
        else:
            self._context.notice(message, "warning")
            driver_result.add_note(message)

    def _finish_side_channels(self) -> None:
        """After the leases are given up, so that a slow backend keeps no other run waiting."""
        context, driver_result = self._context, self._driver_result
        warnings = [*context.health.finish(driver_result), *context.lineage.finish(driver_result)]
        for warning in warnings:
            context.notice(warning, "warning")
        if warnings and isinstance(driver_result, RunReport):
            update = {"warnings": [*driver_result.prepared.warnings, *warnings]}
            prepared = driver_result.prepared.model_copy(update=update)
            self._driver_result = driver_result.model_copy(update={"prepared": prepared})


def _drive(context: RunContext, worker: WorkerProcess | None) -> DriverResult:
    settings = context.settings
    for warning in context.invocation.warnings:
        context.warn(warning)
    program = find_program(settings.program, settings.env)
    if not wants_worker(context.invocation):
        return run_with_cli(context, program)
    try:
        return _with_worker(context, worker)
    except WorkerUnusableError as error:
        why = f"ODS can't run inside this dbt: {context.redactor.line(str(error))}"
        if settings.values.state.driver == "worker":
            hint = 'name dbt-core\'s script with --dbt, or set state.driver = "auto"'
            raise OdsError(ErrorCode.RUN_FAILED, why, hint) from error
    context.warn(f"{why}; it runs plain dbt commands instead, which is slower and as safe")
    return run_with_cli(context, program)


def _with_worker(
    context: RunContext, worker: WorkerProcess | None, restarts: int = 2
) -> DriverResult:
    worker = worker or start_worker(context.invocation)
    if worker is None:
        raise WorkerUnusableError("it is not the script that dbt-core installs")
    try:
        return run_with_worker(context, worker)
    except OutdatedError as error:
        if not restarts:
            raise context.dbt_failure(str(error)) from None
    context.notice("the project's settings have changed meanwhile")
    context.start_over()
    return _with_worker(context, None, restarts - 1)

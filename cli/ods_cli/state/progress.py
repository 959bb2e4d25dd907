"""A run's events on stderr: step lines, dbt's lines, and a live display on a terminal."""

import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from ods_cli.frame.blocks import printable
from ods_cli.frame.session import Session, current_session, is_capable_terminal
from ods_cli.frame.streams import write_stderr
from ods_cli.state.views import words
from ods_cli.state.views.plan import plan_summary
from ods_engine import OdsError
from ods_engine.toolkit import format_elapsed

if TYPE_CHECKING:
    from ods_engine.results.events import NodeFinished, RunEvent
    from ods_engine.results.run import CheckRun

_QUOTED_LINES = 30


@dataclass
class RunCounts:
    """What the live display shows. Another thread reads it."""

    activity: str = "starting"
    stopping: bool = False
    selected: int = 0
    nodes: Counter[str] = field(default_factory=Counter)
    checks: Counter[str] = field(default_factory=Counter)
    #: Names by node id, in the order that they started.
    running: dict[str, str] = field(default_factory=dict)


class ProgressPrinter:
    """Shows a run's events on stderr, and collects its warnings."""

    def __init__(self, session: Session, command: str, *, capture: bool) -> None:
        self.warnings: list[str] = []
        self._session = session
        self._command = command
        self._capture = capture
        self._captured: deque[str] = deque(maxlen=_QUOTED_LINES)
        self._tally = RunCounts()
        asked_for_plain = session.mode == "plain" and session.config.get("output.format")
        self._live = is_capable_terminal(sys.stderr) and not session.quiet and not asked_for_plain

    @contextmanager
    def display(self) -> Iterator[None]:
        """Keeps the live display open for the block, where there is one."""
        if not self._live:
            yield
            return
        from ods_cli.state.live import live_display  # rich is slow to import.

        with live_display(self._tally, color=self._session.color(sys.stderr)):
            yield

    def stopping(self) -> None:
        """Notes that the run is being stopped. Safe in a signal handler, as it writes nothing."""
        self._tally.stopping = True

    def show(self, event: "RunEvent") -> None:
        """Prints or counts one event."""
        tally = self._tally
        if event.kind == "dbt_output":
            self._dbt_line(printable(click.unstyle(event.line).rstrip()))
        elif event.kind == "notice" and event.level == "warning":
            self.warnings.append(event.message)
            self._session.warn(event.message)
        elif event.kind == "notice":
            tally.activity = event.message
            self._session.step(event.message)
        elif event.kind == "planned":
            for line in plan_summary(event.plan, tests_only=self._command == "test"):
                self._session.step(line)
        elif event.kind == "run_started":
            tally.selected = len(event.nodes)
        elif event.kind == "node_started":
            tally.running[event.node] = event.name
        elif event.kind == "node_finished":
            tally.running.pop(event.node, None)
            tally.nodes[event.stats.status] += 1
            if event.stats.status != "reused":
                self._result(_node_line(event))
        elif event.kind == "check_finished":
            check = event.result
            tally.checks["reused" if check.reused and check.status == "pass" else check.status] += 1
            if check.status not in ("pass", "skipped"):
                self._result(_check_line(check))
        elif event.kind == "run_finished" and event.outcome.startswith("nothing_to_"):
            self._session.step(words.spaced(event.outcome))

    def quote_captured_output(self) -> None:
        """Prints dbt's last lines, if its output was captured. For after a failure."""
        if self._captured and not self._tally.stopping and self._session.log_level != "off":
            self._session.say("ods ▸", "cyan", "the end of dbt's output:")
            for line in self._captured:
                write_stderr(f"  {line}")

    def _dbt_line(self, line: str) -> None:
        if self._capture:
            self._captured.append(line)
        else:
            write_stderr(line)

    def _result(self, line: str) -> None:
        # Above the live display, dbt's own line has just said the same.
        if self._capture or not self._live:
            self._session.step(line)


@contextmanager
def showing_progress(dbt_output: str | None, command: str = "build") -> Iterator[ProgressPrinter]:
    """Yields the progress that `--dbt-output` asks for. A failure quotes dbt's captured lines."""
    session = current_session()
    capture = dbt_output == "capture" or (dbt_output is None and session.quiet)
    progress = ProgressPrinter(session, command, capture=capture)
    try:
        yield progress
    except OdsError:
        progress.quote_captured_output()
        raise


def _node_line(event: "NodeFinished") -> str:
    stats = event.stats
    is_clone = stats.status == "success" and event.decision and event.decision.action == "clone"
    line = f"{event.name} {words.node_result('cloned' if is_clone else stats.status).text}"
    if stats.duration_ms is not None and stats.status != "skipped":
        line += f" in {format_elapsed(stats.duration_ms)}"
    if stats.rows_affected is not None:
        line += f", {words.count(stats.rows_affected, 'row')}"
    return f"{line} ({words.error(stats.error)})" if stats.error else line


def _check_line(check: "CheckRun") -> str:
    rows = f", {words.count(check.failures, 'row')}" if check.failures else ""
    return f"{check.name} {words.check_result(check).text}{rows}"

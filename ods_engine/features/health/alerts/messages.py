"""The text of alerts. It quotes names, counts and redacted errors, never a value or SQL."""

import shlex
from collections.abc import Collection, Iterable, Sequence

from ods_engine.project.graph import Project
from ods_engine.results.events import NodeFinished
from ods_engine.results.failures import FailureExplanation
from ods_engine.results.run import CheckRun, ErrorSummary
from ods_engine.store.alerts import Alert
from ods_engine.utils.wording import listed

_NAMES_SHOWN = 3


def failure(name: str, error: ErrorSummary | None, why: FailureExplanation | None = None) -> str:
    """Says in one line why a node or a test ended in an error."""
    said = error.message if error else "dbt gave no message"
    if why is None or why.confidence == "not_recognised":
        return f"{name} failed: {said}"
    return f"{why.summary} dbt said: {said}"


def node_result(
    project: Project, event: NodeFinished, skipped: Collection[str], why: FailureExplanation | None
) -> str:
    """Says that a node is built again, or why it failed and what that skipped."""
    if event.stats.status != "error":
        return f"{event.name} is built again"
    return failure(event.name, event.stats.error, why) + _blocked(project, [event.node], skipped)


def test_result(project: Project, result: CheckRun, skipped: Collection[str]) -> str:
    """Says how a test ended, and what its failure skipped."""
    name = f"the test {result.name}"
    if result.status == "pass":
        return f"{name} passes again"
    count = result.failures
    rows = f" on {count:,} row{'s' * (count != 1)}" if count else ""
    if result.status == "warn":
        return f"{name} warned{rows}"
    text = failure(name, result.error) if result.status == "error" else f"{name} failed{rows}"
    return text + _blocked(project, result.tested, skipped)


def run_command(run_id: str) -> str:
    """Writes the command that shows a run."""
    return command("state history", run=run_id)


def command(words: str, **options: str | None) -> str:
    """Writes an `ods` command, with those options that have a value."""
    flags = (f" --{name} {shlex.quote(value)}" for name, value in options.items() if value)
    return f"ods {words}{''.join(flags)}"


def message(alerts: Sequence[Alert]) -> str:
    """Writes the text of one delivery. Alerts in a row from one run share its command and link."""
    lines = []
    for alert, following in zip(alerts, [*alerts[1:], None], strict=True):
        label = "resolved" if alert.status == "resolved" else alert.level
        lines.append(f"[{label}] {alert.scope}: {' '.join(alert.summary.split())}")
        if following is None or _footer(following) != _footer(alert):
            lines += _footer(alert)
    return "\n".join(lines)


def _footer(alert: Alert) -> list[str]:
    lines = [f"  next: {alert.command}"] if alert.command else []
    if alert.status == "firing" and (origin := alert.origin):
        who = f"{origin.system} {origin.job}, {origin.url or origin.run}"
        lines.append(f"  started by: {' '.join(who.split())}")
    return lines


def _blocked(project: Project, causes: Iterable[str], skipped: Collection[str]) -> str:
    below = project.in_order(project.descendants(causes).intersection(skipped)) if skipped else []
    return f"; skipped: {listed([project.label(n) for n in below], _NAMES_SHOWN)}" if below else ""

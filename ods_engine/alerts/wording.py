"""The text of alerts. It quotes names, counts and redacted errors, never a value or SQL."""

import shlex
from collections.abc import Collection, Iterable, Sequence

import networkx as nx

from ods_engine.project.graph import Project
from ods_engine.results.events import NodeFinished
from ods_engine.results.run import CheckRun, ErrorSummary
from ods_engine.store.alerts import Alert

_NAMES_SHOWN = 3


def failure(name: str, error: ErrorSummary | None) -> str:
    """Why a node or a test ended in an error, in one line."""
    return f"{name} failed: {error.message if error else 'dbt gave no message'}"


def node_result(project: Project, event: NodeFinished, skipped: Collection[str]) -> str:
    if event.stats.status != "error":
        return f"{event.name} is built again"
    return failure(event.name, event.stats.error) + _blocked(project, [event.node], skipped)


def test_result(project: Project, result: CheckRun, skipped: Collection[str]) -> str:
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
    return command("state history", run=run_id)


def command(words: str, **options: str | None) -> str:
    flags = (f" --{name} {shlex.quote(value)}" for name, value in options.items() if value)
    return f"ods {words}{''.join(flags)}"


def message(alerts: Sequence[Alert]) -> str:
    """Plain text for one delivery. Alerts in a row from one run share its command and link."""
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
        lines.append(f"  started by: {origin.system} {origin.job}, {origin.url or origin.run}")
    return lines


def _blocked(project: Project, causes: Iterable[str], skipped: Collection[str]) -> str:
    roots = [cause for cause in causes if cause in project.graph] if skipped else []
    below = (each for layer in nx.bfs_layers(project.graph, roots) for each in layer)
    names = [project.label(project.nodes[each]) for each in below if each in skipped]
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"; skipped: {', '.join(names[:_NAMES_SHOWN])}{more}" if names else ""

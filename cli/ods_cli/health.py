"""`ods health`: checks that builds, tests and sources are sound."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ods_cli.frame import (
    Fields,
    Group,
    Line,
    Output,
    Styled,
    Table,
    Title,
    View,
    open_engine,
    options,
)
from ods_cli.frame.blocks import Tone
from ods_cli.state.views import words
from ods_engine import ErrorCode, OdsError

if TYPE_CHECKING:
    from ods_engine.results.health import HealthReport

#: Gravest first.
_TONES: dict[str, Tone] = {
    "failing": "bad",
    "warning": "warning",
    "unknown": "muted",
    "healthy": "good",
}


@click.group(cls=Group)
def health() -> None:
    """Check that builds, tests and sources are sound."""


@health.command()
@click.option("--strict", is_flag=True, help="Also fail when a check at error can't decide.")
@click.option("--no-record", is_flag=True, help="Keep no record, and send no alerts.")
@options.sources
@options.recorded_state
def check(strict: bool, no_record: bool, sources: str | None) -> Output:
    """Make every enabled check, and exit 5 if one at severity error fails."""
    report = open_engine().check_health(strict=strict, record=not no_record, sources=sources)
    error = None
    if report.problem:
        hint = "the report says why for each node; [health] in ods.toml sets the severities"
        error = OdsError(ErrorCode.HEALTH_FAILED, report.problem, hint)
    return Output(report, _view(report), report.warnings, error)


def _view(report: HealthReport) -> View:
    yield Title(f"Health of {report.scope}")
    findings = [(node, finding) for node in report.nodes for finding in node.findings]
    yield Table(
        ["check", "severity", "passed", "failed", "unknown", "what it checks"],
        [
            (
                each.id,
                each.severity,
                *(
                    sum((f.check, f.status) == (each.id, status) for _, f in findings)
                    for status in ("pass", "fail", "unknown")
                ),
                each.about,
            )
            for each in report.checks
        ],
        "Checks",
    )
    unhealthy = [node for node in report.nodes if node.health != "healthy"]
    unhealthy.sort(key=lambda node: list(_TONES).index(node.health))
    yield Table(
        ["node", "health", "why"],
        [(n.name, Styled(n.health, _TONES[n.health]), "; ".join(n.reasons)) for n in unhealthy],
        "Not healthy",
    )
    noted = [(node, each) for node, each in findings if each.severity == "info"]
    yield Table(
        ["node", "check", "why"],
        [(node.name, each.check, each.reason) for node, each in noted if each.status == "fail"],
        "For information",
    )
    if undecided := sum(each.status == "unknown" for _, each in noted):
        count = words.count(undecided, "unknown finding")
        yield Line(f"Left out of the nodes' health: {count} at info, as when history is too short.")
    if not report.last_run_known:
        yield Line("No run is recorded for this scope; `ods state build` makes one.")
    counts = sorted(report.counts.items(), key=lambda item: list(_TONES).index(item[0]))
    yield Fields(
        {
            **{name: Styled(str(count), _TONES[name] if count else None) for name, count in counts},
            "recorded": words.path(report.recorded) if report.recorded else None,
        }
    )

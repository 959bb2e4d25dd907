"""The reports of the commands that check, copy and reset the store."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ods_cli.frame import Fields, Line, Styled, Table, Title, Tree, View
from ods_cli.state.views import words

if TYPE_CHECKING:
    from ods_engine.results.history import BackupReport, DoctorReport, ResetReport


def doctor_view(report: DoctorReport) -> View:
    """Whether the store is sound, and what to do if it isn't."""
    if report.problems:
        status = Styled(words.count(len(report.problems), "problem"), "bad")
    else:
        status = Styled("sound", "good") if report.exists else Styled("no store yet", None)
    schema = report.store_schema
    yield Title("State store")
    yield Fields(
        {
            "store": words.path(report.state_db),
            "schema": f"version {schema.version} (this ODS writes version {schema.latest})"
            if schema and schema.version is not None
            else None,
            "status": status,
        }
    )
    yield Table(
        ["scope", "head", "snapshots"], [(s.scope, s.head, s.snapshots) for s in report.scopes]
    )
    yield Table(
        ["problem", "detail"],
        [(Styled(words.spaced(p.kind), "bad"), p.message) for p in report.problems],
    )
    for heading, items in (
        ("Builds that never finished, so run again", map(words.node_name, report.unsettled)),
        ("Copies", map(words.path, report.copies)),
        ("What to do", report.advice),
    ):
        if children := [Tree(item) for item in items]:
            yield Tree(Styled(heading, "strong"), children)


def backup_view(report: BackupReport) -> View:
    """Where the store was copied to."""
    yield Line(f"Copied {words.path(report.state_db)} to {words.path(report.copy_path)}")


def reset_view(report: ResetReport) -> View:
    """What a reset set aside."""
    if not report.set_aside:
        yield Line(f"There is no state at {words.path(report.state_db)} to set aside.")
        return
    for place in report.set_aside:
        yield Line(f"Set aside as {words.path(place)}")
    yield Line("The next run builds every node.")

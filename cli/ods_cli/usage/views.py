"""The usage reports, for people."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ods_cli.frame import Fields, Line, Table, Title, View

if TYPE_CHECKING:
    from ods_engine.results.usage import NodeReader, UnusedReport, UsageImportReport, WhoReport

_MINUTE = "%Y-%m-%d %H:%M"


def readers_table(title: str, readers: Sequence[NodeReader], names: Mapping[str, str]) -> Table:
    """A table of readers. `names` has the name of each node, by its id."""
    return Table(
        ["reader", "of", "queries", "last (UTC)", "columns"],
        [
            (
                each.reader,
                names.get(each.node, each.node),
                each.queries,
                each.last_at.strftime(_MINUTE),
                ", ".join([*each.columns, *(["*"] if each.every_column else [])]) or None,
            )
            for each in readers
        ],
        title,
    )


def intake_view(title: str, report: UsageImportReport) -> View:
    """What was read from each file or sync."""
    yield Title(title)
    for each in report.inputs:
        times = (at.strftime(_MINUTE) for at in (each.first_at, each.last_at) if at)
        yield Fields(
            {
                "from": f"{each.name} ({each.source})",
                "period (UTC)": " to ".join(times) or None,
                "rows": each.rows,
                "read the project": each.reads,
                "of which not analysed": each.unanalysed or None,
                "dbt's own": each.own,
                "outside the project": each.outside,
                "skipped": each.skipped or None,
                "hidden": each.hidden or None,
            }
        )
    yield Line(f"{report.new_reads} new read(s)." if report.new_reads else "No new reads.")


def who_view(report: WhoReport) -> View:
    """The readers of one node or column."""
    yield Title(f"Readers of {'.'.join(filter(None, (report.name, report.column)))}")
    yield Fields({"usage": report.evidence.summary})
    if report.evidence.covered_days and not report.readers:
        yield Line("No direct read is recorded.")
    yield readers_table("Directly", report.readers, report.names)
    yield readers_table("Through what is derived from it", report.downstream, report.names)
    yield Table(["exposure", "owner"], [(e.name, e.owner) for e in report.exposures], "Exposures")


def unused_view(report: UnusedReport) -> View:
    """The models and columns that nobody read."""
    yield Title("Unused models and columns")
    yield Fields({"usage": report.evidence.summary})
    if not (report.nodes or report.columns):
        yield Line("Nothing is known to be unused.")
    yield Table(
        ["name", "kind", "days covered"],
        [(each.name, each.kind, each.covered_days) for each in report.nodes],
        "Not used at all",
    )
    yield Table(
        ["name", "days covered", "columns"],
        [(each.name, each.covered_days, ", ".join(each.columns)) for each in report.columns],
        "Columns not used",
    )
    yield Table(["name", "why"], [(each.name, each.why) for each in report.unjudged], "Not judged")

"""An exported dbt state folder."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from ods_cli.frame import Fields, Line, Table, Title, View
from ods_cli.state.views import words

if TYPE_CHECKING:
    from ods_engine.results.export import ExportReport


def export_view(report: ExportReport) -> View:
    """The exported folder, and where its nodes point."""
    yield Title("Exported dbt state")
    yield Fields(
        {
            "folder": words.path(report.dbt_state),
            "upstream": words.path(report.upstream),
            "target": report.target.name,
            "snapshot": report.based_on,
            "relations": None if report.relations_checked else "not checked",
        }
    )
    yield Table(
        ["reason", "points at", "nodes"],
        [(count.reason, words.spaced(count.pointer), count.nodes) for count in report.counts],
    )
    yield Table(
        ["node", "built by run"],
        [(node.node, node.run_id) for node in report.nodes if node.pointer == "this_target"],
        title="Pointing at this target",
    )
    yield Line(f"Give it to dbt as --defer-state {shlex.quote(report.dbt_state)}")

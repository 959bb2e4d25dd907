"""Tells a column that was renamed from one that was replaced, whose values are others."""

import re
from collections.abc import Sequence

from ods_engine.models.records import ColumnDependencies
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.store.runs import Runs

_RESULTS_READ = 30


def source_renamed(before: Sequence[str], after: Sequence[str], old: str, new: str) -> bool:
    """Whether a source's two lists of columns show a rename.

    An added column comes last, so there the place alone shows nothing.
    """
    was, now = (re.sub(r"[\W_]", "", name).lower() for name in (old, new))
    if old not in before or new not in after or before.index(old) != after.index(new):
        return was == now
    is_inside = any(name in before for name in after[after.index(new) :])
    return is_inside or was in now or now in was


class PastBuilds:
    """How each model made its columns, in its latest builds."""

    def __init__(self, runs: Runs, scope: str, project: Project) -> None:
        self._runs, self._scope, self._project = runs, scope, project

    def renamed(self, node: Node, old: str, new: str) -> bool:
        """Whether `new` is made just as `old` was, or both copy a column that was so renamed."""
        records = self._runs.results_of(self._scope, [node.id], _RESULTS_READ)
        flows = [each.flow for each in records if each.status == "built" and each.flow]
        before = next(filter(None, (_making(flow, old) for flow in flows)), None)
        now = _making(flows[0], new) if flows else None
        if before is None or now is None:
            return False
        if before == now:
            return True
        match before, now:
            case (_, True, [(table, was)]), (_, True, [(same, name)]) if table == same:
                above = self._project.by_key.get(table)
                return above is not None and above != node and self.renamed(above, was, name)
        return False


def _making(
    flow: ColumnDependencies, column: str
) -> tuple[str, bool, list[tuple[str, str]]] | None:
    """A column's logic, whether that only copies, and the (relation, column) of each input."""
    tables = list(flow.uses)
    for name, step in flow.columns.items():
        if name.lower() == column.lower():
            inputs = [(tables[place], each) for place, each, direct in step.inputs if direct]
            return step.logic, step.copies, sorted(inputs)
    return None

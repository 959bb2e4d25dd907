"""Checks of the relations that a build keeps: incrementals, seeds, snapshots, materialized views.

dbt doesn't make these again without `--full-refresh`, so a change that passes in an empty schema
can fail, or be left undone, where they exist.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ods_engine.lineage.graph import Dataset
from ods_engine.lineage.impact.problems import Cause, Problem, Risk, quoted
from ods_engine.lineage.impact.reach import Reach
from ods_engine.lineage.impact.retyping import Retyping
from ods_engine.planning.incremental_logic import logic_templates
from ods_engine.project.node import Node
from ods_engine.warehouses.registry import warehouse_for

#: dbt only refreshes one of these that exists, and leaves its query as it was.
REFRESHED = ("materialized_view", "dynamic_table", "streaming_table")
#: Stands for the set of rows among a dataset's columns.
_ROWS = ""


class _Shift(NamedTuple):
    """How the columns that a dataset is given differ from those of its table."""

    lost: list[str]
    gained: list[str]
    retyped: Mapping[str, Retyping]

    @property
    def words(self) -> str:
        parts = {"loses": self.lost, "gains": self.gained, "retypes": list(self.retyped)}
        return " and ".join(f"{verb} {quoted(names)}" for verb, names in parts.items() if names)


class StoredTables:
    """Works out which changes the existing tables take, and which they put off."""

    def __init__(self, reach: Reach, retypings: Mapping[str, Mapping[str, Retyping]]) -> None:
        self._reach = reach
        #: By dataset and column, the relation that puts off the column's change.
        self._put_off: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.problems: list[Problem] = []
        for dataset in (each for each in reach.nearby if each.id in reach.reached):
            shift = self._shift(dataset, retypings.get(dataset.id, {}))
            if dataset.node and self._has_table(dataset, dataset.node):
                self.problems += self._check(dataset, dataset.node, shift)
        self.problems += self._old_rows()

    def put_off_by(self, key: str, column: str) -> str | None:
        """Names the relation that keeps a column as it was until its next full refresh, if any."""
        return self._put_off.get(key, {}).get(column)

    def _shift(self, dataset: Dataset, retyped: Mapping[str, Retyping]) -> _Shift:
        """Leaves out, and passes on, what a relation above it puts off."""
        reach, put_off = self._reach, self._put_off[dataset.id]
        lost, gained = reach.lost(dataset.id), reach.gained(dataset.id)
        for parent in dataset.parents:
            above = self._put_off.get(parent, {})
            put_off |= {name: above[name] for name in (*lost, *gained) if name in above}
        for edge in reach.graph.edges_into(dataset) if retyped else ():
            if edge.output in retyped and (keeper := self.put_off_by(edge.source, edge.column)):
                put_off[str(edge.output)] = keeper
        return _Shift(
            [name for name in lost if name not in put_off],
            [name for name in gained if name not in put_off],
            {name: each for name, each in retyped.items() if name not in put_off},
        )

    def _has_table(self, dataset: Dataset, node: Node) -> bool:
        if node.config.get("full_refresh") is True and node.kind != "snapshot":
            return False
        if self._reach.base is None:
            return True
        was = self._reach.earlier(dataset.id)
        if (
            was is None
            or was.node is None
            or (was.relation or ())[-1:] != (node.relation or ())[-1:]
        ):
            return False
        was_table = node.materialized == "incremental" and was.node.materialized == "table"
        return was_table or was.node.materialized == node.materialized

    def _check(self, dataset: Dataset, node: Node, shift: _Shift) -> Iterator[Problem]:
        found, put_off = None, list[str]()
        if node.kind == "seed":
            found, put_off = self._seed(dataset, shift), list(shift.retyped)
        elif node.kind == "snapshot":
            found, put_off = _old_types(shift), [*shift.lost, *shift.retyped]
        elif node.materialized == "incremental":
            found, put_off = _incremental(node, shift)
        elif node.materialized in REFRESHED:
            is_edited = dataset.id in self._reach.edited and self._has_new_query(dataset)
            if is_edited or shift.words:
                kind = node.materialized.replace("_", " ")
                then = f"dbt refreshes a {kind} with its old query and columns"
                found = Risk.NONE if is_edited else Risk.POSSIBLE, then
            put_off = [*shift.lost, *shift.gained, *shift.retyped] if is_edited else []
        self._put_off[dataset.id] |= dict.fromkeys(put_off, dataset.name)
        if found:
            message = f"{dataset.name} {shift.words or 'changes'}, and {found[1]}"
            column = next(iter([*shift.lost, *shift.gained, *shift.retyped]), None)
            yield Problem(node, Cause.NEEDS_FULL_REFRESH, message, column, found[0])

    def _seed(self, dataset: Dataset, shift: _Shift) -> tuple[Risk, str] | None:
        by_position = warehouse_for(self._reach.project.adapter).loads_seeds_by_position
        if by_position and len(shift.lost) == len(shift.gained) and shift.lost:
            then = "dbt loads it by position, under the old names"
            self._put_off[dataset.id] |= dict.fromkeys([*shift.lost, *shift.gained], dataset.name)
            return Risk.POSSIBLE, then
        if shift.gained or (shift.lost and by_position):
            return Risk.CERTAIN, "dbt can't load it into the table that it has"
        if shift.lost:
            self._put_off[dataset.id] |= dict.fromkeys(shift.lost, dataset.name)
            return Risk.NONE, "dbt leaves the column in its table, empty"
        if by_position and self._reach.state[dataset.id].reordered:
            return Risk.POSSIBLE, "dbt loads its columns by their old positions"
        return _old_types(shift)

    def _has_new_query(self, dataset: Dataset) -> bool:
        was = self._reach.earlier(dataset.id)
        return was is None or bool(self._edited_logic(was, dataset) or self._reach.lost(dataset.id))

    def _old_rows(self) -> Iterator[Problem]:
        """Follows edits of logic, and nothing else that moves rows, to the incrementals below."""
        reach, explained = self._reach, {each.node.id for each in self.problems}
        #: By dataset, for each column whose logic changes, the edited node.
        logic: dict[str, dict[str, str]] = {}
        for dataset in reach.nearby if reach.base else ():
            found: dict[str, str] = {}
            for above in (logic.get(parent, {}) for parent in dataset.parents):
                if above and (_ROWS in above or dataset.is_opaque):
                    found[_ROWS] = next(iter(above.values()))
            for edge in reach.graph.edges_into(dataset):
                if edited := logic.get(edge.source, {}).get(edge.column):
                    found[edge.output or _ROWS] = edited
            if dataset.id in reach.edited and (was := reach.earlier(dataset.id)):
                found |= dict.fromkeys(self._edited_logic(was, dataset), dataset.name)
            logic[dataset.id], node = found, dataset.node
            is_incremental = (
                node and node.materialized == "incremental" and node.id not in explained
            )
            if node and found and is_incremental and self._has_table(dataset, node):
                yield _keeps_old_rows(dataset, node, found)

    def _edited_logic(self, was: Dataset, now: Dataset) -> list[str]:
        """The columns that a node's own edit computes in another way."""
        reach, old, new = self._reach, was.node, now.node
        if not (reach.base and old and new and (now.is_query or new.is_function)):
            return []
        has_new_key = old.config.get("unique_key") != new.config.get("unique_key")
        if new.is_function or (has_new_key and old.accumulates and new.accumulates):
            return [_ROWS]
        is_rewritten = logic_templates(reach.base.graph.project, old) != logic_templates(
            reach.project, new
        )
        if was.is_opaque or now.is_opaque or was.analysis is None or now.analysis is None:
            return [_ROWS] if is_rewritten else []
        # Artifacts hold either branch of an incremental, so its rows can differ with no edit.
        is_comparable = is_rewritten or reach.base.is_compiled_alike or not new.has_branches
        has_new_rows = is_comparable and was.analysis.rows.digest != now.analysis.rows.digest
        digests = {each.name: each.derivation.digest for each in was.outputs}
        selected = (each for each in now.outputs if each.name not in now.stored_only)
        columns = [e.name for e in selected if digests.get(e.name) != e.derivation.digest]
        return [_ROWS, *columns] if has_new_rows else columns


def _incremental(node: Node, shift: _Shift) -> tuple[tuple[Risk, str] | None, list[str]]:
    """What an incremental run does with other columns, and those that it leaves as they are."""
    on_change = node.config.get("on_schema_change") or "ignore"
    then = f"with on_schema_change: {on_change} a run"
    if on_change == "sync_all_columns" or not shift.words:
        return None, []
    if on_change == "append_new_columns":
        return _old_types(shift), [*shift.lost, *shift.retyped]
    if on_change == "fail":
        is_sure = shift.lost or shift.gained or any(e.new_type for e in shift.retyped.values())
        risk, verb = (Risk.CERTAIN, "will") if is_sure else (Risk.POSSIBLE, "may")
        return (risk, f"{then} {verb} fail"), []
    if shift.lost:
        return (Risk.CERTAIN, f"{then} will fail"), []
    found = _old_types(shift) or (Risk.NONE, f"{then} won't add it")
    return found, [*shift.gained, *shift.retyped]


def _old_types(shift: _Shift) -> tuple[Risk, str] | None:
    if not shift.retyped:
        return None
    if all(each.keeps_kind for each in shift.retyped.values()):
        return Risk.NONE, "its table keeps the old type"
    return Risk.POSSIBLE, "its table keeps the old type, which the new values may not fit"


def _keeps_old_rows(dataset: Dataset, node: Node, logic: Mapping[str, str]) -> Problem:
    columns = sorted(logic.keys() - {_ROWS})
    what = "its rows" if _ROWS in logic else quoted(columns)
    edited = dataset.name if dataset.name in logic.values() else min(logic.values())
    where = "" if edited == dataset.name else f" in {edited}"
    lift = "lift its `full_refresh: false`, and " * (node.config.get("full_refresh") is False)
    message = (
        f"{dataset.name} is incremental, and the logic of {what} changes{where}. The rows that it "
        f"already has keep the old logic until you {lift}run "
        f"`ods state build --full-refresh -s {dataset.name}`"
    )
    return Problem(node, Cause.OLD_ROWS, message, next(iter(columns), None), Risk.NONE)

"""What pending changes mean for each model: rebuild, full refresh or refusal. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ods_engine.drift.retyping import Retypings
from ods_engine.lineage.changes import Difference
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.propagation import Effect, propagate
from ods_engine.project.graph import Node
from ods_engine.results.drift import SchemaChange
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.columns.model import UNNAMED

Action = Literal["rebuild", "full_refresh", "refused"]
_REPLACED = ("table", "view", "ephemeral")


@dataclass(frozen=True)
class Built:
    """What is known of a model's relation as it stands."""

    #: By folded name. Empty when it isn't in the warehouse.
    columns: Mapping[str, str | None]
    #: By parent, the columns that its last build read.
    read: Mapping[str, Collection[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    action: Action
    reasons: Sequence[str]


def below(graph: LineageGraph, starts: Iterable[str]) -> set[str]:
    found, pending = set[str](), list(starts)
    while pending:
        readers = {reader.id for reader in graph.readers[pending.pop()]} - found
        found |= readers
        pending += readers
    return found


def judge(
    graph: LineageGraph, changes: Mapping[str, Sequence[SchemaChange]], built: Mapping[str, Built]
) -> dict[str, Verdict]:
    """Parents first, ephemerals included. In `graph`, a source has its old and its new columns."""
    return _Judge(graph, changes, built).verdicts()


def stages(graph: LineageGraph, verdicts: Mapping[str, Verdict]) -> list[tuple[bool, list[str]]]:
    """(`--full-refresh`, nodes) for each run. The flag covers a run, so it can take several."""

    def starting_with(first: bool) -> list[tuple[bool, list[str]]]:
        level: dict[str, int] = {}
        runs = defaultdict(list)
        for key, dataset in graph.datasets.items():
            at = max((level.get(parent, 0) for parent in dataset.parents), default=0)
            verdict, node = verdicts.get(key), dataset.node
            if verdict and verdict.action != "refused" and node and node.is_buildable:
                is_full = verdict.action == "full_refresh"
                if (is_full or _minds_the_flag(node)) and is_full != (first ^ bool(at % 2)):
                    at += 1
                runs[at].append(key)
            level[key] = at
        return [
            (any(verdicts[key].action == "full_refresh" for key in runs[at]), runs[at])
            for at in sorted(runs)
        ]

    return min(starting_with(False), starting_with(True), key=len)


class _Judge:
    def __init__(
        self,
        graph: LineageGraph,
        changes: Mapping[str, Sequence[SchemaChange]],
        built: Mapping[str, Built],
    ) -> None:
        self._graph, self._built = graph, built
        fold = rules_for(graph.dialect).fold
        differences = {key: Difference() for key in changes}
        self._retypings = Retypings(graph)
        for key, change in ((source, each) for source in changes for each in changes[source]):
            column = fold(change.within or change.column or "", True)
            if column and not change.within and change.kind in ("added", "removed"):
                differences[key].mark(column, "added" if change.kind == "added" else "removed")
            elif column:
                differences[key].mark(column, "modified")
                self._retypings.start(key, column, change)
            elif change.kind == "reordered":
                differences[key].reordered = True
            elif change.kind == "table_restored":
                differences[key].rows = "the table is back"
        self._gone = {k for k in changes if any(c.kind == "table_dropped" for c in changes[k])}
        self._below = below(graph, changes)
        self._was_mended = below(
            graph, (key for key, each in differences.items() if "removed" in each.columns.values())
        )
        self._new_names = {c for d in differences.values() for c in d.columns}
        self._state, self._effects = propagate(graph, differences)
        frozen = {key for key in self._effects if _keeps_its_columns(graph.datasets[key].node)}
        #: By dataset, the columns that an incremental above it selects and will never store.
        self._withheld: defaultdict[str, set[str]] = defaultdict(set)
        for key, dataset in graph.datasets.items():
            if _keeps_its_columns(dataset.node) and key in built and built[key].columns:
                for reader in below(graph, [key]) - {key}:
                    self._withheld[reader] |= {*(dataset.columns or ())} - {*built[key].columns}
        if frozen:
            # Nothing passes through them, though each still has its own verdict.
            cut = {key: replace(graph.datasets[key], analysis=None) for key in frozen}
            own = {key: self._effects[key] for key in frozen}
            graph = replace(graph, datasets={**graph.datasets, **cut})
            self._state, self._effects = propagate(graph, differences)
            self._effects |= {k: e for k, e in own.items() if any(self._state[p] for p in e.causes)}

    def verdicts(self) -> dict[str, Verdict]:
        found: dict[str, Verdict] = {}
        for key, dataset in self._graph.datasets.items():
            if key in self._below and dataset.node and (verdict := self._verdict(dataset, found)):
                found[key] = verdict
            if _keeps_its_columns(dataset.node):
                self._retypings.of[key].clear()
        return found

    def _verdict(self, dataset: Dataset, above: Mapping[str, Verdict]) -> Verdict | None:
        node, effect = dataset.node, self._effects.get(dataset.id, Effect())
        assert node is not None
        parents = [self._graph.datasets[key] for key in dataset.parents if key != dataset.id]
        broken = [
            f"it reads {parent.name}, which is gone"
            for parent in parents
            if parent.id in self._gone
        ]
        if effect.verdict == "breaks":
            broken += [reason.message for reason in effect.reasons if reason.reason == "named"]
        broken += self._retypings.follow(dataset)
        refused = [p.name for p in parents if p.id in above and above[p.id].action == "refused"]
        if broken or refused:
            return Verdict("refused", broken or [f"it is downstream of {', '.join(refused)}"])
        shifts = self._shifts(dataset, effect)
        reasons = [*shifts, *self._mended(dataset), *(reason.message for reason in effect.reasons)]
        if not reasons and self._is_bound(dataset):
            rebuilt = ", ".join(parent.name for parent in parents if parent.id in above)
            reasons = [f"the warehouse drops it when {rebuilt} is replaced"] if rebuilt else []
        if not reasons:
            return None
        if mismatch := self._against_contract(dataset, effect):
            return Verdict("refused", [mismatch])
        if node.materialized != "incremental":
            return Verdict("rebuild", list(dict.fromkeys(reasons)))
        return self._incremental(node, shifts, list(dict.fromkeys(reasons)), effect)

    def _incremental(
        self, node: Node, shifts: Mapping[str, str], reasons: list[str], effect: Effect
    ) -> Verdict:
        if not shifts:
            is_unsure = effect.difference.unknown_list or self._graph.datasets[node.id].is_opaque
            doubt = ["ODS can't tell whether its columns change, so it keeps its rows"]
            return Verdict("rebuild", [*(doubt if is_unsure else ()), *reasons])
        if node.config.get("full_refresh") is not False:
            return Verdict("full_refresh", reasons)
        on_change = node.config.get("on_schema_change") or "ignore"
        if on_change == "fail" or (on_change == "ignore" and "loses" in shifts.values()):
            why = f"with full_refresh: false and on_schema_change: {on_change}, dbt would fail"
            return Verdict("refused", [*shifts, why])
        then = "its columns stay as they are" if on_change == "ignore" else f"dbt does {on_change}"
        return Verdict("rebuild", [f"it has full_refresh: false, so {then}", *reasons])

    def _selected(self, dataset: Dataset, effect: Effect) -> list[str] | None:
        """The columns that it will have. None when that can't be told."""
        names = list(dataset.columns or ())
        if not names or dataset.is_opaque or any(name.startswith(UNNAMED) for name in names):
            return None
        return [name for name in names if effect.difference.columns.get(name) != "removed"]

    def _shifts(self, dataset: Dataset, effect: Effect) -> dict[str, str]:
        """How its table differs from what it will select: each in words, with its kind."""
        built, selected = self._built.get(dataset.id), self._selected(dataset, effect)
        moved = {
            name: kind for name, kind in effect.difference.columns.items() if kind != "modified"
        }
        if built and built.columns and selected is not None:
            gained = [name for name in selected if name not in built.columns]
            lost = [name for name in built.columns if name not in selected]
            # After a drop, any difference may be the repair. Otherwise only this change counts.
            related = {*moved, *self._new_names}
            is_mended = dataset.id in self._was_mended
            withheld = self._withheld[dataset.id] - moved.keys()
            gained = [n for n in gained if (is_mended or n in related) and n not in withheld]
            assert dataset.node is not None
            is_kept = dataset.kind == "snapshot" or (
                dataset.node.config.get("on_schema_change") == "append_new_columns"
            )
            lost = [name for name in lost if name in related or (is_mended and not is_kept)]
        else:
            gained = [name for name, kind in moved.items() if kind == "added"]
            lost = [name for name, kind in moved.items() if kind == "removed"]
        now = built.columns if built else {}
        retyped = [
            name
            for name, change in self._retypings.of[dataset.id].items()
            if change.new_type is None or now.get(name) != change.new_type
        ]
        words = {
            f"it gains {', '.join(gained)}": "gains" if gained else None,
            f"it loses {', '.join(lost)}": "loses" if lost else None,
            f"the type of {', '.join(retyped)} may change": "retypes" if retyped else None,
        }
        return {text: kind for text, kind in words.items() if kind}

    def _mended(self, dataset: Dataset) -> list[str]:
        """For a model whose code has already stopped naming a dropped column."""
        built = self._built.get(dataset.id)
        if built is None or dataset.id not in self._was_mended:
            return []
        reasons = [
            f"its last build read {self._graph.datasets[parent].name}.{column}"
            for parent, columns in built.read.items()
            for column in columns
            if parent in self._state and self._state[parent].columns.get(column) == "removed"
        ]
        if not built.columns and self._is_bound(dataset) and not dataset.is_ephemeral:
            reasons.append("the view is missing; dropping a column takes its views along")
        return reasons

    def _is_bound(self, dataset: Dataset) -> bool:
        node = dataset.node
        if node is None or self._graph.project.adapter not in ("postgres", "redshift"):
            return False
        is_view = node.materialized.endswith("view") and node.config.get("bind") is not False
        return is_view or dataset.is_ephemeral

    def _against_contract(self, dataset: Dataset, effect: Effect) -> str | None:
        node, selected = dataset.node, self._selected(dataset, effect)
        if not (node and selected and (node.config.get("contract") or {}).get("enforced")):
            return None
        promised = {self._graph.spell(dataset, name) for name in node.raw.get("columns") or ()}
        differing = sorted(promised.symmetric_difference(selected))
        return f"its enforced contract would fail on {', '.join(differing)}" if differing else None


def _keeps_its_columns(node: Node | None) -> bool:
    if node is None or node.materialized != "incremental":
        return False
    is_ignoring = (node.config.get("on_schema_change") or "ignore") == "ignore"
    return is_ignoring and node.config.get("full_refresh") is False


def _minds_the_flag(node: Node) -> bool:
    """Whether `--full-refresh` could cost it rows."""
    is_decided = node.config.get("full_refresh") is not None
    return node.kind == "model" and node.materialized not in _REPLACED and not is_decided

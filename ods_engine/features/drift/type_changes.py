"""Follows a change of type, or of a struct's fields, from column to column."""

from collections import defaultdict
from dataclasses import dataclass, field

from sqlglot import exp

from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.results.drift import SchemaChange
from ods_engine.sql.columns.model import Kind
from ods_engine.sql.parsing import UnreadableSqlError, parse

_ROW_CLAUSES = (exp.Where, exp.Join, exp.Group, exp.Having, exp.Qualify)
_OF_FIXED_TYPE = (exp.Cast, exp.Count, exp.Predicate)


@dataclass
class Retyping:
    """How one column's type, or the fields inside it, change."""

    #: None when it isn't known.
    new_type: str | None
    #: False while only the fields below change. Their paths are in lower case.
    is_whole: bool = False
    changed: set[tuple[str, ...]] = field(default_factory=set)
    lost: set[tuple[str, ...]] = field(default_factory=set)


class Retypings:
    """The columns whose types change, filled in from the sources downwards."""

    def __init__(self, graph: LineageGraph) -> None:
        self._graph = graph
        #: By dataset and column.
        self.of: defaultdict[str, dict[str, Retyping]] = defaultdict(dict)

    def start(self, source: str, column: str, change: SchemaChange) -> None:
        """Notes a change to the type or the fields of a source's column."""
        new_type = (self._graph.datasets[source].columns or {}).get(column)
        retyping = self.of[source].setdefault(column, Retyping(new_type))
        retyping.is_whole |= change.within is None
        path = tuple(str(change.column)[len(change.within or "") + 1 :].lower().split("."))
        retyping.changed.add(path)
        retyping.lost.update([path] if change.kind == "removed" else [])

    def follow(self, dataset: Dataset) -> list[str]:
        """Notes which of its columns change type. Returns what it names of fields that are gone."""
        edges = self._graph.edges_into(dataset)
        reached = [e for e in edges if e.source != dataset.id and e.column in self.of[e.source]]
        names = self._names(dataset) if reached else []
        broken: list[str] = []
        for edge in reached:
            retyping, parent = self.of[edge.source][edge.column], self._graph.datasets[edge.source]
            uses = [(n, path) for n in names if (path := _path(n, edge.column)) is not None]
            broken += (
                f"its SQL names {parent.name}.{edge.column}.{'.'.join(lost)}, which goes away"
                for lost in sorted(retyping.lost)
                if any(path[: len(lost)] == lost for _, path in uses)
            )
            if edge.output is None or not edge.kind.is_direct:
                continue
            # A CTE that only hands the column on under its name doesn't decide its type.
            shaping = [use for use in uses if use[1] or not isinstance(use[0].parent, exp.Select)]
            shaping = [use for use in shaping if not _picks_rows(use[0])]
            if edge.kind is Kind.IDENTITY:
                self.of[dataset.id][edge.output] = retyping
            elif not shaping or any(_can_pass(name, path, retyping) for name, path in shaping):
                self.of[dataset.id][edge.output] = Retyping(None, is_whole=True)
        return list(dict.fromkeys(broken))

    def _names(self, dataset: Dataset) -> list[exp.Column]:
        try:
            trees = parse(dataset.sql or "", self._graph.dialect)
        except UnreadableSqlError:
            return []
        return [name for tree in trees for name in tree.find_all(exp.Column)]


def _path(name: exp.Column, column: str) -> tuple[str, ...] | None:
    """The fields after the column in `address.zip` or `(address).zip`. None for another column."""
    parts = [part.name.lower() for part in name.parts]
    if column.lower() not in parts:
        return None
    outer = name.parent
    while isinstance(outer, exp.Paren | exp.Dot):
        parts += [outer.name.lower()] if isinstance(outer, exp.Dot) else []
        outer = outer.parent
    return tuple(parts[parts.index(column.lower()) + 1 :])


def _picks_rows(name: exp.Column) -> bool:
    clause = name.find_ancestor(exp.Select, *_ROW_CLAUSES, exp.Order)
    if isinstance(clause, exp.Order):
        # In `mode() within group (order by n)`, the order gives the value.
        return isinstance(clause.parent, exp.Select | exp.Window)
    return isinstance(clause, _ROW_CLAUSES) or name.arg_key == "partition_by"


def _can_pass(name: exp.Column, path: tuple[str, ...], retyping: Retyping) -> bool:
    """Whether this use can carry the change into a selected value."""
    if not isinstance(name.find_ancestor(exp.Select, *_OF_FIXED_TYPE), exp.Select):
        return False
    return retyping.is_whole or any(
        path[: len(changed)] == changed[: len(path)] for changed in retyping.changed
    )

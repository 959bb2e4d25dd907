"""Finds what each table name and each column's qualifier could refer to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp


@dataclass(eq=False)
class NamedSource:
    """An item of a `from` clause."""

    node: exp.Expr
    #: Its alias, or else its table's own name.
    name: exp.Identifier | None
    select: exp.Select
    #: It is the only item, and no outer query lends its select any names.
    is_alone: bool
    #: A use of its name may mean something else.
    is_ambiguous: bool = False
    columns: list[exp.Column] = field(default_factory=list)


class _Frame(NamedTuple):
    """A select's sources by name, as seen from one of its clauses."""

    sources: Mapping[str, list[tuple[int, NamedSource]]]
    #: Every dialect sees this many of them from here.
    visible: int
    #: The place of the source that we are inside.
    own: int | None = None


class _Place(NamedTuple):
    frames: tuple[_Frame, ...] = ()
    ctes: Mapping[str, tuple[exp.CTE, ...]] = {}
    #: The CTEs that we are inside, and that can't be read from here.
    unfinished: tuple[exp.CTE, ...] = ()


class References:
    """The `from` items and table names of a query, with the columns that qualify by each.

    It makes one walk with its own stack: a chain of unions is as deep as it is long.
    """

    def __init__(self, query: exp.Expr) -> None:
        self.sources: list[NamedSource] = []
        #: Each table name of one part, with the CTE that it surely is.
        self.tables: list[tuple[exp.Table, exp.CTE | None]] = []
        pending = [(query, _Place())]
        while pending:
            node, place = pending.pop()
            if isinstance(node, exp.Column):
                _qualify(node, place)
            elif isinstance(node, exp.Table) and not node.args.get("db"):
                self.tables.append((node, _cte_of(node, place)))
            pending += self._children(node, place)

    def _children(self, node: exp.Expr, place: _Place) -> Iterator[tuple[exp.Expr, _Place]]:
        if clause := node.args.get("with_"):
            ctes = dict(place.ctes)
            for cte in clause.expressions:
                ctes[cte.alias.lower()] = (*ctes.get(cte.alias.lower(), ()), cte)
            place = place._replace(ctes=ctes)
        if isinstance(node, exp.CTE):
            place = place._replace(unfinished=(*place.unfinished, node))
        if isinstance(node, exp.Select):
            yield from self._clauses(node, place)
            return
        for child in node.iter_expressions():
            if type(child) is exp.Identifier or type(child) is exp.Literal:
                continue
            if isinstance(node, exp.Union) and _is_recursive_step(node, child):
                yield child, place._replace(unfinished=place.unfinished[:-1])
            else:
                yield child, place

    def _clauses(self, select: exp.Select, place: _Place) -> Iterator[tuple[exp.Expr, _Place]]:
        clauses = [*filter(None, [select.args.get("from_")]), *(select.args.get("joins") or ())]
        items = [*(clause.this for clause in clauses), *(select.args.get("laterals") or ())]
        is_alone = len(items) == 1 and not items[0].args.get("joins")
        is_alone = is_alone and not any(_can_lend(frame) for frame in place.frames)
        named: dict[str, list[tuple[int, NamedSource]]] = {}
        for position, item in enumerate(items):
            self.sources.append(source := NamedSource(item, _name_of(item), select, is_alone))
            if source.name is not None:
                namesakes = named.setdefault(source.name.name.lower(), [])
                namesakes.append((position, source))
                source.is_ambiguous = namesakes[0][1].is_ambiguous = len(namesakes) > 1

        def seeing(visible: int, own: int | None = None) -> _Place:
            return place._replace(frames=(*place.frames, _Frame(named, visible, own)))

        for position, item in enumerate(items):
            yield item, seeing(0 if isinstance(item, exp.Subquery) else position, position)
        for position, clause in enumerate(clauses):
            for part in clause.iter_expressions():
                if part is not clause.this:
                    yield part, seeing(position + 1)
        inside = seeing(len(items))
        for child in select.iter_expressions():
            if child.arg_key not in ("from_", "joins", "laterals"):
                yield child, place if child.arg_key == "with_" else inside


def _can_lend(frame: _Frame) -> bool:
    return frame.own != 0


def _name_of(item: exp.Expr) -> exp.Identifier | None:
    alias = item.args.get("alias")
    name = alias.this if alias else item.this if isinstance(item, exp.Table) else None
    return name if isinstance(name, exp.Identifier) else None


def _is_recursive_step(union: exp.Union, child: exp.Expr) -> bool:
    cte = union.parent
    if child.arg_key != "expression" or not isinstance(cte, exp.CTE) or cte.parent is None:
        return False
    return bool(cte.parent.args.get("recursive"))


def _cte_of(table: exp.Table, place: _Place) -> exp.CTE | None:
    candidates = place.ctes.get(table.name.lower(), ())
    if len(candidates) != 1 or any(candidates[0] is cte for cte in place.unfinished):
        return None
    return candidates[0]


def _qualify(column: exp.Column, place: _Place) -> None:
    if not column.args.get("table"):
        return
    first = column.parts[0].name.lower()
    found = [
        (source, position < frame.visible)
        for frame in place.frames
        for position, source in frame.sources.get(first, ())
        if position != frame.own
    ]
    # DuckDB tries an outer table of the same name when the inner one lacks the column.
    for source, is_visible in found:
        source.columns.append(column)
        source.is_ambiguous |= len(found) > 1 or not is_visible

"""Finds what each column name in a query's text refers to, for editing it.

It runs the analysis with names that remember where they were written. A column gets its name from
a *namer*: a table's column, or an identifier in a select list. A bare column in a select list is
both a mention and a namer, so a name can be followed from where it is read to where it was made.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from sqlglot import exp

from ods_engine.sql.columns.context import Context
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.columns.dropped_tokens import dropped_tokens
from ods_engine.sql.columns.model import (
    UNNAMED,
    Certainty,
    TableColumn,
    TableColumns,
    TableId,
    TableLookup,
)
from ods_engine.sql.columns.queries import evaluate_query
from ods_engine.sql.columns.scope import Scope
from ods_engine.sql.columns.syntax import names_and_literals
from ods_engine.sql.columns.values import Field, QueryRelation, Value, why_unfollowed
from ods_engine.sql.columns.verbatim_text import VerbatimText
from ods_engine.sql.parsing import UnreadableSqlError, parse_shared
from ods_engine.utils.splices import Span

Namer = Span | TableColumn
#: By table, the new name of each of its renamed columns.
Renames = Mapping[TableId, Mapping[str, str]]
#: Columns that warehouses give every table, and that no catalog lists.
_SYSTEM_COLUMNS = {
    *("rowid", "rownum", "level", "oid", "ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"),
    *("_metadata", "_file_name", "filename"),
}


class Named(NamedTuple):
    """A column of a table or of a query's result."""

    name: str
    namer: Namer | None
    value: Value


class Miss(NamedTuple):
    """A name that is no column where it stands."""

    name: str
    #: The tables that it was looked for in.
    tables: frozenset[TableId]


@dataclass
class Mentions:
    """The column names in one query's text, by their spans."""

    #: What each name refers to. The first wins where there are several.
    namers: dict[Span, list[Namer]] = field(default_factory=dict)
    #: The relations that each name was looked for in.
    scopes: defaultdict[Span, list[QueryRelation]] = field(
        default_factory=lambda: defaultdict(list)
    )
    misses: dict[Span, Miss] = field(default_factory=dict)
    #: The names that only an alias of their own select explains, which not all warehouses allow.
    lateral: set[Span] = field(default_factory=set)
    identifiers: dict[Span, exp.Identifier] = field(default_factory=dict)
    #: The columns of each plain `*` or `t.*`, where all are known. The outermost come last.
    stars: dict[Span, list[Named]] = field(default_factory=dict)
    #: For each name of a CTE, the span of its definition.
    ctes: dict[Span, Span] = field(default_factory=dict)
    #: The value of each alias in a select list that is in `outputs`, or that something reads.
    values: dict[Namer | None, Value] = field(default_factory=dict)
    outputs: list[Named] = field(default_factory=list)
    #: The tables whose unknown columns are in the result too. None if there are none.
    open_tables: frozenset[TableId] | None = None
    #: Equal for two queries only if they give the same values. None if that can't be told.
    logic: tuple[str, ...] | None = None
    #: Why the query couldn't be followed to its end.
    problem: str | None = None

    def chain(self, namer: Namer | None) -> list[Namer]:
        """Follows a name back to where it was made: to an alias, or to a table's column."""
        found: list[Namer] = []
        while namer is not None and namer not in found:
            found.append(namer)
            namer = None if isinstance(namer, TableColumn) else self.first(namer)
        return found

    def first(self, span: Span) -> Namer | None:
        """What the name at a span refers to."""
        return next(iter(self.namers.get(span, ())), None)

    def is_item(self, namer: Namer | None) -> bool:
        """Whether it ends a bare column in a select list, so that an alias can follow it."""
        column = self._parent(namer)
        is_column = isinstance(column, exp.Column) and span_of(column.this) == namer
        return bool(column and is_column and isinstance(column.parent, exp.Select))

    def is_alias(self, namer: Namer | None) -> bool:
        """Whether it gives a column a name of its own."""
        return isinstance(self._parent(namer), exp.Alias | exp.Aliases | exp.TableAlias)

    def lacks_as(self, alias: Span, sql: str) -> bool:
        """Whether it is an alias in a select list with no `as` before it."""
        has_as = re.search(r"\bas$", sql[: alias[0]].rstrip()[-3:], re.IGNORECASE)
        return isinstance(self._parent(alias), exp.Alias) and not has_as

    def aliased(self, alias: Span) -> Span | None:
        """The name before an alias, if the alias only renames a column."""
        parent = self._parent(alias)
        is_plain = isinstance(parent, exp.Alias) and isinstance(parent.parent, exp.Select)
        column = parent.this if parent and is_plain else None
        return span_of(column.this) if isinstance(column, exp.Column) else None

    def _parent(self, namer: Namer | None) -> exp.Expr | None:
        is_text = namer is not None and not isinstance(namer, TableColumn)
        identifier = self.identifiers.get(namer) if is_text else None  # type: ignore[arg-type]
        return identifier.parent if identifier else None


def find_mentions(
    sql: str, dialect: str, find_table: TableLookup, renames: Renames | None = None
) -> Mentions:
    """Resolves every column name in a query. Never raises.

    With `renames`, those columns have their new names, and keep their place in `logic`.
    """
    found = Mentions()
    try:
        tokens, trees = parse_shared(sql, dialect)
        if len(trees) != 1:
            raise UnreadableSqlError("its SQL is not a single query")
    except UnreadableSqlError as error:
        found.problem = str(error)
        return found
    leaves, rules = names_and_literals(trees[0]), rules_for(dialect)
    found.identifiers = {
        span: each
        for each in leaves
        if isinstance(each, exp.Identifier) and (span := span_of(each))
    }
    found.ctes = dict(_cte_names(trees[0]))
    dropped, wording = dropped_tokens(leaves, tokens, rules), VerbatimText(sql, tokens, leaves)
    context = _Tracing(rules, find_table, (), dropped, wording, _evaluate_inner)
    context.found, context.renames = found, renames or {}
    try:
        result = evaluate_query(trees[0], Scope(context))
    except Exception as error:
        found.problem = why_unfollowed(error)
        return found
    found.outputs = named_columns(result)
    found.values |= {each.namer: each.value for each in found.outputs}
    found.open_tables = None if result.rest is None else result.stars
    values = [result.rows, *(each.value for each in found.outputs)]
    if all(each.certainty is not Certainty.UNKNOWN for each in values):
        found.logic = (*(each.digest for each in values), *wording.unclaimed())
    return found


def named_columns(relation: QueryRelation) -> list[Named]:
    """Lists the known columns of a relation that `find_mentions` met."""
    return [Named(str(each.name), _namer(each), each.value) for each in relation.visible]


def span_of(node: exp.Expr) -> Span | None:
    """Where the parser found a name or a star."""
    start, end = node.meta.get("start"), node.meta.get("end")
    return None if start is None or end is None else (start, end + 1)


class _Name(str):
    """A name that knows its namer."""

    namer: Namer | None

    def at(self, namer: Namer | None) -> Self:
        self.namer = namer
        return self


class _Tracing(Context):
    found: Mentions
    renames: Renames

    def name(self, node: exp.Expr) -> str:
        name = super().name(node)
        while not isinstance(node, exp.Identifier):
            node = node.this
        return _Name(name).at(span_of(node))

    def look_up(self, relation: QueryRelation, name: str) -> list[Field]:
        fields = super().look_up(relation, name)
        if span := _span(name):
            self.found.scopes[span].append(relation)
        self._note(name, list(map(_namer, fields)))
        self.found.values |= {_namer(each): each.value for each in fields}
        return fields

    def look_up_alias(self, aliases: Mapping[str, list[Value]], name: str) -> Sequence[Value]:
        if (span := _span(name)) and name in aliases and span not in self.found.namers:
            self.found.lateral.add(span)
        self._note(name, [_span(alias) for alias in aliases if alias == name])
        return super().look_up_alias(aliases, name)

    def guess(self, rest: Callable[[str], Field], name: str) -> Field:
        guessed = super().guess(rest, name)
        self._note(name, sorted(guessed.origins))
        # Whatever else a table may have, it no longer has a name that was renamed.
        tables = {t for t, _ in guessed.origins if self.renames.get(t, {}).get(name, name) != name}
        if tables and (span := _span(name)):
            self.found.misses[span] = Miss(str(name), frozenset(tables))
        return guessed

    def miss(self, parts: Sequence[str]) -> str:
        scopes, spans = self.found.scopes, [span for part in parts if (span := _span(part))]
        # In `t.a`, it is `a` that is missing if `t` was found.
        span = next((each for each in reversed(spans) if scopes.get(each)), None)
        relations = scopes[span] if span else []
        is_open = any(f.name.startswith(UNNAMED) for each in relations for f in each.fields)
        name = next((str(part) for part in parts if _span(part) == span), "")
        if span and not is_open and name.lower() not in _SYSTEM_COLUMNS and "$" not in name:
            tables = frozenset(table for each in relations for table in each.stars)
            self.found.misses[span] = Miss(name, tables)
        return super().miss(parts)

    def expand(self, star: exp.Expr, relation: QueryRelation) -> QueryRelation:
        parts = star.parts if isinstance(star, exp.Column) else [star]
        first, last = span_of(parts[0]), span_of(parts[-1])
        if first and last and relation.rest is None and not any(parts[-1].args.values()):
            self.found.stars[first[0], last[1]] = named_columns(relation)
        return relation

    def _new_table(self, table: TableId, columns: TableColumns | None) -> QueryRelation:
        relation, renames = super()._new_table(table, columns), self.renames.get(table, {})
        rest, olds = relation.rest, {new: old for old, new in renames.items()}
        # A renamed column is known, even where the others aren't.
        guessed = [rest(name) for name in renames] if rest else []
        fields = [
            each._replace(
                name=_Name(renames.get(each.name, each.name)).at(TableColumn(table, each.name))
            )
            for each in (*relation.fields, *guessed)
        ]
        unknown = rest and (lambda name: rest(olds.get(name, name)))
        return QueryRelation(fields, relation.rows, relation.stars, unknown)

    def _note(self, name: str, namers: Sequence[Namer | None]) -> None:
        if (span := _span(name)) and any(namers):
            known = self.found.namers.setdefault(span, [])
            known += (each for each in namers if each and each != span and each not in known)


def _evaluate_inner(node: exp.Expr, scope: Scope) -> QueryRelation:
    """Evaluates a query inside another. In `a in (select b ...)`, the name `b` is no logic."""
    relation = evaluate_query(node, scope)
    parent = node.parent
    while isinstance(parent, exp.Subquery | exp.Condition):
        parent = parent.parent
    # In a select list with no alias, Postgres names the result after it.
    is_value = isinstance(parent, exp.Alias | exp.Where | exp.Having | exp.Qualify)
    is_struct = any(each.args.get("kind") for each in node.find_all(exp.Select))
    if is_value and not is_struct and len(relation.fields) == 1:
        return relation.with_fields([relation.fields[0]._replace(name=UNNAMED)])
    return relation


def _span(name: str) -> Span | None:
    namer = name.namer if isinstance(name, _Name) else None
    return None if isinstance(namer, TableColumn) else namer


def _namer(column: Field) -> Namer | None:
    return column.name.namer if isinstance(column.name, _Name) else None


def _cte_names(query: exp.Expr) -> Iterator[tuple[Span, Span]]:
    """Pairs each definition and each use of a CTE with its definition."""
    for node in query.find_all(exp.CTE, exp.Table):
        is_cte = isinstance(node, exp.CTE)
        name = node.args["alias"].this if is_cte else None if node.args.get("db") else node.this
        outer = node.parent if isinstance(name, exp.Identifier) else None
        while name and outer is not None:
            ctes = outer.ctes if isinstance(outer, exp.Query) else []
            names = (each.args["alias"].this for each in ctes)
            if defined := next((n for n in names if n.name.lower() == name.name.lower()), None):
                if (here := span_of(name)) and (there := span_of(defined)):
                    yield here, there
                break
            outer = outer.parent

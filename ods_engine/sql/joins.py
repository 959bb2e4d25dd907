"""Finds the table columns that a query's joins hold equal.

The resolver of `sql.columns` says what each name means. Only a column that arrives unchanged is
followed, and anything uncertain is left out.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from sqlglot import exp

from ods_engine.sql.columns.context import Context
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.columns.model import ResolvedTable, TableId
from ods_engine.sql.columns.queries import evaluate_query
from ods_engine.sql.columns.scope import Scope
from ods_engine.sql.columns.sources import FromClause
from ods_engine.sql.columns.syntax import names_and_literals
from ods_engine.sql.columns.values import UNKNOWN, CopiedColumn, Value, why_unfollowed
from ods_engine.sql.columns.verbatim_text import VerbatimText
from ods_engine.sql.names import TableName
from ods_engine.sql.parsing import UnreadableSqlError, parse_shared

#: Says which table a name means, if any. It is asked about the names of inlined CTEs too.
Lookup = Callable[[TableName], ResolvedTable | None]
_OTHER_TABLE = ResolvedTable("", None)


class Join(NamedTuple):
    """Two tables, and the columns on which one `select` matches their rows."""

    left: TableId
    right: TableId
    #: (left column, right column), sorted.
    pairs: tuple[tuple[str, str], ...]
    #: Whether a side was grouped first, so that its rows are no longer the table's.
    is_regrouped: bool = False


def find_joins(sql: str, dialect: str, find_table: Lookup, inlined_prefix: str = "") -> list[Join]:
    """Lists a query's joins, but not those in a CTE whose name starts with `inlined_prefix`.

    Raises only UnreadableSqlError.
    """
    rules, joins = rules_for(dialect), set[Join]()

    def is_inlined(cte: exp.CTE) -> bool:
        return bool(inlined_prefix) and cte.alias.lower().startswith(inlined_prefix.lower())

    def record(select: exp.Select, scope: Scope, clause: FromClause) -> None:
        cte = select.find_ancestor(exp.CTE)
        while cte is not None and not is_inlined(cte):
            cte = cte.find_ancestor(exp.CTE)
        if cte is None:
            pairs = list(clause.shared_keys)
            for condition, visible in clause.conditions:
                pairs += _equalities(condition, scope.over(*visible))
            if where := select.args.get("where"):
                pairs += _equalities(where.this, scope)
            joins.update(_joins(pairs))

    def table(name: TableName) -> ResolvedTable:
        return find_table(name) or _OTHER_TABLE

    tokens, trees = parse_shared(sql, dialect)
    try:
        for tree in filter(_may_join, trees):
            text = VerbatimText(sql, tokens, names_and_literals(tree))
            context = Context(rules, table, (), {}, text, evaluate_query)
            ctes = filter(is_inlined, tree.find_all(exp.CTE))
            names = (context.name(cte.args["alias"].this) for cte in ctes)
            context.boundaries = {name for name in names if find_table((name,))}
            context.on_select = record
            evaluate_query(tree, Scope(context))
    except Exception as error:
        raise UnreadableSqlError(why_unfollowed(error)) from None
    return sorted(joins)


def _may_join(tree: exp.Expr) -> bool:
    """Whether it has a join, or a subquery whose `where` could name the query around it."""
    return any(
        isinstance(node, exp.Join) or _is_nested(node.parent)
        for node in tree.find_all(exp.Join, exp.Where)
    )


def _is_nested(query: exp.Expr | None) -> bool:
    """Whether it is inside another query, other than as a CTE or a side of a union."""
    while isinstance(query, exp.Select | exp.SetOperation | exp.CTE | exp.With):
        query = query.parent
    return query is not None


def _equalities(condition: exp.Expr, scope: Scope) -> Iterator[tuple[Value, Value]]:
    """Those that every matching row satisfies."""
    pending = [condition]
    while pending:
        node = pending.pop().unnest()
        if isinstance(node, exp.And):
            pending += (node.this, node.expression)
        elif isinstance(node, exp.EQ | exp.NullSafeEQ):
            left, right = (
                side.expressions if isinstance(side, exp.Tuple) else [side]
                for side in (node.this, node.expression)
            )
            for one, other in zip(left, right, strict=False):
                yield _column(one.unnest(), scope), _column(other.unnest(), scope)


def _column(node: exp.Expr, scope: Scope) -> Value:
    if not isinstance(node, exp.Column) or not isinstance(node.this, exp.Identifier):
        return UNKNOWN
    return scope.find([scope.context.name(part) for part in node.parts]) or UNKNOWN


def _joins(pairs: Iterable[tuple[Value, Value]]) -> Iterator[Join]:
    """All that one `select` says of two readings is one join."""
    groups: defaultdict[object, list[list[CopiedColumn]]] = defaultdict(list)
    for pair in pairs:
        sides = [copy for value in pair if (copy := value.copy_of) and copy.table]
        if len(sides) == 2 and sides[0].reading[0] != sides[1].reading[0]:
            sides.sort(key=lambda copy: (copy.table, copy.reading))
            groups[sides[0].reading, sides[1].reading].append(sides)
    for group in groups.values():
        left, right = group[0]
        columns = sorted({(one.column, other.column) for one, other in group})
        # A table that meets itself on the same columns relates to nothing.
        if left.table != right.table or any(one != other for one, other in columns):
            is_regrouped = left.is_regrouped or right.is_regrouped
            yield Join(left.table, right.table, tuple(columns), is_regrouped)

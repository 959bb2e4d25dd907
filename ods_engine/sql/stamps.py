"""Tells whether a query does nothing with the time but write it into columns.

Such a column is a stamp, provided that its readers do no more than pass it on.
"""

from collections import defaultdict
from collections.abc import Sequence

from sqlglot import exp

#: Stands for every column. It is among a query's stamps when a union may have renamed one.
ANY_COLUMN = "*"
_TIMESTAMPS = ("timestamp", "timestampntz", "timestamptz", "timestampltz", "datetime", "datetime2")
#: A shorter text cuts the time down to its hour or its date.
_TIME_CHARS = 19


def keeps_a_time(cast: exp.Expr) -> bool:
    """Whether this is a cast that leaves a time what it was, as a timestamp or as text."""
    if not isinstance(cast, exp.Cast):
        return False
    if not cast.to.is_type(*exp.DataType.TEXT_TYPES):
        return cast.to.is_type(*_TIMESTAMPS)
    length = cast.to.expressions[0].name if cast.to.expressions else ""
    return not length.isdecimal() or int(length) >= _TIME_CHARS


def stamp_columns(tree: exp.Expr, instants: Sequence[exp.Expr]) -> tuple[str, ...] | None:
    """The lower-case names that these calls are selected under. None if they have another use.

    It follows the time by name alone, so a namesake in another scope counts too.
    """
    if not isinstance(tree, exp.Query):
        return None
    mentions = defaultdict(list)
    for column in tree.find_all(exp.Column):
        mentions[column.name.lower()].append(column)
    names = set()
    is_nested = False
    pending = list(instants)
    while pending:
        item = _copy_of(pending.pop())
        select = item.parent
        # All rows have the same time, so it changes no group.
        if isinstance(select, exp.Group):
            continue
        if not isinstance(select, exp.Select) or item.arg_key != "expressions":
            return None
        query, selected = _in_unions(select, item)
        if selected is None or _is_sorted_by_position(select) or _is_sorted_by_position(query):
            return None
        if query.parent and not isinstance(query.parent, exp.CTE | exp.From | exp.Join):
            pending.append(query)
        is_nested |= query is not tree
        names |= selected
        pending += [column for name in selected for column in mentions.pop(name, ())]
    if is_nested and _uses_unnamed(tree, names):
        return None
    if is_nested and any(_has_star(union) for union in tree.find_all(exp.Union)):
        names.add(ANY_COLUMN)
    return tuple(sorted(names))


def _copy_of(node: exp.Expr) -> exp.Expr:
    """The outermost expression around `node` that still holds the same time."""
    while (parent := node.parent) is not None and (
        isinstance(parent, exp.Alias | exp.Paren)
        or keeps_a_time(parent)
        or (isinstance(parent, exp.AtTimeZone) and node.arg_key == "this")
        or (isinstance(parent, exp.ConvertTimezone) and node.arg_key == "timestamp")
    ):
        node = parent
    return node


def _in_unions(select: exp.Select, item: exp.Expr) -> tuple[exp.Expr, set[str] | None]:
    """The whole query that a select is a branch of, and the names that its item has there."""
    query: exp.Expr = select
    names = {item.alias_or_name.lower() if isinstance(item, exp.Alias | exp.Column) else ""}
    if isinstance(item, exp.Cast):
        names.add(item.output_name.lower())
    while isinstance(parent := query.parent, exp.SetOperation | exp.Subquery):
        if isinstance(parent, exp.Except | exp.Intersect):
            return query, None
        if isinstance(parent, exp.Union) and not parent.args.get("by_name"):
            first = parent.selects[item.index or 0 :][:1]
            names |= (
                {ANY_COLUMN} if _has_star(parent) else {each.output_name.lower() for each in first}
            )
        query = parent
    return query, names - {""} or None


def _has_star(union: exp.SetOperation) -> bool:
    return any(
        isinstance(branch := side.unnest(), exp.Select) and branch.is_star
        for side in (union.this, union.expression)
    )


def _is_sorted_by_position(query: exp.Expr) -> bool:
    order = query.unnest().args.get("order")
    keys = (key.this for key in order.expressions) if order else ()
    return any(key.is_number or isinstance(key, exp.Var) for key in keys)


def _uses_unnamed(tree: exp.Expr, names: set[str]) -> bool:
    """Whether a column of an inner query can count without being mentioned as a column."""
    tables = {alias.name.lower() for alias in tree.find_all(exp.TableAlias)}
    # A column goes before a table of the same name.
    tables -= {item.alias.lower() for item in tree.find_all(exp.Alias)}
    return any(_takes_whole_rows(node, names, tables) for node in tree.walk())


def _takes_whole_rows(node: exp.Expr, names: set[str], tables: set[str]) -> bool:
    if isinstance(node, exp.Column):
        # The name of a table is its whole row.
        name = node.name.lower()
        return not node.table and name in tables and name in _sources(node.parent_select)
    if isinstance(node, exp.Join):
        keys = {key.name.lower() for key in node.args.get("using") or ()}
        return node.method == "NATURAL" or bool(keys & names)
    if isinstance(node, exp.TableAlias):
        return bool(node.columns) and _renames_query(node)
    if isinstance(node, exp.Star):
        return _computes_on_star(node)
    if isinstance(node, exp.Select):
        return node.is_star and _is_sorted_by_position(node)
    if isinstance(node, exp.Except | exp.Intersect):
        return _has_star(node)
    return isinstance(node, exp.Pivot | exp.Columns | exp.PositionalColumn)


def _sources(select: exp.Select | None) -> set[str]:
    """The names of the relations that a select, and those around it, read."""
    if select is None:
        return set()
    clauses = filter(None, (select.args.get("from_"), *(select.args.get("joins") or ())))
    return {each.this.alias_or_name.lower() for each in clauses} | _sources(select.parent_select)


def _computes_on_star(star: exp.Star) -> bool:
    item = star.parent if isinstance(star.parent, exp.Column) else star
    return bool(star.args.get("rename")) or not isinstance(item.parent, exp.Select | exp.Count)


def _renames_query(alias: exp.TableAlias) -> bool:
    return isinstance(alias.parent, exp.CTE | exp.Subquery) or (
        isinstance(alias.parent, exp.Table) and isinstance(alias.parent.this, exp.Identifier)
    )

"""Reads from an incremental model's SQL how a second run relates to the first.

The incremental branch is understood when it is one query with filters added, and those filters
only remove rows of the result. At most one of them may read the model's own table, as a
watermark: a comparison with the largest value of one of its columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from ods_engine.sql.names import TableName, table_name
from ods_engine.sql.parsing import UnreadableSqlError, parse
from ods_engine.sql.reads import cte_of

#: The worker renders every microbatch model for the batch of this day.
BATCH_START = "2000-01-01 00:00:00"
_SAME_VALUE = (exp.Paren, exp.Subquery, exp.Alias)
#: With constants for their other arguments, these never fall when `this` rises.
_RISING = (
    *(exp.Add, exp.Sub, exp.Cast, exp.Date, exp.DateAdd, exp.DateSub, exp.DateTrunc),
    *(exp.DatetimeAdd, exp.DatetimeSub, exp.TimeAdd, exp.TimestampAdd, exp.TimestampSub),
    *(exp.TimestampTrunc, exp.TsOrDsAdd, exp.TsOrDsToDate),
)
_PICKS_ROWS = ("limit", "offset", "qualify", "sample", "pivots", "connect", "match")


@dataclass(frozen=True)
class Watermark:
    #: The column of the model's own table, as the SQL spells it.
    column: exp.Identifier
    #: The value that is compared with the watermark is what the query puts in that column.
    passes_through: bool
    #: Only values above the largest are taken: there is no lookback, and no `>=`.
    is_strict: bool


@dataclass(frozen=True)
class Increment:
    watermark: Watermark | None
    #: It has other filters that the full build lacks.
    is_narrowed: bool = False


def read_increment(
    sql: str, full_sql: str | None, own: TableName, dialect: str
) -> Increment | None:
    """None when it isn't understood. Give `full_sql` if the table was last made from that."""
    try:
        (tree,), (full,) = parse(sql, dialect), parse(full_sql or "select 1", dialect)
    except (UnreadableSqlError, ValueError):
        return None
    own_reads = [t for t in tree.find_all(exp.Table) if _is_own(table_name(t, dialect), own)]
    # BigQuery's materialization sets this variable from the model's own table.
    if len(own_reads) > 1 or "_dbt_max_partition" in sql.lower():
        return None
    shared = {condition for _, condition in _filters(full)}
    watermark = None
    added: list[exp.Expr] = []
    for select, condition in list(_filters(tree)):
        if own_reads and any(table is own_reads[0] for table in condition.find_all(exp.Table)):
            if (found := _watermark(select, condition, own_reads[0])) is None:
                continue
            watermark = found
        elif full_sql is None or condition in shared or _is_within(select, added):
            continue
        elif not _only_removes_rows(select, condition):
            return None
        added.append(condition)
    if own_reads and watermark is None:
        return None
    if full_sql is not None and _without(tree, added) != _without(full, []):
        return None
    return Increment(watermark, is_narrowed=len(added) > bool(watermark))


def batch_column(sql: str, own: TableName, dialect: str) -> str | None:
    """For a microbatch model, the result column that dbt's filter on the batch's time bounds.

    `sql` is rendered for a batch that starts at `BATCH_START`.
    """
    try:
        (tree,) = parse(sql, dialect)
    except (UnreadableSqlError, ValueError):
        return None
    if any(_is_own(table_name(table, dialect), own) for table in tree.find_all(exp.Table)):
        return None
    for select, condition in _filters(tree):
        start = condition.expression.find(exp.Literal) if isinstance(condition, exp.GTE) else None
        is_dbts = start and start.name.startswith(BATCH_START) and select.is_star
        if is_dbts and _readers(select) and (name := _output_name(select, condition.this)):
            return name
    return None


def _is_own(name: TableName | None, own: TableName) -> bool:
    return name is not None and name == own[-len(name) :]


def _filters(tree: exp.Expr) -> Iterator[tuple[exp.Select, exp.Expr]]:
    """Each condition that is joined by `and` in a `where`, outer queries first."""
    for select in tree.find_all(exp.Select):
        pending = [where.this] if (where := select.args.get("where")) else []
        while pending:
            condition = pending.pop().unnest()
            if isinstance(condition, exp.And):
                pending += [condition.expression, condition.this]
            else:
                yield select, condition


def _is_within(node: exp.Expr, conditions: list[exp.Expr]) -> bool:
    return any(each is node for condition in conditions for each in condition.walk())


def _without(tree: exp.Expr, conditions: list[exp.Expr]) -> tuple[exp.Expr, list[list[exp.Expr]]]:
    """The query without any `where`, and the other conditions of each. It changes the tree."""
    for condition in conditions:
        condition.replace(exp.true())
    kept: dict[int, list[exp.Expr]] = {id(select): [] for select in tree.find_all(exp.Select)}
    for select, condition in _filters(tree):
        if condition != exp.true() and condition.sql() != "1 = 1":
            kept[id(select)].append(condition)
    for where in list(tree.find_all(exp.Where)):
        if isinstance(where.parent, exp.Select):
            where.pop()
    return tree, list(kept.values())


def _watermark(select: exp.Select, condition: exp.Expr, own: exp.Table) -> Watermark | None:
    if not isinstance(condition, exp.GT | exp.GTE | exp.LT | exp.LTE):
        return None
    value, bound = condition.this, condition.expression
    if isinstance(condition, exp.LT | exp.LTE):
        value, bound = bound, value
    inner = own.parent_select
    clauses = {key for key, clause in inner.args.items() if clause} if inner else set()
    if inner is None or clauses != {"expressions", "from_"} or value.find(exp.Select):
        return None
    columns, largest = list(bound.find_all(exp.Column)), bound.find(exp.Max)
    if largest is None or columns != [largest.this] or largest.parent_select is not inner:
        return None
    is_strict = isinstance(condition, exp.GT | exp.LT)
    node: exp.Expr = largest
    while node is not bound and (parent := node.parent) is not None:
        is_first = node.arg_key == "this"
        if isinstance(parent, _RISING) and is_first and len(list(parent.find_all(exp.Max))) == 1:
            is_strict = False
        elif not (
            parent is inner
            or isinstance(parent, _SAME_VALUE)
            or (isinstance(parent, exp.Coalesce) and is_first)
        ):
            return None
        node = parent
    if len(list(bound.find_all(exp.Table))) > 1 or not _only_removes_rows(select, condition):
        return None
    column = columns[0].this
    return Watermark(column, _output_name(select, value.unnest()) == _fold(column), is_strict)


def _readers(select: exp.Select) -> list[tuple[exp.Select, str]] | None:
    """The selects between this one and the result, each with its name for the one before."""
    chain = []
    root = select.root()
    while select is not root.unnest():
        source = select.parent
        if isinstance(source, exp.CTE):
            tables = [t for t in root.find_all(exp.Table) if not t.db and cte_of(t) is source]
            source = tables[0] if len(tables) == 1 and not source.alias_column_names else None
        clause = source and source.parent
        reader = clause and clause.parent
        if source is None or source.alias_column_names or source.args.get("pivots"):
            return None
        if not isinstance(clause, exp.From | exp.Join) or not isinstance(reader, exp.Select):
            return None
        joins = reader.args.get("joins") or ()
        # On the optional side of a join, a missing row becomes a row of nulls.
        is_optional = isinstance(clause, exp.Join) and (clause.side or clause.kind == "ANTI")
        if is_optional or any(j.side in ("RIGHT", "FULL") or j.method for j in joins):
            return None
        chain.append((reader, source.alias_or_name.lower()))
        select = reader
    return chain


def _only_removes_rows(select: exp.Select, condition: exp.Expr) -> bool:
    """Whether a stricter condition gives some of the same result rows, and no others."""
    readers = _readers(select)
    if readers is None or select.root().args.get("limit"):
        return False
    for each in (select, *(reader for reader, _ in readers)):
        distinct = each.args.get("distinct")
        if any(map(each.args.get, _PICKS_ROWS)) or (distinct and distinct.args.get("on")):
            return False
        own = [n for n in each.find_all(exp.Window, exp.AggFunc) if n.parent_select is each]
        if any(isinstance(node, exp.Window) for node in own):
            return False
        if (own or each.args.get("group")) and not (each is select and _on_keys(each, condition)):
            return False
    return True


def _on_keys(select: exp.Select, condition: exp.Expr) -> bool:
    """Whether the condition keeps or drops whole groups."""
    group = select.args.get("group")
    if group is None or group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return False
    items = [item.unalias() for item in select.selects]
    keys = [item for item in items if not item.find(exp.AggFunc)] if group.args.get("all") else []
    for key in group.expressions:
        keys += items[int(key.name) - 1 :][:1] if key.is_int else [key]
    parts = condition.walk(prune=lambda node: node in keys or isinstance(node, exp.Query))
    return all(node in keys for node in parts if isinstance(node, exp.Column))


def _output_name(select: exp.Select, value: exp.Expr) -> str | None:
    """The result column that holds `value` unchanged, if it is clear which one that is."""
    name = _selected_as(select, value)
    for reader, source in _readers(select) or ():
        name = name and _selected_as(reader, exp.column(name, source))
    return name


def _selected_as(select: exp.Select, value: exp.Expr) -> str | None:
    is_alone = not select.args.get("joins") and not select.args.get("laterals")
    for item in select.selects:
        selected = item.unalias().unnest()
        if selected == value or (
            isinstance(selected, exp.Column)
            and isinstance(value, exp.Column)
            and _fold(selected) == _fold(value)
            and (not selected.table or not value.table or selected.table == value.table)
        ):
            return _fold(item.args.get("alias") or item) if item.output_name else None
    if not isinstance(value, exp.Column) or _fold(value) in map(_fold_output, select.selects):
        return None
    for item in select.selects:
        star = item.this if isinstance(item, exp.Column) else item
        if isinstance(star, exp.Star) and not any(star.args.values()):
            table = item.text("table").lower()
            if is_alone or (table and table == value.table.lower()):
                return _fold(value)
    return None


def _fold(node: exp.Expr) -> str:
    return node.name.lower()


def _fold_output(item: exp.Expr) -> str:
    return item.output_name.lower()

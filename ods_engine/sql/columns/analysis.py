"""Column lineage of one query, in one pass over its tree.

sqlglot only parses. Its `qualify` rewrites the tree, gives up on a table whose columns are
unknown, and leaves whole-row references unexpanded, so names are resolved here.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from sqlglot import exp

from ods_engine.sql.columns.context import Context
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.columns.dropped_tokens import dropped_tokens
from ods_engine.sql.columns.model import (
    DIRECT_KINDS,
    UNNAMED,
    Certainty,
    Derivation,
    Kind,
    ListUse,
    OutputColumn,
    QueryAnalysis,
    TableId,
    TableLookup,
    TableUse,
)
from ods_engine.sql.columns.queries import evaluate_query
from ods_engine.sql.columns.scope import Scope
from ods_engine.sql.columns.syntax import names_and_literals
from ods_engine.sql.columns.values import (
    Blend,
    Field,
    UnsupportedSqlError,
    Value,
    digest_of,
    why_unfollowed,
)
from ods_engine.sql.columns.verbatim_text import VerbatimText
from ods_engine.sql.normal_form import normal_form
from ods_engine.sql.parsing import UnreadableSqlError, parse_shared

_STRONGER = {
    kind: DIRECT_KINDS[DIRECT_KINDS.index(kind) + 1 :] if kind.is_direct else () for kind in Kind
}


def analyse(
    sql: str,
    dialect: str,
    find_table: TableLookup,
    boundaries: Collection[str] = (),
    *,
    casts_copy: bool = False,
) -> QueryAnalysis:
    """Finds where each column of a query, and its set of rows, comes from.

    Never raises: a query that it can't follow is opaque, and `notes` says why.

    A CTE whose normalised name is in `boundaries` counts as a table of that name, as an inlined
    ephemeral model should. With `casts_copy`, a column that is cast to a timestamp or to text
    counts as copied, not as transformed.
    """
    analysis = _analyse(sql, dialect, find_table, boundaries, casts_copy)
    parts = [analysis.rows, *(column.derivation for column in analysis.columns)]
    if all(part.certainty is not Certainty.UNKNOWN for part in parts):
        return analysis
    # What isn't understood is the same logic only in the same query.
    text = digest_of([normal_form(sql, dialect)])

    def pinned(part: Derivation) -> Derivation:
        is_unknown = part.certainty is Certainty.UNKNOWN
        return replace(part, digest=digest_of([part.digest, text])) if is_unknown else part

    columns = (replace(column, derivation=pinned(column.derivation)) for column in analysis.columns)
    return replace(analysis, rows=pinned(analysis.rows), columns=tuple(columns))


def _analyse(
    sql: str, dialect: str, find_table: TableLookup, boundaries: Collection[str], casts_copy: bool
) -> QueryAnalysis:
    try:
        tokens, trees = parse_shared(sql, dialect)
    except UnreadableSqlError as error:
        return QueryAnalysis(notes=(str(error),))
    if len(trees) != 1 or not isinstance(trees[0], exp.Query | exp.Values | exp.Pivot):
        return QueryAnalysis(notes=("its SQL is not a single query",))
    rules = rules_for(dialect)
    leaves = names_and_literals(trees[0])
    dropped = dropped_tokens(leaves, tokens, rules)
    wording = VerbatimText(sql, tokens, leaves)
    context = Context(rules, find_table, boundaries, dropped, wording, evaluate_query, casts_copy)
    try:
        return _result(trees[0], context)
    except Exception as error:
        reason = why_unfollowed(error)
    from ods_engine.sql.reads import query_reads  # It brings pydantic, which a worker rarely needs.

    tables = {*context.tables, *(find_table(name).id for name in query_reads(sql, dialect).tables)}
    return QueryAnalysis(tables=_table_uses(tables, context), notes=(reason, *context.notes))


def _result(query: exp.Expr, context: Context) -> QueryAnalysis:
    relation = evaluate_query(query, Scope(context))
    if relation.rest is not None:
        raise UnsupportedSqlError("it selects `*` over columns that are unknown")
    if len({field.name for field in relation.fields}) < len(relation.fields):
        raise UnsupportedSqlError("two of its columns have the same name")
    context.use_list(relation.stars, ListUse.STAR)
    _refuse_lost_columns(context)
    rows = Blend().add(relation.rows).mark(*context.wording.unclaimed())
    if context.names_are_data and context.rules.case_blind:
        rows.mark(*_names_with_capitals(query))
    return QueryAnalysis(
        columns=tuple(_output(field, context) for field in relation.fields),
        rows=_derivation(rows.value()),
        tables=_table_uses(context.tables, context),
        notes=tuple(context.notes),
    )


def _output(field: Field, context: Context) -> OutputColumn:
    value = field.value
    if field.name.startswith(UNNAMED):
        context.note("one of its columns has no name")
        value = value._replace(certainty=max(value.certainty, Certainty.INFERRED))
    return OutputColumn(field.name, _derivation(value), tuple(sorted(field.origins)))


def _names_with_capitals(query: exp.Expr) -> list[str]:
    """Every mention of each, since the case of one of them is the one that shows."""
    names = [n.name for n in query.find_all(exp.Identifier) if not isinstance(n.parent, exp.Table)]
    capitalised = {name.lower() for name in names if name != name.lower()}
    return [name for name in names if name.lower() in capitalised]


def _refuse_lost_columns(context: Context) -> None:
    """Columns that the parser dropped from calls that can't be found again in its tree."""
    for call in sorted(context.dropped.keys() - context.claimed):
        for _, column, is_whole_argument in context.dropped[call]:
            if column and any(
                table.named(column) or (table.rest is not None and is_whole_argument)
                for table in context.tables.values()
            ):
                raise UnsupportedSqlError(f"it passes `{column}` where ODS can't follow it")


def _derivation(value: Value) -> Derivation:
    # Of the direct ways in which one column is used, the strongest says it all.
    present = value.inputs
    inputs = [
        item
        for item in present
        if len(present) == 1
        or not any((item.table, item.column, kind) in present for kind in _STRONGER[item.kind])
    ]
    digest = digest_of([value.digest])
    return Derivation(tuple(sorted(inputs)), digest, value.certainty, value.volatile)


def _table_uses(tables: Iterable[TableId], context: Context) -> tuple[TableUse, ...]:
    named = defaultdict(set)
    for table, column in context.named:
        named[table].add(column)
    return tuple(
        TableUse(
            table,
            named=tuple(sorted(named[table])),
            captures=tuple(sorted(context.looked_up[table] - named[table])),
            list_uses=tuple(sorted(context.list_uses[table])),
        )
        for table in sorted(tables)
    )

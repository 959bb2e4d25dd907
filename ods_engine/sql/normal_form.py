"""One spelling for all the ways of writing the same SQL.

sqlglot's tree and generator lose things: they drop arguments, and merge functions and types that
differ. So the form is the text's own tokens, respelled only where the tree proves that harmless.
"""

import re

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from ods_engine.sql.columns.functions import is_self_contained
from ods_engine.sql.parsing import UnreadableSqlError, parse_shared, tokenize
from ods_engine.sql.spelling.edits import MADE_UP, Draft
from ods_engine.sql.spelling.keywords import fold_case, write_out_as
from ods_engine.sql.spelling.layout import without_layout
from ods_engine.sql.spelling.local_names import number_local_names

_DIALECT_DEPENDENT = re.compile(r"[\\$#\[`]|//")
#: Other dialects lose only their layout.
_KNOWN_DIALECTS = (
    "athena",
    "bigquery",
    "databricks",
    "duckdb",
    "postgres",
    "redshift",
    "snowflake",
    "spark",
    "trino",
)
#: These name a column without an alias after its expression; the last ones even keep its layout.
_NAMES_BY_EXPRESSION = ("databricks", "duckdb", "spark")
_NAMES_BY_TEXT = ("mysql", "snowflake", "sqlite")
#: Calls that give back some of the SQL's own text.
_SEE_TEXT = ("alias", "current_query", "current_statement")
#: Words by which a query reaches a local name that the tree doesn't show.
_HIDE_NAMES = ("identifier", "recurring", "unnamed_subquery", "unnamed_subquery2", "|>")


def normal_form(sql: str, dialect: str) -> str:
    """Respells SQL, so that texts which differ only in style compare equal.

    Equal for two texts only when they mean the same. Text that can't be read stays as it is.

    Layout, comments, the case of keywords and functions, an optional `as`, table aliases, CTE names
    and a last semicolon make no difference, except where there is any doubt.
    """
    if not dialect and _DIALECT_DEPENDENT.search(sql):
        return sql
    try:
        tokens, trees = parse_shared(sql, dialect)
    except UnreadableSqlError:
        try:
            return without_layout(sql, tokenize(sql, dialect), {})
        except UnreadableSqlError:
            return sql
    draft = Draft(sql, dialect, tokens, trees)
    if dialect in _NAMES_BY_TEXT and _has_unnamed_column(draft):
        return sql.strip()
    if dialect in _KNOWN_DIALECTS and not _spelling_can_show(draft):
        is_query = len(trees) == 1 and isinstance(trees[0], exp.Query)
        fold_case(draft, is_query)
        if is_query and not draft.has(exp.Insert, exp.Update, exp.Delete, exp.Merge):
            if not _may_hide_names(draft):
                number_local_names(draft, trees[0])
            write_out_as(draft)
    return without_layout(sql, tokens, draft.respelled)


def _spelling_can_show(draft: Draft) -> bool:
    if draft.has(exp.Command, exp.Hint) or "/*+" in draft.sql or "@" in draft.mentions:
        return True
    if any(_is_called(draft, name) for name in _SEE_TEXT):
        return True
    return draft.dialect in _NAMES_BY_EXPRESSION and (
        draft.has(exp.Columns) or _has_unnamed_column(draft)
    )


def _is_called(draft: Draft, name: str) -> bool:
    return any(draft.kind(index + 1) is TokenType.L_PAREN for index in draft.mentions.get(name, ()))


def _has_unnamed_column(draft: Draft) -> bool:
    named = (exp.Alias, exp.Aliases, exp.Column, exp.Star, exp.Literal, exp.Null)
    return any(
        not pivot.unpivot
        and len(pivot.expressions) > 1
        and not all(isinstance(item, exp.Alias) for item in pivot.expressions)
        for pivot in draft.nodes(exp.Pivot)
    ) or any(
        not all(isinstance(item, named) for item in select.expressions) and _gives_names(select)
        for select in draft.nodes(exp.Select)
    )


def _gives_names(select: exp.Expr) -> bool:
    """False for a subquery that is a value, and for the later branches of a union."""
    node = select
    while isinstance(parent := node.parent, exp.SetOperation | exp.Subquery):
        is_later = isinstance(parent, exp.SetOperation) and node.arg_key == "expression"
        if is_later and not parent.args.get("by_name"):
            return False
        node = parent
    is_value = (exp.Condition, exp.Alias, exp.Select, exp.Where, exp.Having, exp.Ordered)
    return isinstance(parent, exp.Unnest) or not isinstance(parent, is_value)


def _may_hide_names(draft: Draft) -> bool:
    if any(word.startswith(MADE_UP) or word in _HIDE_NAMES for word in draft.mentions):
        return True
    if draft.has(exp.Pivot, exp.MatchRecognize, exp.Connect, exp.Columns, exp.Lock):
        return True
    if any(select.args.get("kind") == "VALUE" for select in draft.nodes(exp.Select)):
        return True
    # A key is matched with its copy in the select list by its text, aliases included.
    if any(group.find(exp.Select) for group in draft.nodes(exp.Group)):
        return True
    # `table t` and a table function can both read a CTE.
    if any(
        draft.kind(index) is TokenType.TABLE and draft.kind(index + 1) is not TokenType.L_PAREN
        for index in draft.mentions.get("table", ())
    ):
        return True
    items = (*draft.nodes(exp.Table), *draft.nodes(exp.Lateral), *draft.nodes(exp.TableFromRows))
    return not all(
        draft.index(item.this) is not None
        or (isinstance(item.this, exp.Identifier) and bool(item.args.get("db")))
        or isinstance(item.this, exp.Query | exp.Unnest | exp.Values)
        or (item.this is not None and is_self_contained(item.this, draft.dialect))
        for item in items
    )

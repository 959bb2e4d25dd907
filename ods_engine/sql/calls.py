"""The names in a query that may stand for something that a user defined in the warehouse.

A name with a space in it stands for what SQL uses without calling it, such as an operator.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from ods_engine.digests import digest

#: Every query on DuckDB and Postgres has this name, for what can apply to any of them.
OVERRIDES = "overrides of built-in behavior"
TEXT_SEARCH = "text search"
#: The operators that Postgres looks up for a keyword.
KEYWORD_OPERATORS = {
    **dict.fromkeys(["case", "distinct", "natural", "nullif", "using"], ("=",)),
    "in": ("=", "<>"),
    "between": ("<", "<=", ">", ">="),
    "like": ("~~", "!~~"),
    "ilike": ("~~*", "!~~*"),
    "similar to": ("~", "!~"),
}
_SYMBOLS = re.compile(r"[-+*/<>=~!@#%^&|`?]+")
_TEXT_SEARCH_NAMES = re.compile(
    r"\w*to_ts(vector|query)|ts_(headline|lexize|debug|parse|token_type)|get_current_ts_config"
    r"|reg(config|dictionary)|unaccent|operator @@"
)
_LITERALS = {kind for kind in TokenType if kind.name.endswith("STRING")}


def called_names(tree: exp.Expr, tokens: list[Token], dialect: str) -> set[str]:
    """The lower-case names of the functions that it calls and the types that it casts to."""
    names = {
        name.text.lower()
        for name, following in pairwise(tokens)
        if following.token_type is TokenType.L_PAREN and name.token_type not in _LITERALS
        if name.token_type is TokenType.IDENTIFIER or name.text.replace("$", "").isidentifier()
    }
    for node in tree.find_all(exp.DataType):
        if node.this is exp.DataType.Type.USERDEFINED:
            kind = node.args.get("kind")
            spelled = kind.name if isinstance(kind, exp.Expr) else str(kind)
            names.add(spelled.rpartition(".")[2].lower())
    if dialect in ("duckdb", "postgres"):
        words = {token.text.lower() for token in tokens if token.token_type not in _LITERALS}
        # A user's type can have a name that sqlglot takes for a built-in one, such as `datetime`.
        names |= {OVERRIDES, *(words & _type_keywords(dialect))}
        if dialect == "postgres":
            names.update(_postgres_names(tree, tokens, words))
            if any(map(uses_text_search, names)):
                names.add(TEXT_SEARCH)
    return names


def operator_name(symbol: str) -> str:
    return f"operator {symbol}"


def field_name(name: str) -> str:
    """Stands for `row.name`, which can call a function."""
    return f"field {_short_hash(name)}"


def column_types_name(table: str) -> str:
    """Stands for the types of a table's columns, which bring their casts and operators along."""
    return f"column types of {_short_hash(table)}"


def uses_text_search(name: str) -> bool:
    return bool(_TEXT_SEARCH_NAMES.fullmatch(name))


def _short_hash(name: str) -> str:
    """A var can name a column or a CTE, so neither is stored. A collision only adds an input."""
    return digest(name.lower())[:6]


@cache
def _type_keywords(dialect: str) -> frozenset[str]:
    rules = Dialect.get_or_raise(dialect)
    keywords, types = rules.tokenizer_class.KEYWORDS, rules.parser_class.TYPE_TOKENS
    return frozenset(word.lower() for word, kind in keywords.items() if kind in types)


def _postgres_names(tree: exp.Expr, tokens: list[Token], words: set[str]) -> Iterator[str]:
    for node in tree.find_all(exp.Table, exp.Collate):
        if isinstance(node, exp.Table):
            yield column_types_name(node.name)
        else:
            yield node.expression.name.lower()
    for dot, name in pairwise(tokens):
        if dot.token_type is TokenType.DOT:
            yield field_name(name.text)
    for word in words & KEYWORD_OPERATORS.keys():
        yield from map(operator_name, KEYWORD_OPERATORS[word])
    yield from map(operator_name, _operators(tokens))


def _operators(tokens: list[Token]) -> Iterator[str]:
    """Each operator as Postgres reads it, which sqlglot may have split in several."""
    runs, end = [""], 0
    for token in tokens:
        is_quoted = token.token_type in _LITERALS or token.token_type is TokenType.IDENTIFIER
        if not is_quoted and _SYMBOLS.fullmatch(token.text):
            if token.start != end:
                runs.append("")
            runs[-1] += token.text
            end = token.end + 1
    for run in filter(None, runs):
        # In `a*-b` the sign is an operator of its own, but not in `a@-b`.
        first = run if set(run) & set("~!@#%^&|`?") else run.rstrip("+-")
        yield from filter(None, ["<>" if first == "!=" else first, *run[len(first) :]])


def schema_grants_name(schema: str) -> str:
    """The name under which a schema's grants and default privileges are listed."""
    return f"grants on schema {schema.lower()}"

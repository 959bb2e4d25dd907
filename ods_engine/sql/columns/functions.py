"""What functions do besides turning arguments into a value."""

import re
from functools import lru_cache

from sqlglot import exp

from ods_engine.sql.clock import own_use
from ods_engine.sql.columns.dialects import SESSION_WORDS
from ods_engine.sql.function_names import function_name, is_chance, reads_outside_state

#: In a select list, these give several rows for one.
GENERATORS = (exp.Explode, exp.Unnest, exp.ExplodingGenerateSeries, exp.Inline, exp.Stack)
_GENERATOR_NAMES = re.compile(
    r"unlist|generate_subscripts|regexp_split_to_table|string_to_table|regexp_matches|inline_outer"
    r"|jsonb?_(each|tree|array_elements|object_keys|path_query|(to|populate)_recordset)(_text)?"
    r"|json_tuple|variant_explode(_outer)?"
)
#: Table functions whose rows come from their arguments alone, never from another table.
_SELF_CONTAINED = re.compile(
    r"(exploding_)?generate_(series|date_array|timestamp_array)|generator|range|flatten|repeat"
    r"|sequence|(strtok_)?split_to_table|jsonb?_(to|populate)_record"
)
_FILE_READERS = re.compile(r"read_\w+|(parquet|delta|iceberg)_scan|glob")
#: Functions that take a name or a query as text.
_INDIRECT_READERS = re.compile(r"identifier|dblink|(query|table|cursor|schema|database)_to_xml\w*")


def is_generator(node: exp.Expr, dialect: str) -> bool:
    """Says whether a call can give several rows for one."""
    if isinstance(node, exp.Anonymous):
        name = function_name(node)
        is_predicate = name == "regexp_matches" and dialect == "duckdb"
        return not is_predicate and bool(_GENERATOR_NAMES.fullmatch(name))
    if isinstance(node, exp.JSONKeys):  # Postgres's json_object_keys.
        return dialect == "postgres"
    return isinstance(node, GENERATORS)


def reads_file(node: exp.Func) -> bool:
    """Says whether a table function reads a file."""
    return bool(_FILE_READERS.fullmatch(function_name(node)))


def is_self_contained(node: exp.Expr, dialect: str) -> bool:
    """Says whether a table function surely reads no table."""
    return is_generator(node, dialect) or (
        isinstance(node, exp.Func)
        and (reads_file(node) or bool(_SELF_CONTAINED.fullmatch(function_name(node))))
    )


def is_volatile(node: exp.Expr, dialect: str) -> bool:
    """Whether a call or a literal can give another value in another run."""
    if own_use(node, dialect):
        return True
    if not isinstance(node, exp.Func):
        return False
    return _has_volatile_name(function_name(node))


@lru_cache(maxsize=4096)
def _has_volatile_name(name: str) -> bool:
    return is_chance(name) or reads_outside_state(name) or name == "current_timezone"


@lru_cache(maxsize=4096)
def is_session_word(word: str) -> bool:
    """Whether a bare, unquoted name can be a function without parentheses."""
    return word in SESSION_WORDS or bool(own_use(exp.Column(this=exp.Identifier(this=word)), ""))


def reads_by_text(name: str) -> bool:
    """Says whether a function takes a name or a query as text, and so may read anything."""
    return bool(_INDIRECT_READERS.fullmatch(name))

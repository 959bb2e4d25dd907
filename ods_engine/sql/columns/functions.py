"""What functions do besides turning arguments into a value."""

import re

from sqlglot import exp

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
#: Functions that sqlglot has no class for, and that give one value for one row.
_SCALAR_NAMES = re.compile(
    r"age|btrim|cardinality|century|concat_ws|date_(part|sub|diff|add)|date(part|sub)|decade"
    r"|even|format|gcd|hash|hashtext|isfinite|isodow|isoyear|jaccard|justify_\w+|lcm|make_\w+"
    r"|millennium|num_(non)?nulls|octet_length|ord|prefix|printf|quote_\w+|strip_accents|suffix"
    r"|timezone|to_(?!table)\w+|try_\w+|weekday|yearweek|epoch(_\w+)?|row_to_json|row|now"
    r"|(list|array|map|struct)_(?!agg)\w+|regexp_(match|replace|split_to_array|escape)"
    r"|jsonb?_(build_\w+|array_length|typeof|valid|extract\w*|set|strip_nulls|array|contains)"
)
_VOLATILE = re.compile(
    r"rand(n|om|str)?|uuid\w*|gen_random_\w+|uniform|normal|zipf|seq[1248]|shuffle|ago|timeofday"
    r"|next_value_for|(next|curr|last)val|monotonically_increasing_id|now|today|curdate|getdate"
    r"|current_\w+|local(time|timestamp)|sys(date|timestamp|datetime)|utc_\w+|session_user"
    r"|(clock|statement|transaction)_timestamp|get_current_\w+|getenv|getvariable"
    r"|txid_current|pg_backend_pid|input_file_\w+|spark_partition_id|last_query_id"
)
#: Functions that take a name or a query as text.
_INDIRECT_READERS = re.compile(r"identifier|dblink|(query|table|cursor|schema|database)_to_xml\w*")
_CLOCK_WORDS = ("now", "today", "tomorrow", "yesterday")
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def call_name(node: exp.Func) -> str:
    return (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()


def is_generator(node: exp.Expr, dialect: str) -> bool:
    if isinstance(node, exp.Anonymous):
        name = call_name(node)
        is_predicate = name == "regexp_matches" and dialect == "duckdb"
        return not is_predicate and bool(_GENERATOR_NAMES.fullmatch(name))
    if isinstance(node, exp.JSONKeys):  # Postgres's json_object_keys.
        return dialect == "postgres"
    return isinstance(node, GENERATORS)


def reads_file(node: exp.Func) -> bool:
    return bool(_FILE_READERS.fullmatch(call_name(node)))


def is_self_contained(node: exp.Expr, dialect: str) -> bool:
    return is_generator(node, dialect) or (
        isinstance(node, exp.Func)
        and (reads_file(node) or bool(_SELF_CONTAINED.fullmatch(call_name(node))))
    )


def is_known_scalar(name: str) -> bool:
    return bool(_SCALAR_NAMES.fullmatch(name)) or is_volatile(name)


def is_volatile(name: str) -> bool:
    return bool(_VOLATILE.fullmatch(name))


def reads_by_text(name: str) -> bool:
    return bool(_INDIRECT_READERS.fullmatch(name))


def implies_clock(node: exp.Expr) -> bool:
    """`age(born)` and `date 'today'` read the clock without naming it."""
    if isinstance(node, exp.Anonymous):
        return call_name(node) == "age" and len(node.expressions) == 1
    if type(node) is not exp.Literal or node.name.strip().lower() not in _CLOCK_WORDS:
        return False
    parent = node.parent
    if isinstance(parent, exp.Cast):
        return parent.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    return isinstance(parent, (*_ORDERINGS, exp.Date, exp.Timestamp))

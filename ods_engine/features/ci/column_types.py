"""Whether one declared type holds every value of another, as a reader expects it."""

import math
import re
from typing import Literal, NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError

TypeChange = Literal["same", "widened", "narrowed", "retyped"]

_MAX_CHARS = 10_000
_SIZED = {
    **dict.fromkeys(("TEXT", "VARCHAR", "NVARCHAR"), "text"),
    **dict.fromkeys(("BINARY", "VARBINARY"), "binary"),
    **dict.fromkeys(("CHAR", "NCHAR", "BPCHAR"), "char"),
}
#: Bits, and whether it has a sign.
_INTEGERS = {
    f"{prefix}{name}": (bits - (not prefix), int(not prefix))
    for name, bits in {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64, "INT128": 128}.items()
    for prefix in ("", "U")
}
_BARE_DECIMAL = {"bigquery": (38, 9), "redshift": (18, 0), "spark": (10, 0), "databricks": (10, 0)}
_BARE_TEXT: dict[str, float] = {"snowflake": 16_777_216, "redshift": 256}
_TIMES = ("TIME", "TIMETZ", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPNTZ", "TIMESTAMPLTZ")
_KINDS = {
    **{name: name for name in ("text", "integer", "decimal", "float", "boolean", "date")},
    **dict.fromkeys(_TIMES, "time"),
    "char": "text",
}


class _Type(NamedTuple):
    family: str
    #: Each grows with what the type can hold.
    room: tuple[float, ...] = ()


def type_change(before: str, after: str, dialect: str) -> TypeChange:
    if _plain(before) == _plain(after):
        return "same"
    try:
        if max(len(before), len(after)) > _MAX_CHARS:
            return "retyped"
        old, new = (_parsed(text, dialect) for text in (before, after))
        return _change(old, new, dialect)
    except (SqlglotError, RecursionError, ValueError):
        return "retyped"


def are_of_two_kinds(one: str, other: str, dialect: str) -> bool:
    """Only where no warehouse would take one for the other."""
    try:
        families = (_measured(_parsed(text, dialect), dialect).family for text in (one, other))
        kinds = {_KINDS.get(family) for family in families}
    except (SqlglotError, RecursionError, ValueError):
        return False
    return len(kinds) == 2 and None not in kinds


def _plain(text: str) -> str:
    return re.sub(r"\s*([(),<>])\s*", r"\1", " ".join(text.lower().split()))


def _parsed(text: str, dialect: str) -> exp.DataType:
    # sqlglot drops the length of DuckDB's text, as DuckDB does. A contract still promises it.
    is_text = dialect == "duckdb" and re.fullmatch(r"(varchar|text)\(\d+\)", _plain(text))
    return exp.DataType.build(text, dialect=None if is_text else dialect or None, udt=True)


def _change(old: exp.DataType, new: exp.DataType, dialect: str) -> TypeChange:
    if old.this == new.this and old.is_type("array", "map", "struct"):
        were, are = _members(old), _members(new)
        if not were or were.keys() - are.keys():
            return "retyped" if were or are else "same"
        found = {_change(were[name], are[name], dialect) for name in were}
        found |= {"widened"} if len(are) > len(were) else set()
        worst_first: tuple[TypeChange, ...] = ("retyped", "narrowed", "widened", "same")
        return next(each for each in worst_first if each in found)
    was, now = _measured(old, dialect), _measured(new, dialect)
    if was.family != now.family:
        return "retyped"
    if was.room == now.room:
        return "same"
    is_wider = all(ours >= theirs for ours, theirs in zip(now.room, was.room, strict=True))
    return "widened" if is_wider else "narrowed"


def _members(nested: exp.DataType) -> dict[str, exp.DataType]:
    return {
        each.name.lower() if isinstance(each, exp.ColumnDef) else str(place): (
            each.args["kind"] if isinstance(each, exp.ColumnDef) else each
        )
        for place, each in enumerate(nested.expressions)
    }


def _measured(type_: exp.DataType, dialect: str) -> _Type:
    # Postgres's `oid` and its like are plain words to sqlglot.
    name = type_.this if isinstance(type_.this, str) else type_.this.name
    sizes = [float(p.name) if p.name.isdecimal() else math.inf for p in type_.expressions]
    if dialect == "snowflake":
        name = {"DATETIME": "TIMESTAMPNTZ", "TIMESTAMP": "TIMESTAMPNTZ"}.get(name, name)
        if name in _INTEGERS:
            name, sizes = "DECIMAL", [38, 0]
    if name in _SIZED:
        bare = 1 if name in ("CHAR", "NCHAR") else _BARE_TEXT.get(dialect, math.inf)
        # Snowflake doesn't pad a char.
        is_text = dialect == "snowflake" and _SIZED[name] == "char"
        return _Type("text" if is_text else _SIZED[name], (sizes[0] if sizes else bare,))
    if name in _INTEGERS:
        return _Type("integer", _INTEGERS["BIGINT" if dialect == "bigquery" else name])
    if name in ("DECIMAL", "BIGDECIMAL"):
        bare_sizes = (76, 38) if name == "BIGDECIMAL" else _BARE_DECIMAL.get(dialect)
        sizes = sizes or list(bare_sizes or ())
        if not sizes:
            return _Type("decimal", (math.inf, math.inf))
        digits, scale = [*sizes, 0][:2]
        return _Type("decimal", (digits - scale, scale))
    if name in ("FLOAT", "DOUBLE"):
        is_single = sizes[0] <= 24 if sizes else name == "FLOAT"
        return _Type("float", (1 if is_single and dialect not in ("snowflake", "bigquery") else 2,))
    if name in _TIMES:
        return _Type(name, (sizes[0] if sizes else 9 if dialect == "snowflake" else 6,))
    return _Type(_plain(type_.sql()))

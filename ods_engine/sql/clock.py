"""How a statement's result depends on when it runs."""

from enum import IntEnum
from typing import NamedTuple

from sqlglot import exp

from ods_engine.sql.function_names import (
    DATE_FUNCTIONS,
    START_TIME_CALL,
    function_name,
    reads_time,
)
from ods_engine.sql.stamps import stamp_columns

#: The time zones that the time is taken through on its way to a date: from an instant to a wall
#: clock, back to an instant, and so on. An empty name is the session's zone.
ZonePath = tuple[str, ...]
SESSION_ZONE: ZonePath = ("",)


class Clock(IntEnum):
    NONE = 0
    #: It reads the date, and nothing finer.
    DATE = 1
    #: It writes the time into a column, and does nothing else with it.
    STAMP = 2
    #: The time can decide which rows there are, or values are computed from it.
    ROWS = 3


class ClockUse(NamedTuple):
    clock: Clock = Clock.NONE
    stamps: tuple[str, ...] = ()
    zones: tuple[ZonePath, ...] = ()
    start_offset: int | None = None
    literal_clock: Clock = Clock.NONE


_DATE_LITERALS = {"today", "tomorrow", "yesterday"}
_TYPES_TEXT_BY_USE = ("postgres", "redshift", "sqlite", "")
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_WALL_CLOCKS = ("timestamp", "timestampntz")
_INSTANTS = ("timestamptz", "timestampltz")
_DAY_OR_LONGER = {"DAY", "WEEK", "MONTH", "QUARTER", "YEAR"}


def clock_use(tree: exp.Expr, dialect: str) -> ClockUse:
    """The fields of `Reads` that are about the clock."""
    uses = [(node, use) for node in tree.walk() if (use := own_use(node, dialect))]
    paths = [(node, _path_to_date(node, dialect)) for node, use in uses if use is Clock.STAMP]
    instants = [node for node, path in paths if path is None]
    stamps = stamp_columns(tree, instants) if instants else ()
    literals = (use for node, use in uses if isinstance(node, exp.Literal))
    literal_clock = max(literals, default=Clock.NONE)
    if stamps is None:
        return ClockUse(Clock.ROWS, literal_clock=literal_clock)
    # These are text by the time that the warehouse sees them.
    starts = [node for node in instants if node.name == START_TIME_CALL]
    reads_date = len(uses) > len(instants)
    return ClockUse(
        Clock.STAMP if len(instants) > len(starts) else Clock.DATE if reads_date else Clock.NONE,
        stamps,
        tuple(sorted({path for _, path in paths if path and path != SESSION_ZONE})),
        int(starts[0].expressions[0].sql()) if starts else None,
        literal_clock,
    )


def own_use(node: exp.Expr, dialect: str) -> Clock:
    """What this node alone reads. `age(born)` and `date 'today'` do so without saying it."""
    if isinstance(node, exp.Literal):
        if not node.is_string or not (dialect in _TYPES_TEXT_BY_USE or _is_used_as_time(node)):
            return Clock.NONE
        words = set(node.name.lower().split()) if len(node.name) < 30 else set()
        if words == {"now"}:
            return Clock.STAMP
        return Clock.DATE if words & _DATE_LITERALS else Clock.NONE
    if isinstance(node, exp.Column):
        bare = not node.table and isinstance(node.this, exp.Identifier) and not node.this.quoted
        name = node.name.lower()
        is_keyword = name.startswith(("current_", "localtime", "sys"))
        name = name if bare and is_keyword else ""
    elif isinstance(node, exp.Func):
        name = function_name(node)
        arguments = list(node.iter_expressions())
        if name == "age" and len(arguments) == 1:
            return Clock.DATE
        if name == "unix_timestamp" and not arguments:
            return Clock.STAMP
        if name == "current_date" and arguments:
            return Clock.STAMP
    else:
        return Clock.NONE
    if name in DATE_FUNCTIONS:
        return Clock.DATE
    return Clock.STAMP if reads_time(name) else Clock.NONE


def _is_used_as_time(text: exp.Literal) -> bool:
    if isinstance(text.parent, exp.Cast):
        return text.parent.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    return isinstance(text.parent, (*_ORDERINGS, exp.Date, exp.Timestamp))


def _path_to_date(node: exp.Expr, dialect: str) -> ZonePath | None:
    """None unless only a date survives of the time, as in `now()::date`."""
    if isinstance(node, exp.CurrentDate):
        return (node.this.name,) if node.this.is_string else None
    is_now = isinstance(node, exp.CurrentTimestamp | exp.Localtimestamp) or (
        isinstance(node, exp.Anonymous) and function_name(node) == "now" and not node.expressions
    )
    if not is_now or node.args.get("sysdate"):
        return None
    path = list(SESSION_ZONE if isinstance(node, exp.Localtimestamp) else ())
    while (parent := node.parent) is not None:
        is_wall_clock = len(path) % 2 == 1
        if (zone := _conversion(node, parent, is_wall_clock, dialect)) is not None:
            path.append(zone)
        elif _keeps_only_the_date(parent):
            zone = parent.args.get("zone")
            if zone and (is_wall_clock or not zone.is_string):
                return None
            return tuple(path) if is_wall_clock else (*path, zone.name if zone else "")
        elif not _keeps_time_of_day(node, parent):
            return None
        node = parent
    return None


def _conversion(child: exp.Expr, parent: exp.Expr, is_wall_clock: bool, dialect: str) -> str | None:
    """The zone in which the parent turns an instant into a wall clock, or the reverse."""
    zone = None
    if isinstance(parent, exp.Cast):
        others = _INSTANTS if is_wall_clock else _WALL_CLOCKS
        return "" if parent.to.is_type(*others) else None
    if isinstance(parent, exp.AtTimeZone) and dialect in ("duckdb", "postgres"):
        zone = parent.args["zone"]
    elif isinstance(parent, exp.ConvertTimezone) and dialect == "snowflake" and not is_wall_clock:
        zone = None if parent.args.get("source_tz") else parent.args["target_tz"]
    elif isinstance(parent, exp.Anonymous) and function_name(parent) == "timezone":
        zone = parent.expressions[0] if child.index == 1 else None
    return zone.name if zone is not None and zone.is_string and zone.name else None


def _keeps_only_the_date(node: exp.Expr) -> bool:
    if isinstance(node, exp.Cast):
        return node.to.is_type("date")
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc):
        return node.text("unit").upper() in _DAY_OR_LONGER
    if isinstance(node, exp.Extract):
        return node.name.upper() in _DAY_OR_LONGER
    if isinstance(node, exp.Anonymous) and function_name(node) in ("date_part", "datepart"):
        unit = node.expressions[0]
        return unit.is_string and unit.name.upper() in _DAY_OR_LONGER
    return isinstance(node, exp.Date | exp.Year | exp.Month | exp.Day) and not node.expressions


def _keeps_time_of_day(child: exp.Expr, parent: exp.Expr) -> bool:
    """Whether the parent's date depends on the child's date alone."""
    if isinstance(parent, exp.Cast):
        return parent.to.is_type(*_WALL_CLOCKS, *_INSTANTS)
    if isinstance(parent, exp.If | exp.Case):
        return child.arg_key != "this"
    if isinstance(parent, exp.Add | exp.Sub):
        return child.arg_key == "this" and _is_whole_days(parent.expression)
    return isinstance(parent, exp.Paren | exp.Coalesce | exp.Least | exp.Greatest)


def _is_whole_days(node: exp.Expr) -> bool:
    node = node.unnest()
    if isinstance(node, exp.Mul):
        return any(
            _is_whole_days(days) and _is_integer(times.unnest())
            for days, times in ((node.this, node.expression), (node.expression, node.this))
        )
    if not isinstance(node, exp.Interval) or not isinstance(node.this, exp.Literal):
        return False
    unit = node.text("unit").upper().removesuffix("S")
    return unit in _DAY_OR_LONGER and node.name.lstrip("-").isdecimal()


def _is_integer(node: exp.Expr) -> bool:
    return node.is_int or (
        isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.INTEGER_TYPES)
    )

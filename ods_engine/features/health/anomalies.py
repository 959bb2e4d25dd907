"""Checks of a node's newest measurement against its own history."""

from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from itertools import pairwise

from ods_engine.config.schema import HealthSection
from ods_engine.features.health.baseline import (
    HOUR,
    MIN_POINTS,
    Range,
    Series,
    Tolerance,
    evened,
    ordinary_range,
)
from ods_engine.features.health.checks import HealthContext, HealthOutcome, moment
from ods_engine.features.health.freshness import last_load, span
from ods_engine.features.health.selectors import matches
from ods_engine.features.health.volumes import judge_volume
from ods_engine.project.graph import Project
from ods_engine.project.node import Node

_BUILD_SECS = Tolerance(factor=2, amount=10, offset=0.1)
_GAP_SECS = Tolerance(factor=1.5, amount=900)
_NULL_RATE = Tolerance(factor=1.5, amount=0.02, offset=0.001)


def row_count(context: HealthContext, node: Node) -> HealthOutcome | None:
    """Checks that a table's row count, or what it gained, is ordinary."""
    if node.materialized == "view":
        return None
    points = context.points(node)
    counts = [(p.at, p.row_count) for p in points if p.row_count is not None]
    # A table can outgrow the scan budget, and its last count then says nothing of it.
    if counts and any(p.at > counts[-1][0] and (p.build_ms or p.loaded_at) for p in points):
        return HealthOutcome(
            "unknown", "its rows were not counted when it last moved", is_learning=True
        )
    volume = judge_volume(counts, context.min_days)
    if volume is None:
        return _learning(context, len(counts), "row counts")
    ordinary, verb = volume.ordinary, "gained" if volume.is_growth else "has"
    return HealthOutcome(
        "fail" if volume.is_anomaly else "pass",
        f"it {verb} {volume.value:,.0f} rows; about {ordinary.typical:,.0f} is usual",
        {
            "rows": counts[-1][1],
            "added": int(volume.value) if volume.is_growth else None,
            **_evidence(ordinary, counts[-1][0], "{:.0f}".format),
        },
    )


def build_time(context: HealthContext, node: Node) -> HealthOutcome | None:
    """Checks that a node's last build took no longer than usual."""
    if node.kind == "source":
        return None
    times = [(p.at, p.build_ms / 1000) for p in context.points(node) if p.build_ms is not None]
    ordinary = _range_of_newest(times, _BUILD_SECS, context)
    if ordinary is None:
        return _learning(context, len(times), "build times")
    at, secs = times[-1]
    return HealthOutcome(
        "fail" if secs > ordinary.high else "pass",
        f"it took {span(secs)} to build; about {span(round(ordinary.typical))} is usual",
        {"secs": secs, **_evidence(ordinary, at, "{:.1f}".format)},
    )


def load_gap(context: HealthContext, node: Node) -> HealthOutcome | None:
    """Checks that a source's next load isn't late, so that a source which stops is noticed."""
    if node.kind != "source":
        return None
    moves = [(p.at, p.loaded_at) for p in context.points(node) if p.loaded_at is not None]
    loads = sorted({loaded_at for _, loaded_at in evened(moves)})
    # A gap belongs to the time when it began: Friday's is the long one.
    gaps = [(start, end - start) for start, end in pairwise(loads)]
    load = last_load(node, context.watch.sources.get(context.key(node)), context.freshness)
    ordinary = load and _range_of_gap(gaps, load.latest.timestamp(), context.min_days)
    if load is None or ordinary is None:
        return _learning(context, len(gaps), "gaps between loads")
    evidence = {"loaded_at": load.latest, **_evidence(ordinary, load.seen_at.timestamp(), span)}
    usual = f"about {span(round(ordinary.typical))} is usual"
    if load.least_age_secs > ordinary.high:
        return HealthOutcome(
            "fail", f"at {moment(load.seen_at)} it {load.in_words}; {usual}", evidence
        )
    waited = (context.now - load.latest).total_seconds()
    if waited > ordinary.high:
        reason = f"a load is due, and nothing has looked since {moment(load.seen_at)}"
        return HealthOutcome("unknown", reason, evidence)
    return HealthOutcome("pass", f"it was loaded {span(waited)} ago; {usual}", evidence)


def watched_patterns(health: HealthSection, project: Project, node: Node) -> list[str]:
    """Returns the column patterns that `[health.null_rates]` sets for a node."""
    rules = (health.null_rates or {}).values()
    selecting = (rule for rule in rules if matches(rule.select, project, node))
    return [pattern for rule in selecting for pattern in rule.columns]


def named_columns(columns: Iterable[str], patterns: Collection[str]) -> list[str]:
    """Returns the columns that match any pattern, ignoring case."""
    return [
        name
        for name in columns
        if name in patterns or any(fnmatchcase(name.lower(), each.lower()) for each in patterns)
    ]


def null_rate(context: HealthContext, node: Node) -> HealthOutcome | None:
    """Checks that no watched column holds more nulls than usual."""
    patterns = watched_patterns(context.health, context.project, node)
    if not patterns:
        return None
    if mark := context.watch.uncounted.get(context.key(node)):
        return HealthOutcome("unknown", f"its nulls were not counted: {mark.note}", {"at": mark.at})
    counted = [(p.at, p.null_rates) for p in context.points(node) if p.null_rates]
    newest = counted[-1][1] if counted else {}
    rates = {name: newest[name] for name in named_columns(newest, patterns)}
    evidence = {f"null_rate.{name}": rate for name, rate in rates.items()}
    risen, lengths = [], []
    for name, rate in rates.items():
        series = [(at, then[name]) for at, then in counted if name in then]
        ordinary = _range_of_newest(series, _NULL_RATE, context)
        if ordinary is None:
            lengths.append(len(series))
        elif rate > ordinary.high:
            risen.append(f"{name} is {rate:.1%} null; about {ordinary.typical:.1%} is usual")
    if risen:
        return HealthOutcome("fail", "; ".join(risen), evidence)
    # A misspelt name must not pass; a wildcard may find nothing in some of the nodes.
    needed = [each for each in patterns if "*" not in each or not rates]
    if missing := [each for each in needed if not named_columns(rates, [each])]:
        return HealthOutcome("unknown", f"no run has counted the nulls of `{missing[0]}`", evidence)
    if lengths:
        return _learning(context, min(lengths), "null rates")._replace(evidence=evidence)
    return HealthOutcome("pass", "its watched columns hold no more nulls than usual", evidence)


def _range_of_newest(series: Series, tolerance: Tolerance, context: HealthContext) -> Range | None:
    if not series:
        return None
    return ordinary_range(evened(series)[:-1], series[-1][0], tolerance, context.min_days)


def _range_of_gap(gaps: Series, start: float, min_days: int) -> Range | None:
    """After the clocks go forward, the day's last load comes an hour earlier than it used to."""
    now, later = (ordinary_range(gaps, at, _GAP_SECS, min_days) for at in (start, start + HOUR))
    return later if now and later and later.high > now.high else now


def _learning(context: HealthContext, count: int, what: str) -> HealthOutcome:
    days = f" over {context.min_days} days" if context.min_days else ""
    reason = f"too little history: a baseline takes {MIN_POINTS} earlier {what}{days}"
    return HealthOutcome("unknown", reason, {"points": count}, is_learning=True)


def _evidence(ordinary: Range, at: float, show: Callable[[float], str]) -> dict[str, object]:
    return {
        "measured_at": datetime.fromtimestamp(at, UTC),
        "baseline": "weekly" if ordinary.is_weekly else "recent",
        "low": show(ordinary.low),
        "typical": show(ordinary.typical),
        "high": show(ordinary.high),
    }

"""Checks against the clock: a source's freshness, and a node's deadline."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from ods_engine.config.schema import Deadline, HealthSection
from ods_engine.features.health.checks import HealthContext, HealthOutcome, moment
from ods_engine.features.health.freshness import (
    NEVER,
    last_load,
    passed_threshold,
    span,
    thresholds,
)
from ods_engine.features.health.selectors import matches
from ods_engine.project.graph import Project
from ods_engine.project.node import Node

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_LOOK_AGAIN = "a build or `dbt source freshness` looks again"


def source_freshness(context: HealthContext, node: Node) -> HealthOutcome | None:
    """Checks a source's age against its `warn_after` and `error_after`."""
    limits = thresholds(node) if node.kind == "source" else {}
    if not limits:
        return None
    load = last_load(node, context.watch.sources.get(context.key(node)), context.freshness)
    evidence: dict[str, object] = {name: span(secs) for name, secs in limits.items()}
    if load is None:
        return HealthOutcome(
            "unknown", f"nothing shows when it was loaded; {_LOOK_AGAIN}", evidence
        )
    is_stamped = load.earliest == load.latest > NEVER
    evidence |= {"seen_at": load.seen_at, "loaded_at": load.latest if is_stamped else None}
    if passed := passed_threshold(node, load):
        reason = f"at {moment(load.seen_at)} it {load.in_words}; {passed} is {evidence[passed]}"
        return HealthOutcome("fail", reason, evidence, is_mild=passed == "warn_after")
    if load.earliest is None:
        return HealthOutcome("unknown", "nothing shows yet when it was loaded", evidence)
    age = (context.now - load.earliest).total_seconds()
    if age <= min(limits.values()):
        return HealthOutcome("pass", f"it was loaded within the last {span(age)}", evidence)
    reason = f"it may have gone stale; it was last seen at {moment(load.seen_at)}; {_LOOK_AGAIN}"
    return HealthOutcome("unknown", reason, evidence, is_mild=age <= limits.get("error_after", age))


def deadlines_of(health: HealthSection, project: Project, node: Node) -> dict[str, Deadline]:
    """Returns the deadlines that select a node, by name."""
    rules = (health.deadlines or {}).items() if node.is_buildable else ()
    return {name: rule for name, rule in rules if matches(rule.select, project, node)}


def deadline(context: HealthContext, node: Node) -> HealthOutcome | None:
    """Checks that a run left the node current in time for its last deadline."""
    rules = deadlines_of(context.health, context.project, node)
    if not rules:
        return None
    windows = {name: _last_window(rule, context.now) for name, rule in rules.items()}
    # To be current since the latest opening meets every deadline.
    name = max(windows, key=windows.__getitem__)
    opened, due = windows[name]
    record, mark = context.record(node), context.watch.current.get(context.key(node))
    build = record if record and record.status == "built" else None
    current_at = max((each.at for each in (mark, build) if each), default=None)
    evidence = {"deadline": name, "due_at": due, "current_at": current_at}
    if current_at is not None and current_at >= opened:
        return HealthOutcome("pass", f"a run left it current at {moment(current_at)}", evidence)
    run = context.last_run
    is_unmarked = mark is None and context.key(node) not in context.watch.skipped
    if current_at and is_unmarked and run and (run.finished_at or run.started_at) >= opened:
        return HealthOutcome(
            "unknown", "no run has selected it since it got its deadline", evidence
        )
    since = f"it was last current at {moment(current_at)}" if current_at else "it is not built"
    return HealthOutcome("fail", f"it was due at {moment(due)} ({name}), and {since}", evidence)


def _last_window(rule: Deadline, now: datetime) -> tuple[datetime, datetime]:
    """From when a run counts for the last deadline that has come, and that deadline."""
    zone = ZoneInfo(rule.timezone or "UTC")
    by, after = time.fromisoformat(rule.by), time.fromisoformat(rule.after or "00:00")
    day = now.astimezone(zone).date()
    while _DAYS[day.weekday()] not in (rule.days or _DAYS) or datetime.combine(day, by, zone) > now:
        day -= timedelta(days=1)
    opened = datetime.combine(day - timedelta(days=after >= by), after, zone)
    return opened.astimezone(UTC), datetime.combine(day, by, zone).astimezone(UTC)

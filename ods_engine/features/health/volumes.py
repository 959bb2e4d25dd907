"""Whether a relation's newest row count is ordinary. Pure."""

import math
from statistics import median
from typing import NamedTuple

from ods_engine.features.health.baseline import (
    MIN_POINTS,
    Range,
    Series,
    Tolerance,
    evened,
    is_frequent,
    ordinary_range,
)

_FACTOR = 1.4
_GROWING_SHARE = 0.9


class Volume(NamedTuple):
    """The newest row count or gain, with the range that is ordinary for it."""

    #: True when `value` is the rows added since the count before, not the count.
    is_growth: bool
    value: float
    ordinary: Range
    is_anomaly: bool


class _Step(NamedTuple):
    at: float
    added: float
    secs: float
    total_before: float


def judge_volume(counts: Series, min_days: int) -> Volume | None:
    """Compares the newest row count with the earlier ones. None when they are too few."""
    if not counts:
        return None
    is_hourly, counts = is_frequent(counts), evened(counts)
    steps = _steps(counts)
    # The newest hour may not be over, and has then had only some of its loads.
    if is_hourly and steps and steps[-1].at == counts[-1][0] and steps[-1].added > 0:
        steps.pop()
    gains = [step for step in steps[:-1] if step.added > 0]
    # Half a day's load hardly shows in the total of a table that only grows.
    if len(gains) >= max(MIN_POINTS, _GROWING_SHARE * len(steps[:-1])):
        return _judge_growth(gains, steps[-1], min_days)
    at, count = counts[-1]
    ordinary = ordinary_range(counts[:-1], at, Tolerance(_FACTOR, amount=2), min_days)
    return ordinary and Volume(False, count, ordinary, ordinary.side_of(count) != 0)


def _judge_growth(gains: list[_Step], last: _Step, min_days: int) -> Volume | None:
    if last.added < 0:
        # Deleting a few rows is no event, even where it has never happened.
        before = last.total_before
        ordinary = Range(before / _FACTOR, before, before * _FACTOR, is_weekly=False)
        count = before + last.added
        return Volume(False, count, ordinary, count < ordinary.low)
    # Small counts scatter by their square root.
    tolerance = Tolerance(_FACTOR, amount=3 * math.sqrt(median(step.added for step in gains)))
    amounts = ordinary_range([(s.at, s.added) for s in gains], last.at, tolerance, min_days)
    if amounts is None:
        return None
    # A run that comes late, or twice, changes the amount but not the pace.
    usual_secs = median(step.secs for step in gains)
    paced = [(step.at, step.added * usual_secs / step.secs) for step in (*gains, last)]
    paces = ordinary_range(paced[:-1], last.at, tolerance, min_days) or amounts
    is_anomaly = amounts.side_of(last.added) == paces.side_of(paced[-1][1]) != 0
    return Volume(True, last.added, amounts, is_anomaly)


def _steps(counts: Series) -> list[_Step]:
    """Each change of the count. A rebuild that left it as it was is none."""
    steps: list[_Step] = []
    since, before = counts[0]
    for at, count in counts[1:]:
        if count != before:
            added = count - before
            # Rows that come back after a loss are not new.
            if steps and 0 < -steps[-1].added < added:
                added += steps[-1].added
            steps.append(_Step(at, added, max(at - since, 1), before))
            since, before = at, count
    return steps

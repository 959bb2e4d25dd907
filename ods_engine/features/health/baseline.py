"""The range in which a series' next value is ordinary. Pure.

It works on logarithms, with medians throughout, so that a few bad days don't move it.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
MIN_POINTS = 8
_WEEKS_COMPARED = 8
_MIN_WEEKS = 3
#: How many recent points give the spread, and how many the present level.
_SPREAD_POINTS = 56
_LEVEL_POINTS = 7
_DEVIATIONS = 3.25
_MAD_TO_DEVIATION = 1.4826
#: The store keeps at least this many of the newest points as they came.
_FREQUENT_POINTS = 100
_FREQUENT_STEP = 0.75 * HOUR

#: (Unix time, value), oldest first.
Series = Sequence[tuple[float, float]]


class Tolerance(NamedTuple):
    """Differences that are ordinary however steady the series has been."""

    factor: float
    amount: float
    #: Added to every value, so that zero has a logarithm.
    offset: float = 1


class Range(NamedTuple):
    """The values that are ordinary at one point of a series."""

    low: float
    typical: float
    high: float
    is_weekly: bool

    def side_of(self, value: float) -> int:
        """Returns 1 for a value above the range, -1 below it and 0 inside."""
        return (value > self.high) - (value < self.low)


def is_frequent(series: Series) -> bool:
    """Tells whether a series has several points an hour.

    Such a series is judged by the hour, which is all that the store keeps of its past.
    """
    times = [time for time, _ in series[-_FREQUENT_POINTS:]]
    if len(times) < _FREQUENT_POINTS or times[-1] - times[0] > WEEK:
        return False
    return median(later - earlier for earlier, later in pairwise(times)) < _FREQUENT_STEP


def evened(series: Series) -> Series:
    """Keeps only the last point of each hour, if the series is frequent."""
    if not is_frequent(series):
        return series
    return list({time // HOUR: (time, value) for time, value in series}.values())


def ordinary_range(history: Series, at: float, tolerance: Tolerance, min_days: int) -> Range | None:
    """Predicts the range of a value at the time `at`. None when `history` is too short."""
    if len(history) < MIN_POINTS or at - history[0][0] < min_days * DAY:
        return None
    times = [time for time, _ in history]
    logs = [math.log(value + tolerance.offset) for _, value in history]
    least = math.log(tolerance.factor)
    weekly = _weekly(times, logs, at)
    if weekly is not None:
        centre, spread = weekly
        width = max(least, _DEVIATIONS * spread)
        low, high = centre - width, centre + width
    else:
        centre = median(logs[-_LEVEL_POINTS:])
        width = _DEVIATIONS * _spread(logs[-_SPREAD_POINTS:])
        # The rhythm isn't known yet, so whatever the last week held may be part of it.
        last_week = logs[min(bisect_left(times, at - WEEK - DAY), len(logs) - MIN_POINTS) :]
        low = min(centre - width, min(last_week) - least)
        high = max(centre + width, max(last_week) + least)
    # A wildly scattered series could overflow.
    low, typical, high = (math.exp(min(x, 700)) - tolerance.offset for x in (low, centre, high))
    return Range(
        max(0, min(low, typical - tolerance.amount)),
        max(0, typical),
        max(high, typical + tolerance.amount),
        weekly is not None,
    )


def _weekly(times: list[float], logs: list[float], at: float) -> tuple[float, float] | None:
    """The centre and spread that the same time of earlier weeks gives."""
    step = median(later - earlier for earlier, later in pairwise(times[-_SPREAD_POINTS:]))
    # Over an hour, for schedules that follow daylight saving time.
    reach = min(max(step / 2, 4500), DAY / 2)

    def earlier_weeks(time: float) -> list[float]:
        found = []
        for weeks in range(1, _WEEKS_COMPARED + 1):
            then = time - weeks * WEEK
            index = bisect_left(times, then)
            if index == len(times) or (index and then - times[index - 1] < times[index] - then):
                index -= 1
            if abs(times[index] - then) <= reach:
                found.append(logs[index])
        return found

    peers = earlier_weeks(at)
    if len(peers) < _MIN_WEEKS:
        return None
    misses = [
        value - median(theirs)
        for time, value in zip(times[-_SPREAD_POINTS:], logs[-_SPREAD_POINTS:], strict=True)
        if len(theirs := earlier_weeks(time)) >= _MIN_WEEKS - 1
    ]
    if len(misses) < _LEVEL_POINTS:
        return None
    # The latest misses carry a trend, or a level that has changed for good.
    return median(peers) + median(misses[-_LEVEL_POINTS:]), _spread(misses)


def _spread(values: Sequence[float]) -> float:
    middle = median(values)
    return _MAD_TO_DEVIATION * median(abs(value - middle) for value in values)

"""The time axes of the savings chart and of a run's timeline."""

from itertools import count

_UNITS = (("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1))
MAX_STEPS = 4
_MOST_TICKS = 8
_STEPS_SECS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


def time_axis(highest_ms: int) -> list[tuple[int, str]]:
    """Gives round (milliseconds, label) marks from 0 up to at least `highest_ms`."""
    name, unit = next((each for each in _UNITS if highest_ms >= 2 * each[1]), _UNITS[-1])
    steps = (first * 10**power for power in count() for first in (1, 2, 5))
    step = next(each for each in steps if each * unit * MAX_STEPS >= highest_ms)
    last = max(1, -(-highest_ms // (step * unit)))
    return [(n * step * unit, f"{n * step:,} {name}" if n else "0") for n in range(last + 1)]


def ticks(span_ms: int) -> list[tuple[int, str]]:
    """Gives the (milliseconds, label) marks within a run's length, at a round step."""
    least = span_ms / 1000 / _MOST_TICKS
    step = next((each for each in _STEPS_SECS if each >= least), -(-least // 3600) * 3600)
    size, unit = (3600, "h") if step >= 3600 else (60, "min") if step >= 60 else (1, "s")
    return [(at, f"{at / 1000 / size:g} {unit}") for at in range(0, span_ms, round(step * 1000))]

"""Parses and prints lengths of time."""

import re
from collections.abc import Mapping
from typing import Any

_UNITS = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*")
_UNIT_SPELLINGS = {
    spelling: seconds
    for unit, seconds in _UNITS.items()
    for spelling in (unit[0], unit[:3], unit[:3] + "s", unit, unit + "s")
} | {"hr": 3600, "hrs": 3600}


def parse_duration(value: Any) -> int:
    """Returns the seconds in `4h`, `1h 30m` or `{count, period}`, or -1 for anything else."""
    if isinstance(value, Mapping):
        value = f"{value.get('count')}{value.get('period')}"
    text = str(value).strip().lower()
    if text == "0":
        return 0
    parts = _DURATION_PART.findall(text)
    if not parts or _DURATION_PART.sub("", text) or any(u not in _UNIT_SPELLINGS for _, u in parts):
        return -1
    return round(sum(float(count) * _UNIT_SPELLINGS[unit] for count, unit in parts))


def format_duration(seconds: int) -> str:
    """Prints a configured length of time exactly, as `parse_duration` reads it: `1h30m`."""
    parts = []
    for unit in ("day", "hour", "minute", "second"):
        count, seconds = divmod(seconds, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit[0]}")
    return "".join(parts) or "0s"


def format_elapsed(ms: float, *, spaced: bool = False) -> str:
    """Prints a measured time in at most two units: `1m05s`, or `1 min 5 s` if `spaced`."""
    gap = " " * spaced
    if ms < 1000:
        return f"{ms:.0f}{gap}ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f}{gap}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    if minutes < 60:
        return f"{minutes} min {seconds} s" if spaced else f"{minutes}m{seconds:02}s"
    hours, minutes = divmod(round(ms / 60_000) if spaced else minutes, 60)
    return f"{hours} h {minutes} min" if spaced else f"{hours}h{minutes:02}m"

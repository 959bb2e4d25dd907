"""How figures, times and results are worded, the same way everywhere."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ods_cli.frame.blocks import Abbreviated, Styled
from ods_engine.toolkit import format_elapsed, listed

if TYPE_CHECKING:
    from ods_engine.results.base import Target
    from ods_engine.results.plan import Reason
    from ods_engine.results.run import CheckRun, ErrorSummary

SCOPE_HINT = "Each target has its own history: give the --target or --environment of the build."
NODE_RESULTS = {
    "success": Styled("built", "good"),
    "cloned": Styled("cloned", "good"),
    "error": Styled("failed", "bad"),
    "skipped": Styled("skipped", "warning"),
    "unknown": Styled("unknown", "warning"),
    "reused": Styled("reused", "muted"),
}
CHECK_RESULTS = {
    "pass": Styled("passed", "good"),
    "fail": Styled("failed", "bad"),
    "error": Styled("errored", "bad"),
    "warn": Styled("warned", "warning"),
    "skipped": Styled("skipped", "warning"),
    "reused": Styled("reused", "muted"),
}
_NAMES_SHOWN = 6
_RUN_ID = re.compile(r"(?:^|(?<=run ))([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def node_result(status: str) -> Styled:
    """A node's status as a coloured word."""
    return NODE_RESULTS[status]


def check_result(check: CheckRun) -> Styled:
    """A test's status as a coloured word, marked if it was reused."""
    result = CHECK_RESULTS[check.status]
    return Styled(f"{result.text} (reused)", result.tone) if check.reused else result


def tallied(counts: Mapping[str, int], results: Mapping[str, Styled]) -> list[Styled]:
    """Each count that isn't zero, with its status's word and colour."""
    return [
        Styled(f"{counts[status]} {word}", tone)
        for status, (word, tone) in results.items()
        if counts.get(status)
    ]


def outcome(name: str | None) -> Styled:
    """A run's outcome as coloured words. None is a run that hasn't finished."""
    if name is None:
        return Styled("unfinished", "warning")
    return Styled(spaced(name), "bad" if name in ("failed", "cancelled", "incomplete") else "good")


def spaced(code: str) -> str:
    """A code with spaces for its underscores."""
    return code.replace("_", " ")


def count(number: int, noun: str) -> str:
    """A number with its noun, which is plural unless the number is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(all_names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    return listed(all_names, _NAMES_SHOWN)


def node_name(unique_id: str) -> str:
    """`orders` for `model.shop.orders`, and `raw.orders` for `source.shop.raw.orders`."""
    return unique_id.split(".", 2)[-1]


def why(reasons: Sequence[Reason]) -> str | None:
    """The main reason. `ods state explain` gives them all."""
    return short_ids(reasons[0].message) if reasons else None


def short_ids(text: str) -> str:
    """Shortens each run id in the text to the start that `history --run` accepts."""
    return _RUN_ID.sub(r"\1", text)


def run_id(full: str) -> Abbreviated:
    """A run's id: whole in plain output, and short on a terminal."""
    return Abbreviated(full, short_ids(full))


def took(ms: int | None) -> str | None:
    """A duration in words, or None if it wasn't measured."""
    return None if ms is None else format_elapsed(ms)


def moment(at: datetime) -> str:
    """A time in UTC, to the second."""
    return (at.astimezone(UTC) if at.tzinfo else at).strftime("%Y-%m-%dT%H:%M:%SZ")


def error(summary: ErrorSummary) -> str:
    """An error's message, with its kind in front unless it already starts with it."""
    if summary.kind is None or summary.message.startswith(summary.kind):
        return summary.message
    return f"{summary.kind}: {summary.message}"


def path(location: str) -> str:
    """A path as seen from the current folder when it is inside it; anything else unchanged."""
    place = Path(location)
    return str(place.relative_to(Path.cwd())) if place.is_relative_to(Path.cwd()) else location


def target(where: Target) -> str:
    """A target's name, with its adapter and location."""
    return f"{where.name} ({where.kind}{f', {where.location}' if where.location else ''})"

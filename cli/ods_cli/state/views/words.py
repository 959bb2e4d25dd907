"""How figures, times and results are worded, the same way everywhere."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ods_cli.frame.blocks import Abbreviated, Styled
from ods_engine.toolkit import listed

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
    return NODE_RESULTS[status]


def check_result(check: CheckRun) -> Styled:
    result = CHECK_RESULTS[check.status]
    return Styled(f"{result.text} (reused)", result.tone) if check.reused else result


def tallied(counts: Mapping[str, int], results: Mapping[str, Styled]) -> list[Styled]:
    return [
        Styled(f"{counts[status]} {word}", tone)
        for status, (word, tone) in results.items()
        if counts.get(status)
    ]


def outcome(name: str | None) -> Styled:
    if name is None:
        return Styled("unfinished", "warning")
    return Styled(spaced(name), "bad" if name in ("failed", "cancelled", "incomplete") else "good")


def spaced(code: str) -> str:
    return code.replace("_", " ")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(all_names: Sequence[str]) -> str:
    return listed(all_names, _NAMES_SHOWN)


def node_name(unique_id: str) -> str:
    """`orders` for `model.shop.orders`, and `raw.orders` for `source.shop.raw.orders`."""
    return unique_id.split(".", 2)[-1]


def why(reasons: Sequence[Reason]) -> str | None:
    """The main reason. `ods state explain` gives them all."""
    return short_ids(reasons[0].message) if reasons else None


def short_ids(text: str) -> str:
    """`history --run` takes the start of a run's id."""
    return _RUN_ID.sub(r"\1", text)


def run_id(full: str) -> Abbreviated:
    return Abbreviated(full, short_ids(full))


def duration(ms: int) -> str:
    if ms < 1000:
        return f"{ms}ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def took(ms: int | None) -> str | None:
    return None if ms is None else duration(ms)


def moment(at: datetime) -> str:
    return (at.astimezone(UTC) if at.tzinfo else at).strftime("%Y-%m-%dT%H:%M:%SZ")


def error(summary: ErrorSummary) -> str:
    if summary.kind is None or summary.message.startswith(summary.kind):
        return summary.message
    return f"{summary.kind}: {summary.message}"


def path(location: str) -> str:
    """A path as seen from the current folder when it is inside it; anything else unchanged."""
    place = Path(location)
    return str(place.relative_to(Path.cwd())) if place.is_relative_to(Path.cwd()) else location


def target(where: Target) -> str:
    return f"{where.name} ({where.kind}{f', {where.location}' if where.location else ''})"

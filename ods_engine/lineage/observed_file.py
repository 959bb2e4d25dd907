"""Reads the column lineage that a warehouse recorded, from an export of its lineage table."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ods_engine.sql.names import TableName
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.table_reader import TableFile, cell, unity_table

MAX_EXPORT_BYTES = 256 << 20
_NEEDED = (
    "it needs source_column_name, target_column_name, and for each side either "
    "*_table_full_name or *_table_catalog, *_table_schema and *_table_name"
)


class ObservedEdge(NamedTuple):
    """One recorded use of a column. Tables are in lower case. Columns are as the file has them."""

    source: TableName
    column: str | None
    target: TableName
    output: str | None


@dataclass(frozen=True)
class Observed:
    """The contents of one export of observed lineage."""

    path: Path
    records: int
    #: Plain reads, and reads from a path.
    skipped: int
    edges: tuple[ObservedEdge, ...]
    #: Its first and last `event_time`, as the file has them.
    between: tuple[str, str] | None


def read_observed(path: Path) -> Observed:
    """Reads an export of `system.access.column_lineage`, dropping repeated edges."""
    with suppress(OSError):
        if path.stat().st_size > MAX_EXPORT_BYTES:
            hint = "export fewer days, or use `select distinct` without event_time"
            raise _unreadable(path, f"is larger than {MAX_EXPORT_BYTES >> 20} MiB", hint)
    edges: dict[ObservedEdge, None] = {}
    times: set[str] = set()
    records = skipped = 0
    for _, row in TableFile(path, _has_headings, _NEEDED, partial(_unreadable, path)).rows():
        records += 1
        times.add(cell(row.get("event_time")) or cell(row.get("event_date")))
        source, target = unity_table(row, "source"), unity_table(row, "target")
        if source and target:
            column, output = (cell(row.get(f"{side}_column_name")) for side in ("source", "target"))
            edges[ObservedEdge(source, column or None, target, output or None)] = None
        else:
            skipped += 1
    return Observed(path, records, skipped, tuple(edges), _span(times))


def _span(times: Iterable[str]) -> tuple[str, str] | None:
    """Only ISO 8601 counts: a spreadsheet's `01/02/2026` could be either day."""
    moments = []
    for text in times:
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            moments.append((moment if moment.tzinfo else moment.replace(tzinfo=UTC), text))
    return (min(moments)[1], max(moments)[1]) if moments else None


def _unreadable(path: Path, problem: str, hint: str) -> OdsError:
    return OdsError(ErrorCode.ARTIFACTS, f"the observed lineage in `{path}` {problem}", hint)


def _has_headings(headings: Iterable[str]) -> bool:
    names = set(headings)
    return all(
        f"{side}_column_name" in names
        and bool(names & {f"{side}_table_full_name", f"{side}_table_name"})
        for side in ("source", "target")
    )

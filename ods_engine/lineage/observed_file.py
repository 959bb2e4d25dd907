"""Reads an export of Unity Catalog's `system.access.column_lineage`."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ods_engine.errors import ErrorCode, OdsError
from ods_engine.sql.names import TableName
from ods_engine.text_files import decoded

MAX_EXPORT_BYTES = 256 << 20
_MAX_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"
_NAME_PARTS = ("catalog", "schema", "name")
_PART = re.compile(r'`((?:[^`]|``)*)`|"((?:[^"]|"")*)"|([^.]+)')
_NEEDED = (
    "it needs source_column_name, target_column_name, and for each side either "
    "*_table_full_name or *_table_catalog, *_table_schema and *_table_name"
)


class ObservedEdge(NamedTuple):
    """Tables are in lower case. Columns are as the file has them."""

    source: TableName
    column: str | None
    target: TableName
    output: str | None


@dataclass(frozen=True)
class Observed:
    path: Path
    records: int
    #: Plain reads, and reads from a path.
    skipped: int
    edges: tuple[ObservedEdge, ...]
    #: Its first and last `event_time`, as the file has them.
    between: tuple[str, str] | None


def read_observed(path: Path) -> Observed:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".txt", ".json", ".ndjson", ".jsonl"):
        raise _unreadable(path, "is of an unknown type", "save it as .csv, .json or .ndjson")
    text = _read_text(path)
    edges: dict[ObservedEdge, None] = {}
    times: set[str] = set()
    records = skipped = 0
    for row in _json_rows(text, path) if "json" in suffix else _csv_rows(text, path):
        records += 1
        times.add(row.get("event_time") or row.get("event_date", ""))
        source, target = _table(row, "source"), _table(row, "target")
        if source and target:
            column, output = (row.get(f"{side}_column_name") for side in ("source", "target"))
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


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_EXPORT_BYTES
            content = b"" if too_large else file.read(MAX_EXPORT_BYTES)
    except OSError as error:
        raise _unreadable(path, f"can't be read: {error.strerror}", "check the path") from error
    if too_large:
        hint = "export fewer days, or use `select distinct` without event_time"
        raise _unreadable(path, f"is larger than {MAX_EXPORT_BYTES >> 20} MiB", hint)
    if (text := decoded(content)) is None:
        raise _unreadable(path, "is not text", "save it as UTF-8")
    return text


def _heading(text: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", text.lower()))


def _cell(value: object) -> str:
    """Databricks writes a missing value as `null`."""
    text = "" if value is None else " ".join(str(value).replace("\0", "").split())
    return "" if text.lower() == "null" else text


def _has_headings(headings: Iterable[str]) -> bool:
    names = set(headings)
    return all(
        f"{side}_column_name" in names
        and bool(names & {f"{side}_table_full_name", f"{side}_table_name"})
        for side in ("source", "target")
    )


def _csv_rows(text: str, path: Path) -> Iterator[Mapping[str, str]]:
    for separator in _SEPARATORS:
        rows = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            candidates = (list(map(_heading, row)) for row in islice(rows, _MAX_TITLE_ROWS))
            headings = next(filter(_has_headings, candidates), None)
        except csv.Error:
            continue
        if headings is None:
            continue
        wanted = [name for name in headings if name.startswith(("source_", "target_"))]
        if len(set(wanted)) < len(wanted):
            raise _unreadable(path, "has two columns with one heading", "delete one of them")
        try:
            for row in rows:
                cells = list(map(_cell, row))
                if any(cells[len(headings) :]):
                    raise csv.Error("more cells than headings")
                # A line with one cell is a footer or a note.
                if sum(map(bool, cells)) > 1 and list(map(_heading, row)) != headings:
                    yield dict(zip(headings, cells, strict=False))
        except csv.Error as error:
            problem = f"is not valid CSV at line {rows.line_num}: {error}"
            raise _unreadable(path, problem, "export it again") from error
        return
    raise _unreadable(path, "has no row of headings for both tables and columns", _NEEDED)


def _json_rows(text: str, path: Path) -> list[Mapping[str, str]]:
    is_array = text.lstrip().startswith("[")
    documents = []
    for number, line in enumerate([text] if is_array else re.split(r"[\r\n]\n?", text)):
        try:
            documents += json.loads(line if is_array else f"[{line}]")
        except (ValueError, RecursionError) as error:
            place = number + getattr(error, "lineno", 1)
            hint = "it must be an array of objects, or one object on each line"
            raise _unreadable(path, f"is not valid JSON at line {place}", hint) from error
    if not all(isinstance(document, dict) for document in documents):
        raise _unreadable(path, "holds something other than objects", _NEEDED)
    rows: list[Mapping[str, str]] = [
        {_heading(key): _cell(value) for key, value in document.items() if not _is_nested(value)}
        for document in documents
    ]
    if (rows or not is_array) and not _has_headings(key for row in rows for key in row):
        raise _unreadable(path, "lacks some fields", _NEEDED)
    return rows


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


def _table(row: Mapping[str, str], side: str) -> TableName:
    if full_name := row.get(f"{side}_table_full_name"):
        return tuple("".join(groups).strip().lower() for groups in _PART.findall(full_name))
    if not row.get(f"{side}_table_name"):
        return ()
    parts = (row.get(f"{side}_table_{part}", "").strip("`").lower() for part in _NAME_PARTS)
    return tuple(filter(None, parts))

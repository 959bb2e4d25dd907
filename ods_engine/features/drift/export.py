"""Exports the recorded schemas as four datasets, in CSV, a workbook or JSON."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.dbt.invocation import usage_error
from ods_engine.features.drift.schema_diff import members
from ods_engine.features.drift.source_history import KnownSource, load_source_history, matching
from ods_engine.models.table_schemas import SchemaVersionRecord
from ods_engine.results.metadata import ExportFormat, MetadataExportReport
from ods_engine.utils.atomic_writes import write_user_file
from ods_engine.utils.paths import typed_path

Cell = str | int | None
Datasets = Mapping[str, Sequence[Sequence[Cell]]]
_TABLE = ("connection", "schema", "table")
HEADINGS = {
    "sources": (*_TABLE, "kind", "relation", "state", "version", "incorporated", "recorded_at"),
    "columns": (*_TABLE, "version", "position", "column", "type", "within"),
    "constraints": (*_TABLE, "version", "kind", "columns", "detail"),
    "changes": (
        *(*_TABLE, "version", "detected_at", "kind", "column", "before", "after"),
        "likely_renamed_to",
    ),
}
_SHEET_ROWS = 1_048_576
#: Where a spreadsheet would see a formula start. In much of Europe, a semicolon ends a cell.
_FORMULA_START = re.compile(r'\A(?=[\t\r])|(?:\A|(?<=[;\t\r\n]))(?=[ "]*[-=+@])')


@dataclass(frozen=True)
class ExportScope:
    """Which tables, versions and changes an export covers."""

    connection: str | None
    tables: Sequence[str]
    first: int | None
    last: int | None
    since: datetime | None

    @property
    def has_span(self) -> bool:
        """Whether it asks for a range of versions, not just the newest."""
        return self.first is not None or self.last is not None

    def __str__(self) -> str:
        last = "the newest" if self.last is None else self.last
        span = f"versions {self.first or 1} to {last} of each table"
        parts = [
            f"connection {self.connection}" if self.connection else "every connection",
            f"tables {', '.join(self.tables)}" if self.tables else None,
            span if self.has_span else "the newest version of each table",
            f"changes since {_time(self.since)}" if self.since else None,
        ]
        return "; ".join(filter(None, parts))


def parse_since(since: str | datetime | None) -> datetime | None:
    """Reads `--since` as a time in UTC."""
    try:
        moment = datetime.fromisoformat(since.strip()) if isinstance(since, str) else since
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        hint = "write YYYY-MM-DD or YYYY-MM-DD HH:MM:SS; it is UTC unless it has an offset"
        raise usage_error(f"--since can't read `{since}` as a date", hint) from None


def export(
    settings: Settings, format: ExportFormat, output_file: str | Path | None, scope: ExportScope
) -> MetadataExportReport:
    """Writes the export, from the store alone."""
    if min(1 if each is None else each for each in (scope.first, scope.last)) < 1:
        raise usage_error("versions are numbered from 1", "raise --from or --to")
    if scope.first and scope.last and scope.first > scope.last:
        raise usage_error(f"--from {scope.first} is after --to {scope.last}", "swap them")
    if "://" in str(output_file):
        raise usage_error("an export is a local file", "give --output-file a path")
    default = f"exports/metadata_{datetime.now(UTC):%Y%m%d%H%M%S}"
    default += "" if format == "csv" else f".{format}"
    path = typed_path(settings.working_dir, output_file or default)
    if settings.store.path and os.path.realpath(path) == os.path.realpath(settings.store.path):
        raise usage_error("--output-file names the state store", "name another file")
    recorded = load_source_history(settings, history=True)
    datasets: dict[str, list[Sequence[Cell]]] = {name: [] for name in HEADINGS}
    for known in matching(recorded.of_connection(scope.connection), scope.tables):
        table = (known.source.connection, known.source.schema_name, known.source.table)
        for name, cells in _rows(known, scope):
            datasets[name].append((*table, *cells))
    if format == "csv":
        files = {path / f"{name}.csv": _csv(name, rows) for name, rows in datasets.items()}
    else:
        files = {path: (_workbook if format == "xlsx" else _json)(datasets, scope)}
    for file, content in files.items():
        write_user_file(file, content, may_replace=True)
    empty = "no source is recorded yet, so the export has headings and no rows"
    return MetadataExportReport(
        format=format,
        files=[settings.show(file) for file in files],
        rows={name: len(rows) for name, rows in datasets.items()},
        scope=str(scope),
        warnings=[*recorded.warnings, *([] if recorded.sources else [empty])],
    )


def _rows(known: KnownSource, scope: ExportScope) -> Iterator[tuple[str, Sequence[Cell]]]:
    source, latest = known.source, known.source.latest
    state = "pending" if source.base else "current"
    state = "name only" if latest is None else state if latest.shape else "gone"
    state = "not inspected" if source.problem or known.space.problem else state
    numbers = (each.number if each else None for each in (latest, source.base or latest))
    yield "sources", (known.space.kind, source.relation, state, *numbers, _time(source.seen_at))
    versions = [
        v
        for v in known.versions
        if v.number >= (scope.first or 1) and (scope.last is None or v.number <= scope.last)
    ]
    for version in versions if scope.has_span else versions[-1:]:
        yield from _shape_rows(version)
    for version in versions:
        if scope.since is None or version.detected_at >= scope.since:
            stamp = (version.number, _time(version.detected_at))
            for c in version.changes:
                yield "changes", (*stamp, c.kind, c.column, c.before, c.after, c.likely_renamed_to)


def _shape_rows(version: SchemaVersionRecord) -> Iterator[tuple[str, Sequence[Cell]]]:
    if version.shape is None:
        return
    types = dict(version.shape.columns)
    for path, type_, position in members(version.shape).values():
        whole, within = (type_, path[0]) if len(path) > 1 else (types[path[0]], None)
        yield "columns", (version.number, position, ".".join(path), whole, within)
    for kind, columns, detail in version.shape.constraints:
        yield "constraints", (version.number, kind, ", ".join(columns), detail or None)


def _csv(name: str, rows: Sequence[Sequence[Cell]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [_FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell for cell in row]
        for row in (HEADINGS[name], *rows)
    )
    return text.getvalue().encode()


def _workbook(datasets: Datasets, scope: ExportScope) -> bytes:
    from xlsxwriter import Workbook

    if any(len(rows) >= _SHEET_ROWS for rows in datasets.values()):
        raise usage_error("the rows exceed Excel's limit", "use -f csv, or narrow the scope")
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"subject": str(scope)})
        bold = book.add_format({"bold": True})
        for name, rows in datasets.items():
            sheet = book.add_worksheet(name.title())
            sheet.write_row(0, 0, HEADINGS[name], bold)
            for line, row in enumerate(rows, start=1):
                for place, cell in enumerate(row):
                    # Unlike `write`, this never makes a formula or a link of text.
                    write = sheet.write_string if isinstance(cell, str) else sheet.write
                    write(line, place, cell)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(rows), len(HEADINGS[name]) - 1)
            sheet.autofit()
    return content.getvalue()


def _json(datasets: Datasets, scope: ExportScope) -> bytes:
    connections: dict[Cell, Any] = {}
    for name, rows in datasets.items():
        for connection, schema, table, *cells in rows:
            tables = connections.setdefault(connection, {}).setdefault(schema, {})
            fields = dict(zip(HEADINGS[name][len(_TABLE) :], cells, strict=True))
            if name == "sources":
                tables[table] = fields | {each: [] for each in HEADINGS if each != name}
            else:
                tables[table][name].append(fields)
    document = {"scope": str(scope), "connections": connections}
    return json.dumps(document, indent=2, ensure_ascii=False).encode() + b"\n"


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

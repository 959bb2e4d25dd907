"""Reads the schema of a data file, from its first bytes or its footer."""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from ods_engine.models.table_schemas import (
    MAX_FIELD_DEPTH,
    UNKNOWN_TYPE,
    FieldPath,
    TableConstraint,
    TableSchema,
)
from ods_engine.utils.text_files import SEPARATORS, BadJsonError, csv_reader, decoded, json_values

FORMATS = ("csv", "parquet", "json", "jsonl")
SAMPLE_BYTES = 1 << 20
MAX_MEMBERS = 10_000
_CSV_ROWS = 100
_TOO_DEEP = f"it is nested more than {MAX_FIELD_DEPTH} levels deep"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", dict: "object"}


class UnreadableFileError(Exception):
    """A file's schema can't be read. The message never quotes the file."""


def read_shape(file: IO[bytes], format: str) -> TableSchema:
    """Reads the schema of a file in one of `FORMATS`."""
    if format == "parquet":
        shape = _parquet_shape(file)
    else:
        content = file.read(SAMPLE_BYTES + 1)
        text, is_cut = _decoded(content), len(content) > SAMPLE_BYTES
        shape = _csv_shape(text, is_cut) if format == "csv" else _json_shape(text, is_cut)
    if len(shape.columns) + len(shape.fields) > MAX_MEMBERS:
        raise UnreadableFileError(f"it has more than {MAX_MEMBERS:,} columns and fields")
    if not shape.columns:
        raise UnreadableFileError("it shows no columns")
    return shape


def _decoded(content: bytes) -> str:
    if (text := decoded(content)) is None:
        raise UnreadableFileError("it is not text; save it as UTF-8")
    return text


def _csv_shape(text: str, is_cut: bool) -> TableSchema:
    """A CSV file declares no types, and guesses from its values would come and go."""
    text = re.sub(r"\Asep=.\s*", "", text)
    rows = max((_csv_rows(text, each) for each in SEPARATORS), key=_evidence)
    if is_cut and len(rows) < 2:
        raise UnreadableFileError("no row of headings ends in its first MiB")
    width = _usual_width(rows)
    # A title or a note above the headings is narrower than the table.
    headings = next((r for r in rows if len(r) >= width and sum(map(bool, r)) * 2 > width), [])
    if not headings and rows:
        raise UnreadableFileError("it has no row of headings")
    if headings and all(re.fullmatch(r"[-+\d.,:/ ]*", heading) for heading in headings):
        raise UnreadableFileError("its first row holds numbers, not headings")
    # Empty columns to the left of the table are no part of it.
    margin = next((i for i in range(len(headings)) if any(r[i : i + 1] > [""] for r in rows)), 0)
    names = [name.lower() or f"column{i}" for i, name in enumerate(headings[margin:])]
    counts: Counter[str] = Counter()
    columns = []
    for name in names:
        columns.append((f"{name}_{counts[name]}" if counts[name] else name, "text"))
        counts[name] += 1
    return TableSchema(columns=tuple(columns), case_blind=True)


def _csv_rows(text: str, separator: str) -> list[list[str]]:
    """The first that aren't blank, without the empty cells at their ends."""
    rows = []
    reader = csv_reader(io.StringIO(text, newline=None), separator)
    # The rows before a cell that is too long are enough.
    with suppress(csv.Error):
        for row in islice(reader, _CSV_ROWS):
            cells = [" ".join(cell.split()) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            rows += [cells] if cells else []
    return rows


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * width, width), default=0)


def _evidence(rows: list[list[str]]) -> tuple[bool, int]:
    """How well a separator fits. A decimal comma splits the rows, but not the headings."""
    width = _usual_width(rows)
    is_split = width > 1 and len(rows[0]) > 1
    count = sum(len(row) >= width for row in rows) if width > 1 else 0
    return is_split and count * 2 > len(rows), count * 1000 + min(width, 999)


def _json_shape(text: str, is_cut: bool) -> TableSchema:
    types: defaultdict[FieldPath, set[str]] = defaultdict(set)
    for record in _json_records(text, is_cut):
        if not isinstance(record, dict):
            raise UnreadableFileError("it holds something other than objects")
        pending: list[tuple[FieldPath, Any]] = [((key,), value) for key, value in record.items()]
        while pending:
            path, value = pending.pop()
            if len(path) > MAX_FIELD_DEPTH:
                raise UnreadableFileError(_TOO_DEEP)
            types[path].update([] if value is None else [_JSON_TYPES.get(type(value), "array")])
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    pending += (((*path, key), item) for key, item in inner.items())
    # The order of an object's keys means nothing.
    found = [(path, " or ".join(sorted(types[path])) or UNKNOWN_TYPE) for path in sorted(types)]
    try:
        json.dumps(found, ensure_ascii=False).encode()
    except UnicodeError as error:
        raise UnreadableFileError("one of its keys is not valid Unicode") from error
    return TableSchema(
        columns=tuple((path[0], type_) for path, type_ in found if len(path) == 1),
        fields=tuple(member for member in found if len(member[0]) > 1),
    )


def _json_records(text: str, is_cut: bool) -> Iterator[object]:
    """A sample that was cut short may end inside a record."""
    has_any = False
    try:
        for _, record in json_values(io.StringIO(text, newline=None)):
            has_any = True
            yield record
    except BadJsonError as error:
        if error.is_too_deep:
            raise UnreadableFileError(_TOO_DEEP) from None
        is_last_line = error.line > text.count("\n")
        if not (is_cut and has_any and (is_last_line or text.lstrip().startswith("["))):
            problem = "its first MiB is not" if is_cut else "it is not"
            raise UnreadableFileError(f"{problem} valid JSON (line {error.line})") from None


def _parquet_shape(file: IO[bytes]) -> TableSchema:
    import pyarrow as pa
    from pyarrow import parquet

    def words(type_: Any) -> str:
        """Writers differ in widths of offsets and in encodings, which no reader sees."""
        if pa.types.is_dictionary(type_):
            return words(type_.value_type)
        if pa.types.is_struct(type_):
            members = ('"{}" {}'.format(f.name.replace('"', '""'), words(f.type)) for f in type_)
            return f"struct<{', '.join(members)}>"
        if pa.types.is_map(type_):
            return f"map<{words(type_.key_type)}, {words(type_.item_type)}>"
        if hasattr(type_, "value_type"):
            return f"list<{words(type_.value_type)}>"
        return str(type_).removeprefix("large_").removesuffix("_view")

    try:
        schema = parquet.read_schema(file)
        return TableSchema(
            columns=tuple((field.name, words(field.type)) for field in schema),
            constraints=tuple(
                TableConstraint("not null", (f.name,)) for f in schema if not f.nullable
            ),
        )
    except (pa.ArrowException, RecursionError) as error:
        raise UnreadableFileError("it is not a Parquet file, or its end is missing") from error

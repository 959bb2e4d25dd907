"""Streams the rows of a warehouse's export, however it was saved. No error quotes its contents."""

import csv
import gzip
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from ods_engine.utils.errors import OdsError
from ods_engine.utils.text_files import (
    CHUNK,
    MAX_ROW_CHARS,
    SEPARATORS,
    BadJsonError,
    as_text,
    csv_reader,
    json_values,
)

#: By heading. A CSV file's values are text, as it has them.
Row = dict[str, Any]

_MAX_TITLE_ROWS = 50
_NULLS = ("null", "NULL", "Null", "\\N", "\\\\N")
_PART = re.compile(r'`((?:[^`]|``)*)`|"((?:[^"]|"")*)"|([^.]+)')
_JSON_START = re.compile(r"\{|\[\s*([\[\]{]|$)")
_BARE_NULL = re.compile(rf"(?<![^{SEPARATORS}])\\N(?![^{SEPARATORS}\n])")
_TOO_LONG = f"has a row of more than {MAX_ROW_CHARS >> 20} MiB"


@lru_cache(maxsize=1024)
def heading(text: str) -> str:
    """Normalises a column heading to lower-case words joined by underscores."""
    return "_".join(re.findall(r"[a-z0-9]+", text.lower()))


def cell(value: object) -> str:
    """Returns a value as one line of text, which is empty for a missing value.

    Databricks writes a missing value as `null`, and Snowflake as `\\N`.
    """
    if value is None or isinstance(value, dict | list):
        return ""
    text = str(value)
    if not text.isidentifier():
        text = " ".join(text.replace("\0", "").split()).encode(errors="replace").decode()
    return "" if text in _NULLS else text


def name_parts(full_name: str) -> tuple[str, ...]:
    """Splits a dotted table name into its unquoted, lower-case parts."""
    return tuple("".join(groups).strip().lower() for groups in _PART.findall(full_name))


def unity_table(row: Row, prefix: str) -> tuple[str, ...]:
    """The `source` or `target` of a row of Unity Catalog's lineage. Empty when it has none."""
    if full_name := cell(row.get(f"{prefix}_table_full_name")):
        return name_parts(full_name)
    if not cell(row.get(f"{prefix}_table_name")):
        return ()
    parts = (cell(row.get(f"{prefix}_table_{part}")) for part in ("catalog", "schema", "name"))
    return tuple(part.strip("`").lower() for part in parts if part)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    """Opens a file, gzipped or not, as text that can be read again from its start."""
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("rb"))
        if not file.seekable():
            # A pipe can be read only once. The copy has no name, and goes with the process.
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = gzip.GzipFile(fileobj=file, mode="rb")
        yield stack.enter_context(as_text(file))


def _is_data(row: list[str], headings: list[str]) -> bool:
    """A line with one cell is a footer or a note. Joined files repeat their headings."""
    first, second, *_ = *islice(filter(cell, row), 2), "", ""
    if not second:
        if max(map(first.count, SEPARATORS)) >= max(len(headings) - 1, 2):
            raise csv.Error("it has another separator than the headings")
        return False
    extra = row[len(headings) :]
    if extra and (any(map(cell, extra)) or any(each.endswith("\\") for each in row)):
        raise csv.Error("more cells than headings")
    return heading(row[0][:200]) != headings[0] or list(map(heading, row)) != headings


class _BadLineError(Exception):
    def __init__(self, line: int, why: str) -> None:
        super().__init__(f"is not valid CSV at line {line}: {why}")
        self.line = line


@dataclass(frozen=True)
class TableFile:
    """A file of rows in CSV, a JSON array or JSON lines, gzipped or not. Its contents say which."""

    path: Path
    has_headings: Callable[[Collection[str]], bool]
    #: What to say when it lacks them.
    needed: str
    #: From a problem, such as "is not text", and a hint.
    error: Callable[[str, str], OdsError]
    #: Whether a CSV row with too few cells is an error.
    whole_rows: bool = False

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Yields each row with the line that it starts on."""
        try:
            with _opened(self.path) as text:
                start = text.read(CHUNK)
                is_short = len(start) < CHUNK
                start = start.lstrip("\ufeff").strip().rstrip("\0\x1a")
                if is_short and not start:
                    raise self.error("is empty, with no row of headings", "export it again")
                # A query's text can hold a NUL, but a heading can't.
                if "\0" in start.partition("\n")[0] or start.startswith(("PK", "PAR1", "BZh")):
                    raise self.error("is not text", "save it as .csv, .json or .ndjson, in UTF-8")
                is_json = _JSON_START.match(start) or ".json" in self.path.name.lower()
                yield from self._json_rows(text) if is_json else self._csv_rows(text)
        except BadJsonError as error:
            hint = "it must be an array of objects, or one object on each line"
            raise self.error(f"is not valid JSON at line {error.line}", hint) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error("is a damaged gzip file", "export it again") from error
        except OSError as error:
            raise self.error(f"can't be read: {error.strerror}", "check the path") from error

    def _lines(self, text: TextIO) -> Iterator[str]:
        for line in iter(partial(text.readline, MAX_ROW_CHARS), ""):
            if len(line) == MAX_ROW_CHARS:
                raise self.error(_TOO_LONG, "leave that row out")
            yield line

    def _csv_rows(self, text: TextIO) -> Iterator[tuple[int, Row]]:
        """Spark and Snowflake escape with a backslash, which may show only in a late row."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
        last, errors = 0, []
        for escape in (None, "\\"):
            try:
                for line, row in self._separated(text, escape):
                    if line > last:
                        last = line
                        yield line, row
                return
            except _BadLineError as error:
                errors.append(error)
        furthest = max(errors, key=lambda error: error.line)
        raise self.error(str(furthest), "correct that row, or export the file again")

    def _separated(self, text: TextIO, escape: str | None) -> Iterator[tuple[int, Row]]:
        for separator in SEPARATORS:
            text.seek(0)
            lines = (
                map(partial(_BARE_NULL.sub, ""), self._lines(text)) if escape else self._lines(text)
            )
            reader = csv_reader(lines, separator, escapechar=escape, strict=True)
            found = None
            with suppress(csv.Error):
                titles = islice(reader, _MAX_TITLE_ROWS)
                candidates = ([heading(each[:200]) for each in row] for row in titles)
                found = next(filter(self.has_headings, candidates), None)
            if found is not None:
                yield from self._under(found, reader)
                return
        raise self.error("has no row of headings that ODS knows", self.needed)

    def _under(self, headings: list[str], reader: Any) -> Iterator[tuple[int, Row]]:
        line = reader.line_num + 1
        repeated = [(headings.index(name), at) for at, name in enumerate(headings) if name]
        repeated = [(first, at) for first, at in repeated if first != at]
        try:
            for row in reader:
                if _is_data(row, headings):
                    if self.whole_rows and any(headings[len(row) :]):
                        raise csv.Error("fewer cells than headings")
                    if any(row[a : a + 1] != row[b : b + 1] for a, b in repeated):
                        raise self.error("has two columns with one heading", "delete one of them")
                    yield line, dict(zip(headings, row, strict=False))
                line = reader.line_num + 1
        except csv.Error as error:
            raise _BadLineError(line, str(error)) from None

    def _json_rows(self, text: TextIO) -> Iterator[tuple[int, Row]]:
        """An object can leave out its nulls, so the headings are those of the first objects."""
        text.seek(0)
        rows = (self._keyed(*each) for each in json_values(text))
        first, names = [], set[str]()
        for line, row in islice(rows, 1000):
            first.append((line, row))
            names.update(row)
            if self.has_headings(names):
                break
        if first and not self.has_headings(names):
            raise self.error("lacks some fields", self.needed)
        yield from chain(first, rows)

    def _keyed(self, line: int, value: object) -> tuple[int, Row]:
        if not isinstance(value, dict):
            raise self.error(f"holds something other than objects at line {line}", self.needed)
        return line, dict(zip(map(heading, value), value.values(), strict=True))

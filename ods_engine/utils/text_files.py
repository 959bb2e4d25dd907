"""Decodes text files, and splits them into CSV rows or JSON values as they stream past."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from typing import IO, Any

SEPARATORS = ",;\t|"
MAX_ROW_CHARS = 16 << 20
CHUNK = 1 << 16
_MAX_JSON_DEPTH = 1000
#: What joined files and old editors leave around their lines.
_PADDING = " \t\r\n\ufeff\0\x1a"
#: Python writes NaN and Infinity, and people leave a last comma. The group skips strings.
_LAX_JSON = re.compile(r'("(?:[^"\\]|\\.)*+"?)|(NaN|-?Infinity)|,(?=\s*\]\s*$)')


class BadJsonError(Exception):
    """JSON that can't be read. The message never quotes it."""

    def __init__(self, line: int, problem: str = "invalid") -> None:
        self.line = line
        #: `invalid`, `unfinished`, `too deep` or `too long`.
        self.problem = problem


def encoding_of(file: IO[bytes]) -> str:
    """Tells Unicode from Windows-1252, reading as far as the first chunk that isn't ASCII."""
    chunks = iter(lambda: file.read(CHUNK), b"")
    first = next(chunks, b"")
    sample = next((each for each in chain([first], chunks) if not each.isascii()), b"")
    # A chunk can end inside a character.
    while len(sample) > CHUNK // 2 and sample[-1] > 127:
        sample = sample[:-4]
    if (unicode := json.detect_encoding(first)) != "utf-8" or not sample:
        return unicode
    from charset_normalizer import from_bytes

    # Left to rank them, it takes a few accented names for another alphabet.
    fitting = from_bytes(sample, cp_isolation=["utf_8", "cp1252"], threshold=100)
    return "cp1252" if [each.encoding for each in fitting] == ["cp1252"] else "utf-8"


def decoded(content: bytes) -> str | None:
    """Decodes the start of a file, or returns None if it isn't text."""
    text = content.decode(encoding_of(io.BytesIO(content)), "replace")
    text = text.lstrip("\ufeff").rstrip("\0\x1a")
    return None if "\0" in text else text


def csv_reader(lines: Iterable[str], separator: str, **dialect: Any) -> Any:
    """Returns a `csv.reader` that ignores spaces after a separator."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **dialect)


def json_values(text: IO[str]) -> Iterator[tuple[int, Any]]:
    """Yields the items of arrays, or documents that follow each other, each with its first line."""
    lines = _numbered_lines(text)
    for number, line in lines:
        if content := line.strip(_PADDING + ","):
            try:
                value = json.loads(content)
            except (ValueError, RecursionError):
                yield from _streamed(chain([(number, line)], lines))
            else:
                yield from ((number, each) for each in (value if type(value) is list else [value]))


def _numbered_lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    """A very long line comes in pieces, which share its number."""
    number = 1
    while line := text.readline(MAX_ROW_CHARS):
        yield number, line
        number += line.endswith("\n")


def _streamed(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    """Reads one document that spans lines, holding only one item of an array at a time."""
    import ijson

    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    builder, in_array, depth, start, size, is_whole = ijson.ObjectBuilder(), False, 0, 0, 0, True
    for number, line in lines:
        if in_array and not depth and line.strip(_PADDING) == "]":
            return
        if is_whole := is_whole and len(line) < MAX_ROW_CHARS:
            line = (
                _LAX_JSON.sub(lambda m: m[1] or ("0.0" if m[2] else ""), line.strip(_PADDING))
                + "\n"
            )
        for at in range(0, len(line), CHUNK):
            try:
                parser.send(line[at : at + CHUNK].encode())
                is_valid = True
            except (ijson.JSONError, ValueError, ArithmeticError):
                is_valid = False
            size += min(CHUNK, len(line) - at)
            for event, value in events:
                if not depth and event == ("end_array" if in_array else "start_array"):
                    in_array = not in_array
                    continue
                start = start if depth else number
                depth += event.startswith("start") - event.startswith("end")
                if depth > _MAX_JSON_DEPTH:
                    raise BadJsonError(start, "too deep")
                builder.event(event, float(value) if isinstance(value, Decimal) else value)
                if not depth:
                    yield start, builder.value
                    builder, size = ijson.ObjectBuilder(), 0
            events.clear()
            if not is_valid or size > MAX_ROW_CHARS:
                raise BadJsonError(number, "too long" if is_valid else "invalid")
        if not (in_array or depth):
            return
    raise BadJsonError(start if depth else number, "unfinished")

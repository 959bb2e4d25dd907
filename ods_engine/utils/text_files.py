"""Decodes text files, and splits them into CSV rows or JSON values as they stream past."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, TextIO

SEPARATORS = ",;\t|"
MAX_ROW_CHARS = 16 << 20
CHUNK = 1 << 16
#: Commas, and what joined files and old editors leave around their lines.
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff\0\x1a]*")


class BadJsonError(Exception):
    """JSON that can't be read. The message never quotes it."""

    def __init__(self, line: int, is_too_deep: bool = False) -> None:
        self.line, self.is_too_deep = line, is_too_deep


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("ods-or-cp1252", _as_windows_text)


def as_text(file: IO[bytes]) -> TextIO:
    """Reads a seekable file as Unicode. Other bytes are taken as Excel saves them on Windows."""
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, "ods-or-cp1252")


def decoded(content: bytes) -> str | None:
    """Decodes the start of a file, or returns None if it isn't text."""
    text = as_text(io.BytesIO(content)).read().lstrip("\ufeff").rstrip("\0\x1a")
    return None if "\0" in text else text


def csv_reader(lines: Iterable[str], separator: str, **dialect: Any) -> Any:
    """Returns a `csv.reader` that ignores spaces after a separator."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **dialect)


def json_values(text: IO[str]) -> Iterator[tuple[int, Any]]:
    """Yields the items of arrays, or documents that follow each other, each with its first line."""
    decode = json.JSONDecoder().raw_decode
    buffer, at, line, in_array = "", 0, 1, False
    while True:
        gap = _BETWEEN_VALUES.match(buffer, at)
        assert gap is not None
        line, at = line + gap[0].count("\n"), gap.end()
        if buffer[at : at + 1] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, end = decode(buffer, at)
        except RecursionError:
            raise BadJsonError(line, is_too_deep=True) from None
        except ValueError:
            buffer, at = buffer[at:], 0
            if len(buffer) <= MAX_ROW_CHARS and (more := text.read(max(len(buffer), CHUNK * 4))):
                buffer += more
                continue
            if buffer or in_array:
                raise BadJsonError(line) from None
            return
        yield line, value
        line, at = line + buffer.count("\n", at, end), end

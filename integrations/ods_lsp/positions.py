"""Converts between offsets in a text and the protocol's lines and characters."""

import re
from bisect import bisect_right

from lsprotocol import types

#: Only these end a line in the protocol. pygls's own conversion also takes a form feed for one.
_NEWLINE = re.compile(r"\r\n|\r|\n")
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Positions:
    """The positions of one text, in the encoding that the client chose."""

    def __init__(self, text: str, encoding: str) -> None:
        self._text, (self._codec, self._size) = text, _UNITS[encoding]
        self._starts = [0, *(each.end() for each in _NEWLINE.finditer(text))]

    def offset(self, position: types.Position) -> int:
        """Gives the offset of a position. One past a line's end means that end."""
        if position.line >= len(self._starts):
            return len(self._text)
        start, end = [*self._starts[position.line : position.line + 2], len(self._text)][:2]
        units = self._text[start:end].rstrip("\r\n").encode(self._codec, "replace")
        return start + len(units[: position.character * self._size].decode(self._codec, "ignore"))

    def range(self, span: tuple[int, int]) -> types.Range:
        """Gives the range of a span."""
        return types.Range(*map(self._position, span))

    def _position(self, offset: int) -> types.Position:
        line = bisect_right(self._starts, offset) - 1
        units = self._text[self._starts[line] : offset].encode(self._codec, "replace")
        return types.Position(line, len(units) // self._size)

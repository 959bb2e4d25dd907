"""Edits a text by replacing spans of it, so that every other character stays as it is."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

#: The offsets of a text's first character, and of the one after its last.
Span = tuple[int, int]
_LINE_END = re.compile(r"\r\n|\n|\r|\Z")
_WORDS = re.compile(r"\w+|\r\n|\W")


class Splice(NamedTuple):
    """New text for a span."""

    start: int
    end: int
    text: str = ""


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Applies splices, whose offsets are all in the given text."""
    parts, at = [], 0
    for start, end, new in sorted(splices):
        parts += [text[at:start], new]
        at = max(at, end)
    return "".join([*parts, text[at:]])


def word_spans(word: str, text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Finds a word in a text, in any case."""
    pattern = re.compile(rf"(?<![\w$]){re.escape(word)}(?![\w$])", re.IGNORECASE)
    return [
        each.span() for each in pattern.finditer(text, start, len(text) if end is None else end)
    ]


def word_at(text: str, at: int) -> Span:
    """The span of the word that an offset is in, or just after. It may be empty."""
    start = end = at
    while start and (text[start - 1].isalnum() or text[start - 1] == "_"):
        start -= 1
    while end < len(text) and (text[end].isalnum() or text[end] == "_"):
        end += 1
    return start, end


def line_start(text: str, at: int) -> int:
    """The offset at which the line of an offset starts."""
    start = text.rfind("\n", 0, at) + 1
    return max(start, text.rfind("\r", start, at) + 1)


def line_end(text: str, at: int) -> int:
    """The offset of the line break after an offset, or the text's end."""
    return found.start() if (found := _LINE_END.search(text, at)) else len(text)


def newline_before(text: str, start: int) -> str:
    """The line break before a line. A file that several editors have saved can have many kinds."""
    return "\r\n" if text.endswith("\r\n", 0, start) else text[start - 1]


def splices_between(before: str, after: str) -> list[Splice]:
    """Gives small splices that turn one text into another."""
    old, new = (text.splitlines(keepends=True) for text in (before, after))
    starts, found = [0, *accumulate(map(len, old))], list[Splice]()
    for kind, first, last, new_first, new_last in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            was, now = (
                _WORDS.findall("".join(x)) for x in (old[first:last], new[new_first:new_last])
            )
            at = [*accumulate(map(len, was), initial=starts[first])]
            steps = SequenceMatcher(None, was, now).get_opcodes()
            found += (
                Splice(at[a], at[b], "".join(now[c:d])) for k, a, b, c, d in steps if k != "equal"
            )
    return found

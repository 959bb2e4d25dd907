"""Finds the Jinja tags in a text, and the calls in them. It also reads a half-typed template."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ods_engine.utils.splices import Span, line_end

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STRINGS = re.compile(_STRING, re.DOTALL)
_OPENER = re.compile(r"\{[{%#]")
_INSIDE = re.compile(rf"{_STRING}|%\}}|\{{[%#]|[{{}}]", re.DOTALL)
_KEYWORD = re.compile(r"\{%[-+]?\s*(\w*)")
_END_RAW = re.compile(r"\{%[-+]?\s*endraw\s*[-+]?%\}")
_CALL = re.compile(rf"{_STRING}|(?<![\w.|])((?:\w+\.)?\w+)\s*\(", re.DOTALL)
_NAME = r"""\s*+\\?['"]([^'"\\\n]*)\\?['"]\s*+"""
_REF = re.compile(rf"(?<!\w)(ref|source)\s*\({_NAME}(?:,{_NAME})?(?:,\s*v\w*\s*=([^),]+))?,?\s*\)")


class Tag(NamedTuple):
    """One `{{ }}`, `{% %}` or `{# #}`."""

    start: int
    end: int
    #: A statement's first word, or `{{` or `{#`. Empty for a tag that isn't closed.
    keyword: str


class RefCall(NamedTuple):
    """A `ref` or a `source` whose arguments are written out."""

    function: str
    #: The package or the source, if there are two arguments.
    owner: str | None
    name: str
    version: str | None
    span: Span
    name_span: Span


@lru_cache(maxsize=256)
def tags_in(text: str) -> tuple[Tag, ...]:
    """Lists the tags. A `raw` block is one tag, and one that isn't closed ends with its line."""
    tags, at, can_close = [], 0, True
    while opener := _OPENER.search(text, at):
        start, keyword = opener.start(), opener[0]
        if keyword == "{#":
            end = text.find("#}", start) + 2 if can_close else 1
            can_close = end > 1
        else:
            end = _tag_end(text, opener)
        if statement := _KEYWORD.match(text, start):
            keyword = statement[1]
        if keyword == "raw":
            end = closing.end() if (closing := _END_RAW.search(text, start)) else len(text)
        at = end if end > start + 2 else line_end(text, start)
        tags.append(Tag(start, at, keyword if at == end else ""))
    return tuple(tags)


def strings_of(text: str, tag: Tag) -> list[Span]:
    """The spans of the strings in a tag, without their quotes."""
    found = () if tag.keyword == "{#" else _STRINGS.finditer(text, tag.start, tag.end)
    return [(each.start() + 1, each.end() - 1) for each in found]


def calls_in(text: str) -> Iterator[tuple[str, Span]]:
    """Yields the name of each function or macro that is called or defined, with its package."""
    for tag in tags_in(text):
        found = () if tag.keyword in ("{#", "raw") else _CALL.finditer(text, tag.start, tag.end)
        yield from ((each[1], each.span(1)) for each in found if each[1])


def refs_in(text: str, *, anywhere: bool = False) -> Iterator[RefCall]:
    """Yields each `ref` and `source` in the tags, or `anywhere`, as YAML and Python have them."""
    tags = [Tag(0, len(text), "")] if anywhere else tags_in(text)
    for tag in (each for each in tags if each.keyword not in ("{#", "raw")):
        for call in _REF.finditer(text, tag.start, tag.end):
            last = 2 if call[3] is None else 3
            owner, version = call[2] if last == 3 else None, call[4] and call[4].strip(" '\"")
            yield RefCall(call[1], owner, call[last], version, call.span(), call.span(last))


def _tag_end(text: str, opener: re.Match[str]) -> int:
    """The offset after the tag, or 0. Braces and strings inside it don't close it."""
    depth, is_statement = 0, opener[0] == "{%"
    for token in _INSIDE.finditer(text, opener.end()):
        if token[0] == "%}":
            return token.end() if is_statement else 0
        if token[0] in ("{%", "{#") or text.startswith("{{", token.start()):
            return 0
        if token[0] == "}" and not depth:
            return 0 if is_statement or not text.startswith("}", token.end()) else token.end() + 1
        depth += (token[0] == "{") - (token[0] == "}")
    return 0

"""Maps between a template's text and the SQL that it rendered to.

A template is literal text with tags in between. The map comes from finding a way through its
branches and loops on which the literal pieces occur in the SQL, in order. What lies between them is
what its expressions gave. It needs only the two texts, so it also works on SQL that dbt compiled
earlier, with the warehouse.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import accumulate, count, pairwise
from typing import NamedTuple

from ods_engine.project.jinja_tags import Tag, strings_of, tags_in
from ods_engine.utils.splices import Span

#: Their contents reach the SQL only by way of Jinja, so each block counts as one tag.
_BLOCKS = ("set", "macro", "call", "filter", "test", "materialization", "docs")
_WITH_OUTPUT = ("{{", "call", "filter", "raw")
_ASSIGNMENT = re.compile(r"\{%[-+]?\s*set\s[\w\s.,]+=")
CONFIG_CALL = re.compile(r"\{\{[-+]?\s*config\s*\(")
_VISIBLE = re.compile(r"[^\s\ufeff]")
_MAX_STEPS = 200_000


class Template:
    """A node's code, as literal pieces and the tags between them. Piece `n` precedes tag `n`."""

    def __init__(self, text: str, span: Span | None = None) -> None:
        self.text = text
        self.span = start, end = span or (0, len(text))
        self.tags = list(_whole_blocks(text, [t for t in tags_in(text) if start <= t.start < end]))
        edges = [Tag(start, start, ""), *self.tags, Tag(end, end, "")]
        self.pieces = [self._between(*pair) for pair in pairwise(edges)]

    @property
    def code(self) -> str:
        """Its text."""
        return self.text[slice(*self.span)]

    @cached_property
    def jinja(self) -> list[str]:
        """The text of each tag."""
        return [self.text[tag.start : tag.end].replace("\r\n", "\n") for tag in self.tags]

    def has_output(self, index: int) -> bool:
        """Whether a tag can put text into the SQL."""
        tag = self.tags[index]
        return tag.keyword in _WITH_OUTPUT and not CONFIG_CALL.match(self.text, tag.start)

    def successors(self) -> list[list[int]]:
        """For each tag, the pieces that can follow the one before it, the likeliest first."""
        following = [[index + 1] for index in range(len(self.tags))]
        blocks: list[list[int]] = []
        for index, tag in enumerate(self.tags):
            if tag.keyword in ("if", "for"):
                blocks.append([index])
            elif tag.keyword in ("elif", "else") and blocks:
                blocks[-1].append(index)
            elif tag.keyword in ("endif", "endfor") and blocks:
                first, *others = clauses = blocks.pop()
                has_else = self.tags[clauses[-1]].keyword == "else"
                following[first] = [each + 1 for each in (*clauses, *([] if has_else else [index]))]
                for each in others:
                    following[each] = [index + 1]
                if tag.keyword == "endfor":
                    following[[*others, index][0]] = [first + 1, index + 1]
        return following

    def _between(self, before: Tag, after: Tag) -> Span:
        """A tag with a dash takes the white space beside it."""
        text, start, end = self.text, before.end, after.start
        if before.keyword and text[before.end - 3] == "-":
            start = end - len(text[start:end].lstrip())
        if after.keyword and text[after.start + 2] == "-":
            end = start + len(text[start:end].rstrip())
        return start, end


class _Output(NamedTuple):
    """What some adjacent tags gave."""

    first: int
    last: int
    text: str


@dataclass(frozen=True)
class SourceMap:
    """One rendering of a template: its literal pieces, by number, and what its tags gave."""

    template: Template
    parts: tuple[int | _Output, ...]

    @cached_property
    def sql(self) -> str:
        """The SQL. It differs from dbt's only in white space."""
        return "".join(map(self._text_of, self.parts)).replace("\ufeff", " ")

    def with_template(self, template: Template) -> "SourceMap | None":
        """Renders an edited template the same way. None if the edit may change what Jinja does."""
        if template.jinja != self.template.jinja:
            return None
        for part in self.parts:
            for piece in () if isinstance(part, int) else range(part.first + 1, part.last + 1):
                texts = (
                    each.text[slice(*each.pieces[piece])] for each in (self.template, template)
                )
                if len({text.strip() for text in texts}) > 1:
                    return None
        return SourceMap(template, self.parts)

    def source(self, span: Span, *, in_arguments: bool = True) -> Span | None:
        """Where some SQL is written: in literal text, or in a string that a macro was given."""
        index = bisect_right(self._starts, span[0]) - 1
        part, (start, end) = self.parts[index], (each - self._starts[index] for each in span)
        if span[1] > self._starts[index + 1]:
            return None
        if isinstance(part, int):
            return self.template.pieces[part][0] + start, self.template.pieces[part][0] + end
        text, tags = self.template.text, self.template.tags[part.first : part.last + 1]
        strings = [each for tag in tags if in_arguments for each in strings_of(text, tag)]
        for first, last in sorted(strings, key=lambda each: each[0] - each[1]):
            at = part.text.find(
                text[first:last], max(0, end - (last - first)), start + last - first
            )
            if at >= 0:
                return first + start - at, first + end - at
        return None

    def place(self, span: Span) -> Span:
        """Where to point for some SQL: at its source, or else at the tag that made it."""
        if found := self.source(span):
            return found
        first = bisect_right(self._starts, span[0]) - 1
        part = next(each for each in self.parts[first:] if not isinstance(each, int))
        return self.template.tags[part.first].start, self.template.tags[part.last].end

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(self._text_of(part)) for part in self.parts)]

    def _text_of(self, part: int | _Output) -> str:
        template = self.template
        return template.text[slice(*template.pieces[part])] if isinstance(part, int) else part.text


class _Step(NamedTuple):
    piece: int
    #: How many visible characters of the SQL come before it.
    at: int
    #: Whether a tag's output may still come first.
    is_free: bool
    before: "_Step | None"


def source_map(template: Template, sql: str) -> SourceMap | None:
    """Finds the way through a template that explains most of some SQL. None if there is none."""
    offsets = [each.start() for each in _VISIBLE.finditer(sql)]
    visible, text = "".join(_VISIBLE.findall(sql)), template.text
    literals = ["".join(_VISIBLE.findall(text, *span)) for span in template.pieces]
    following = template.successors()

    def is_apart(at: int) -> bool:
        return at in (0, len(visible)) or offsets[at] - offsets[at - 1] > 1

    # By how much is left to the tags, and then the latest first.
    pending, order, seen = [(0, 0, _Step(0, 0, False, None))], count(1), set[object]()

    def push(cost: int, step: _Step) -> None:
        heappush(pending, (cost, -next(order), step))

    while pending and len(seen) < _MAX_STEPS:
        cost, _, step = heappop(pending)
        piece, at, is_free, _ = step
        if step[:3] in seen:
            continue
        seen.add(step[:3])
        literal, (start, end) = literals[piece], template.pieces[piece]
        if is_free and (literal or piece == len(following)):
            if (found := visible.find(literal, at) if literal else len(visible)) >= 0:
                push(cost + found - at, step._replace(at=found, is_free=False))
                if literal:
                    push(cost + found + 1 - at, step._replace(at=found + 1))
            continue
        if not visible.startswith(literal, at):
            continue
        edges = ((text[start], at), (text[end - 1], at + len(literal))) if literal else ()
        if not all(is_apart(edge) for character, edge in edges if character.isspace()):
            continue
        at += len(literal)
        if piece < len(following):
            for each in reversed(following[piece]):
                push(cost, _Step(each, at, is_free or template.has_output(piece), step))
        elif at == len(visible):
            return SourceMap(template, tuple(_parts(template, step, literals, sql, offsets)))
    return None


def _parts(
    template: Template, last: _Step, literals: list[str], sql: str, offsets: list[int]
) -> list[int | _Output]:
    steps = [last]
    while before := steps[-1].before:
        steps.append(before)
    parts: list[int | _Output] = []
    #: The place in `parts` of the output that runs up to the next literal text.
    open_output, start = None, 0
    for piece, at, _, _ in reversed(steps):
        is_last = piece == len(template.tags)
        if open_output is not None and (literals[piece] or is_last):
            output = parts[open_output]
            assert isinstance(output, _Output)
            parts[open_output] = output._replace(
                text=sql[start : offsets[at] if literals[piece] else len(sql)]
            )
            open_output = None
        if literals[piece]:
            start = offsets[at + len(literals[piece]) - 1] + 1
        parts.append(piece)
        if not is_last and template.has_output(piece):
            tags = [piece]
            if open_output is not None and isinstance(output := parts[open_output], _Output):
                tags += [output.first, output.last]
                del parts[open_output:]
            open_output = len(parts)
            parts.append(_Output(min(tags), max(tags), ""))
    return parts


def _whole_blocks(text: str, tags: list[Tag]) -> Iterator[Tag]:
    opened: list[Tag] = []
    for tag in tags:
        if tag.keyword in _BLOCKS and not _ASSIGNMENT.match(text, tag.start):
            opened.append(tag)
        elif not opened:
            yield tag
        elif tag.keyword == f"end{opened[-1].keyword}":
            block = opened.pop()
            yield from () if opened else [block._replace(end=tag.end)]
    yield from opened[:1]

"""Cuts any JSON object into pages of a limited size, from which it can be put together again.

A page has the shape of the whole, with only some of its content. Lists and texts go on where the
page before left off. Smaller fields come first, so counts and warnings are on the first page.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]
#: Keys and list indexes, from the top of the whole.
Place = tuple[str | int, ...]

#: The most bytes that JSON takes to write one character.
_ESCAPE_BYTES = 6


class JsonPage(NamedTuple):
    """One part of a JSON object."""

    #: Where its first value belongs. If that is inside a list's item, the item was cut there.
    starts_at: Place
    content: Json


class _Piece(NamedTuple):
    place: Place
    value: Any
    size: int


def encode(value: Any) -> str:
    """Writes compact JSON."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def size_of(value: Any) -> int:
    """Gives a value's size as JSON, in bytes."""
    return len(encode(value).encode())


def cut(whole: Mapping[str, Any], limit: int) -> Iterator[JsonPage]:
    """Yields the pages of an object.

    A page's content and `starts_at` together take at most `limit` bytes.
    """
    page: JsonPage | None = None
    last: Place = ()
    room = 0
    for piece in _pieces((), whole, size_of(whole), limit // 2):
        shared = _shared_length(last, piece.place)
        if page is None or _cost(piece, shared) > room:
            if page is not None:
                yield page
            page, shared, last = JsonPage(piece.place, {}), 0, ()
            room = limit - size_of(piece.place)
        room -= _cost(piece, shared)
        _add(page.content, piece, shared)
        last = piece.place
    if page is not None:
        yield page


def _pieces(place: Place, value: Any, size: int, most: int) -> Iterator[_Piece]:
    """Values small enough to keep whole. Several in a row can be parts of one text."""
    if place and (size <= most or not isinstance(value, dict | list | str)):
        yield _Piece(place, value, size)
    elif isinstance(value, str):
        step = most // _ESCAPE_BYTES
        for line in value.splitlines(keepends=True):
            for start in range(0, len(line), step):
                part = line[start : start + step]
                yield _Piece(place, part, size_of(part))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _pieces((*place, index), item, size_of(item), most)
    else:
        sizes = {key: size_of(item) for key, item in value.items()}
        # Fields that stay whole keep their order, which can mean something: worst first, say.
        for key in sorted(value, key=lambda key: sizes[key] if sizes[key] > most else 0):
            yield from _pieces((*place, key), value[key], sizes[key], most)


def _shared_length(one: Place, other: Place) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _cost(piece: _Piece, shared: int) -> int:
    """With the keys, brackets and commas of the containers that it opens."""
    opened = piece.place[shared:]
    return piece.size + sum(size_of(step) + 4 if isinstance(step, str) else 3 for step in opened)


def _add(content: Json, piece: _Piece, shared: int) -> None:
    """The first `shared` steps of its place lead through what was added last."""
    container: Any = content
    for depth, step in enumerate(piece.place):
        slot = step if isinstance(step, str) else -1
        following = piece.place[depth + 1 : depth + 2]
        if depth >= shared:
            empty: Any = {} if following and isinstance(following[0], str) else []
            value = empty if following else piece.value
            if isinstance(step, str):
                container[step] = value
            else:
                container.append(value)
        elif not following:
            container[slot] += piece.value
        container = container[slot]

"""The fields of a nested type, read from its text.

sqlglot would respell the types, and it rejects fields that are named like keywords.
"""

import re
from collections.abc import Iterator

from ods_engine.models.table_schemas import MAX_FIELD_DEPTH, FieldPath

_QUOTED = r""""(?:[^"]|"")*"|`(?:[^`]|``)*`"""
_TOKEN = re.compile(rf"""{_QUOTED}|'(?:[^']|'')*'|\b(struct|union)[(<]|[(<)>,]""", re.IGNORECASE)
_MEMBER = re.compile(rf"\s*({_QUOTED}|[^\s:]+)[\s:]+(.+?)\s*", re.DOTALL)


def flattened(path: FieldPath, type_: str) -> Iterator[tuple[FieldPath, str]]:
    """Yields a column, then every field in it. A struct's own type leaves its members out."""
    outer, members = _split(type_) if len(path) < MAX_FIELD_DEPTH else (type_, [])
    yield path, outer
    for name, inner in members:
        yield from flattened((*path, name), inner)


def _split(type_: str) -> tuple[str, list[tuple[str, str]]]:
    """`STRUCT(a INT)[]` gives `STRUCT[]` and its members."""
    tokens = _TOKEN.finditer(type_)
    opening = next((token for token in tokens if token[1]), None)
    if opening is None:
        return type_, []
    depth, start, texts = 1, opening.end(), []
    for token in tokens:
        depth += (token[0][-1] in "(<") - (token[0] in ")>")
        if depth == 0 or (depth == 1 and token[0] == ","):
            texts.append(type_[start : token.start()])
            start = token.end()
        if depth == 0:
            break
    members = [match for text in texts if (match := _MEMBER.fullmatch(text))]
    if depth or len(members) < len(texts):
        return type_, []
    outer = type_[: opening.end(1)] + type_[start:]
    return outer, [(_unquoted(member[1]), member[2]) for member in members]


def _unquoted(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '"`' else name

"""Joins SQL tokens with no layout or comments, as the last step of `normal_form`."""

import re
from collections.abc import Mapping

from sqlglot.tokenizer_core import Token, TokenType

# Hints (`/*+`, `/*!`) and nested comments are not layout, so they stay as written.
_LAYOUT = re.compile(r"(?:\s|--[^\r\n]*|/\*(?![+!])(?:(?!/\*|\*/).)*\*/)*+", re.DOTALL)
_KEYWORDS = re.compile(r"[A-Za-z]+(?:\s+[A-Za-z]+)+")
_SEPARATORS = frozenset("(),;[]")
_OPERATORS = frozenset("+-*/=<>|%!")


def without_layout(sql: str, tokens: list[Token], respelled: Mapping[int, str]) -> str:
    """Joins the tokens, with a space only where one can matter.

    `respelled` has new texts by a token's index. An empty one removes the token.
    """
    parts: list[str] = []
    position = 0
    is_apart = False
    for index, token in enumerate(tokens):
        if token.start < position or token.end < token.start:
            return sql
        gap, text = sql[position : token.start], sql[token.start : token.end + 1]
        position = token.end + 1
        if gap == " " or (gap and _LAYOUT.fullmatch(gap)):
            is_apart = True
        elif gap:
            parts.append(gap)
            is_apart = False
        if index in respelled:
            text = respelled[index]
            is_apart = is_apart or (bool(parts) and _is_operand(parts[-1][-1]))
        if token.token_type is not TokenType.STRING and _KEYWORDS.fullmatch(text):
            text = " ".join(text.split())
        if text:
            if is_apart and parts and _gap_can_matter(parts[-1], text):
                parts.append(" ")
            parts.append(text)
            is_apart = False
    if not _LAYOUT.fullmatch(sql, position):
        parts.append(sql[position:])
    while parts and parts[-1] == ";":
        parts.pop()
    return "".join(parts)


def _gap_can_matter(left: str, right: str) -> bool:
    # `a @ -b` is not `a @-b`, and `e 'x'` is not `e'x'`.
    before, after = left[-1], right[0]
    if before in _SEPARATORS or after in _SEPARATORS:
        return False
    return not (
        ((before in _OPERATORS or left == "::") and _is_operand(after))
        or (_is_operand(before) and (after in _OPERATORS or right == "::"))
    )


def _is_operand(character: str) -> bool:
    return character.isalnum() or character in "_'\"`"

"""SQL without its layout and comments."""

import re

from sqlglot.tokenizer_core import TokenType

from ods_engine.sql.parsing import UnreadableSqlError, tokenize

# Hints (`/*+`, `/*!`) and nested comments are not layout, so they stay as written.
_LAYOUT = re.compile(r"(?:\s|--[^\r\n]*|/\*(?![+!])(?:(?!/\*|\*/).)*\*/)*+", re.DOTALL)
_DIALECT_DEPENDENT = re.compile(r"[\\$#\[`]|//")
_KEYWORDS = re.compile(r"[A-Za-z]+(?:\s+[A-Za-z]+)+")
_SEPARATORS = frozenset("(),;")
_OPERATORS = frozenset("+-*/=<>|%")


def normal_form(sql: str, dialect: str) -> str:
    """Equal for two texts only when they mean the same. Text that can't be read stays as it is."""
    if not dialect and _DIALECT_DEPENDENT.search(sql):
        return sql
    try:
        tokens = tokenize(sql, dialect)
    except UnreadableSqlError:
        return sql
    parts: list[str] = []
    position = 0
    for token in tokens:
        if token.start < position or token.end < token.start:
            return sql
        gap, text = sql[position : token.start], sql[token.start : token.end + 1]
        if token.token_type is not TokenType.STRING and _KEYWORDS.fullmatch(text):
            text = " ".join(text.split())
        if not _LAYOUT.fullmatch(gap):
            parts.append(gap)
        elif gap and parts and text and _gap_can_matter(parts[-1][-1:], text[0]):
            parts.append(" ")
        parts.append(text)
        position = token.end + 1
    tail = sql[position:]
    return "".join(parts) + ("" if _LAYOUT.fullmatch(tail) else tail)


def _gap_can_matter(before: str, after: str) -> bool:
    # `a @ -b` is not `a @-b`, and `e 'x'` is not `e'x'`.
    if before in _SEPARATORS or after in _SEPARATORS:
        return False
    return not (
        (before in _OPERATORS and _is_operand(after))
        or (_is_operand(before) and after in _OPERATORS)
    )


def _is_operand(character: str) -> bool:
    return character.isalnum() or character in "_'\""

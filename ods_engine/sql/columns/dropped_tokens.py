"""Finds the arguments that sqlglot's parser leaves out of its tree.

It takes `date_trunc(grain, d)` to have the unit GRAIN, and ignores arguments that it doesn't
expect. Lineage read from the tree alone would miss those columns and still look exact.
"""

from typing import NamedTuple

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from ods_engine.sql.columns.dialects import DATE_PARTS, Rules

_WORDS = {TokenType.VAR, TokenType.IDENTIFIER}
_LITERALS = {TokenType.STRING, TokenType.NUMBER}
_BEFORE_ARGUMENT = {TokenType.L_PAREN, TokenType.COMMA}
_AFTER_ARGUMENT = {TokenType.R_PAREN, TokenType.COMMA}
_BEFORE_TYPE_OR_PATH = {TokenType.ALIAS, TokenType.DCOLON, TokenType.COLON}
_CONSTANTS = {TokenType.NULL, TokenType.TRUE, TokenType.FALSE}


class DroppedToken(NamedTuple):
    """One token of a call's arguments that is missing from the tree."""

    text: str
    #: Its name as a column, unless it can't be one.
    column: str | None
    is_whole_argument: bool


def dropped_tokens(
    leaves: list[exp.Expr], tokens: list[Token], rules: Rules
) -> dict[int, list[DroppedToken]]:
    """Finds the tokens that the tree lacks, by the offset of the call that they are in."""
    parser = Dialect.get_or_raise(rules.name).parser_class
    kept = {node.meta_get("start") for node in leaves}
    opener, closer = TokenType.L_PAREN, TokenType.R_PAREN
    dropped: dict[int, list[DroppedToken]] = {}
    # For each open parenthesis, the innermost call that sqlglot has its own builder for.
    calls: list[Token | None] = [None]
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        kind = token.token_type
        if kind is opener:
            name = before.text.upper()
            is_call = name in parser.FUNCTIONS or name in parser.FUNCTION_PARSERS
            is_call = is_call and name not in ("AND", "OR", "EXISTS")
            calls.append(before if is_call else calls[-1])
        elif kind is closer:
            del calls[max(len(calls) - 1, 1) :]
        elif (call := calls[-1]) is not None and token.start not in kept:
            is_argument = (
                before.token_type in _BEFORE_ARGUMENT and after.token_type in _AFTER_ARGUMENT
            )
            if is_argument or kind in _WORDS or kind in _LITERALS:
                is_bare = rules.bare_date_parts and call.text.upper() not in rules.text_date_parts
                is_unit = token.text.lower() in DATE_PARTS and (is_bare or not is_argument)
                column = None if is_unit else _as_column(before, token, after, rules)
                text = token.text if column is None else column
                dropped.setdefault(call.start, []).append(DroppedToken(text, column, is_argument))
    return dropped


def _as_column(before: Token, token: Token, after: Token, rules: Rules) -> str | None:
    kind, quoted = token.token_type, token.token_type is TokenType.IDENTIFIER
    if kind in _LITERALS or kind in _CONSTANTS or not (quoted or token.text.isidentifier()):
        return None
    if after.token_type is TokenType.L_PAREN or before.token_type in _BEFORE_TYPE_OR_PATH:
        return None
    return rules.fold(token.text, quoted)

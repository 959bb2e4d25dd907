"""Lower-cases the words whose case can't matter, and writes out every optional `as`."""

import re

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from ods_engine.sql.columns.dialects import DATE_PARTS
from ods_engine.sql.spelling.edits import Draft

_WORDS = re.compile(r"[A-Za-z_][A-Za-z0-9_\s]*")
#: Keywords that sqlglot's tokenizer takes for names.
_SOFT = (
    "at both by current exclude following groups ignore last leading local materialized name next "
    "no nulls of only ordinality others percent preceding precision respect ties time to trailing "
    "unbounded varying within without zone group sets"
)
_SOFT_KEYWORDS = frozenset(_SOFT.split()) | DATE_PARTS
#: The parser may take one of these for an alias where the warehouse doesn't.
_NO_ALIAS = "array directed final isnull notnull positional sample semi anti asof minus unsigned"
_AMBIGUOUS_ALIASES = {
    *_NO_ALIAS.split(),
    *(w for w in _SOFT_KEYWORDS if len(w) > 2 and w != "name"),
}
#: A word beside one of these can be a key or a part of a path.
_BEFORE_KEY = (TokenType.DOT, TokenType.COLON, TokenType.DOTCOLON)
_AFTER_KEY = (TokenType.DOT, TokenType.COLON, TokenType.COLON_EQ, TokenType.FARROW)


def fold_case(draft: Draft, is_query: bool) -> None:
    """Lower-cases keywords, and names where the dialect surely ignores their case."""
    names = set() if draft.dialect == "postgres" else _names(draft, is_query)
    for index, token in enumerate(draft.tokens):
        text = draft.sql[token.start : token.end + 1]
        if text.islower() or token.token_type is TokenType.STRING or not _WORDS.fullmatch(text):
            continue
        # Postgres itself folds every word that isn't quoted.
        if draft.dialect == "postgres" or (index not in names and _is_keyword(draft, index)):
            draft.respelled[index] = text.lower()
    if draft.dialect == "snowflake" and is_query:
        _fold_plain_names(draft)


def write_out_as(draft: Draft) -> None:
    """Puts `as` before each alias that lacks it."""
    aliases = [alias.args.get("alias") for alias in draft.nodes(exp.Alias)]
    aliases += (
        alias.this or next(iter(alias.columns), None)
        for alias in draft.nodes(exp.TableAlias)
        if not isinstance(alias.parent, exp.CTE)
    )
    for index in {draft.index(alias) for alias in aliases}:
        if not index or draft.kind(index - 1) is TokenType.ALIAS:
            continue
        if is_surely_alias(draft, index) and not draft.text(index).startswith("as "):
            draft.respelled[index] = f"as {draft.text(index)}"


def is_surely_alias(draft: Draft, index: int) -> bool:
    """Says whether the warehouse would agree with the parser that a token is an alias."""
    before, token = draft.tokens[index - 1], draft.tokens[index]
    if before.token_type is TokenType.ALIAS:
        return True
    # `1_000` and `x: 1` are no `1 as _000` and `as x: 1`.
    is_attached = before.end + 1 == token.start and before.token_type is not TokenType.R_PAREN
    if is_attached or draft.kind(index + 1) is TokenType.COLON:
        return False
    if token.token_type is TokenType.IDENTIFIER:
        return True
    return token.token_type is TokenType.VAR and token.text.lower() not in _AMBIGUOUS_ALIASES


def _names(draft: Draft, is_query: bool) -> set[int]:
    """The tokens that are or may be names. A name's case can reach the result."""
    found: set[int] = set()
    unplaced = set()
    for identifier in draft.nodes(exp.Identifier):
        if (index := draft.index(identifier)) is None:
            unplaced.add(identifier.name)
        else:
            found.add(index)
    if draft.dialect == "bigquery":
        unplaced.update(call.name for call in draft.nodes(exp.Anonymous))
    if not is_query:
        words = draft.nodes(exp.Var)
        unplaced.update(w.name for w in words if not isinstance(w.parent, exp.GrantPrivilege))
        unplaced.update(text.name for text in draft.nodes(exp.Literal))
    for name in unplaced:
        found.update(draft.mentions.get(name.lower(), ()))
    return found


def _is_keyword(draft: Draft, index: int) -> bool:
    following = draft.kind(index + 1)
    if draft.kind(index - 1) in _BEFORE_KEY or following in _AFTER_KEY:
        return False
    token = draft.tokens[index]
    if token.token_type is not TokenType.VAR:
        return True
    return following is TokenType.L_PAREN or token.text.lower() in _SOFT_KEYWORDS


def _fold_plain_names(draft: Draft) -> None:
    """Not the keys of a path, where case counts."""
    for name in draft.nodes(exp.Identifier):
        owner = name.parent
        is_plain = isinstance(owner, exp.Alias | exp.Table | exp.TableAlias) or (
            isinstance(owner, exp.Column) and not owner.args.get("db")
        )
        index = draft.index(name)
        if is_plain and index is not None and _WORDS.fullmatch(text := draft.text(index)):
            is_key = draft.kind(index - 1) is TokenType.COLON
            draft.respelled[index] = text if is_key else text.lower()

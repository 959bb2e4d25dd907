"""The words of a query that its tree can't be trusted to keep, by the part that they are in.

sqlglot gives `extract` and `date_part` one node, rewrites formats and JSON paths, and ranks some
operators unlike the warehouse. So digests also take in the tokens, apart from the names.
"""

from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from ods_engine.sql.columns.values import digest_of

#: The tree keeps all that these say.
_STRUCTURE = frozenset(
    [
        *(TokenType.COMMA, TokenType.DOT, TokenType.ALIAS, TokenType.STAR, TokenType.SEMICOLON),
        *(TokenType.SELECT, TokenType.FROM, TokenType.WITH, TokenType.INNER, TokenType.OUTER),
    ]
)
_ENDS_SELECT_LIST = frozenset(
    [
        *(TokenType.FROM, TokenType.INTO, TokenType.WHERE, TokenType.GROUP_BY, TokenType.HAVING),
        *(TokenType.QUALIFY, TokenType.WINDOW, TokenType.ORDER_BY, TokenType.LIMIT),
        *(TokenType.OFFSET, TokenType.FETCH, TokenType.UNION, TokenType.EXCEPT),
        *(TokenType.INTERSECT, TokenType.SORT_BY, TokenType.CLUSTER_BY, TokenType.DISTRIBUTE_BY),
    ]
)
_INSIDE_ITEM = ((TokenType.DISTINCT, TokenType.FROM), (TokenType.STAR, TokenType.EXCEPT))
_OPENERS = frozenset([TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE])
_CLOSERS = frozenset([TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE])
_STAR_MODIFIERS = ("except", "exclude", "replace", "rename")
_KEY_MARKS = frozenset([TokenType.DOT, TokenType.COLON])
_STARTS_QUERY = frozenset([TokenType.SELECT, TokenType.WITH])
#: Any other token leaves the levels and their parts as they are.
_MOVES = _OPENERS | _CLOSERS | _ENDS_SELECT_LIST | {TokenType.SELECT, TokenType.COMMA}


@dataclass(eq=False, slots=True)
class _Part:
    """An entry of a select list, or all the rest of a select."""

    #: For an entry, the rest of its select.
    select: "_Part | None" = None
    words: list[str] = field(default_factory=list)
    is_claimed: bool = False


@dataclass(slots=True)
class _Level:
    """The inside of a pair of brackets."""

    part: _Part
    #: A comma here starts the next entry.
    is_list: bool = False
    #: Its brackets are structure.
    is_silent: bool = False


class VerbatimText:
    """A query's tokens, sorted by the select, or select-list entry, that they are in."""

    def __init__(self, sql: str, tokens: list[Token], leaves: list[exp.Expr]) -> None:
        self._sql = sql
        self.may_call_columns = "columns" in sql.lower()
        self._parts = [_Part()]
        self._part_at: dict[int, _Part] = {}
        self._read(tokens, _kept_spans(sql, leaves))

    def of_item(self, item: exp.Expr) -> str:
        """A label for what the entry computes. Empty if it needs none."""
        part = self._find(item)
        return self._claim(part) if part and part.select else ""

    def of_select(self, select: exp.Select) -> str:
        """A label for everything but its select list."""
        part = next(filter(None, map(self._find, select.expressions)), None)
        return self._claim(part.select or part) if part else ""

    def unclaimed(self) -> list[str]:
        """What belongs to no part that was asked for, and so may count for anything."""
        first, *others = self._parts
        return [*first.words, *(w for part in others if not part.is_claimed for w in part.words)]

    def called_name(self, call: exp.Func) -> str | None:
        """The function's name as the query has it, where the parser noted that."""
        start, end = call.meta.get("start"), call.meta.get("end")
        return None if start is None or end is None else self._sql[start : end + 1]

    def _find(self, item: exp.Expr) -> _Part | None:
        for node in item.bfs(prune=_is_query):
            if part := self._part_at.get(node.meta_get("start", -1)):
                return part
        return None

    def _claim(self, part: _Part) -> str:
        part.is_claimed = True
        return digest_of(part.words) if part.words else ""

    def _start(self, select: _Part | None = None) -> _Part:
        self._parts.append(_Part(select))
        return self._parts[-1]

    def _read(self, tokens: list[Token], kept: dict[int, int]) -> None:
        """This runs for every token of a project, so the common ones leave the loop early."""
        kinds = [token.token_type for token in tokens] + [TokenType.SEMICOLON] * 2
        select, comma, star = TokenType.SELECT, TokenType.COMMA, TokenType.STAR
        level = _Level(self._parts[0])
        levels = [level]
        kept_until = -1
        for index, token in enumerate(tokens):
            kind, start = kinds[index], token.start
            if start in kept and kept[start] > kept_until:
                kept_until = kept[start]
            is_kept = token.end <= kept_until
            is_silent = is_kept or kind in _STRUCTURE
            if kind not in _MOVES:
                pass
            elif kind is comma:
                if level.is_list:
                    level.part = self._start(level.part.select)
            elif kind in _OPENERS:
                is_silent = kinds[index + 1] in _STARTS_QUERY
                is_silent |= kinds[index - 2] is star and _modifies_star(tokens, index - 1)
                levels.append(_Level(level.part, is_silent=is_silent))
                level = levels[-1]
            elif kind in _CLOSERS:
                if len(levels) > 1:
                    is_silent = levels.pop().is_silent
                    level = levels[-1]
            elif kind is select:
                level.part = self._start()
                # What follows `distinct on` or `top` shapes the rows, and its end is hard to tell.
                level.is_list = {TokenType.ON, TokenType.TOP}.isdisjoint(
                    kinds[index + 1 : index + 3]
                )
                level.part = self._start(level.part) if level.is_list else level.part
            elif level.is_list and level.part.select and not is_kept:
                level.is_list = (kinds[index - 1], kind) in _INSIDE_ITEM
                level.part = level.part if level.is_list else level.part.select
            self._part_at[start] = level.part
            if is_silent:
                continue
            before = kinds[index - 1]
            if before is select and kind is TokenType.DISTINCT:
                continue
            if before is not star or not _modifies_star(tokens, index):
                text, word = self._sql[start : token.end + 1], token.text.lower()
                # A quoted token's own text lacks its quotes.
                is_word = text.lower() == word or text.lower().split() == word.split()
                keeps_case = not is_word or before in _KEY_MARKS or kinds[index + 1] in _KEY_MARKS
                level.part.words.append(text if keeps_case else word)


def _is_query(node: exp.Expr) -> bool:
    return isinstance(node, exp.Query)


def _modifies_star(tokens: list[Token], index: int) -> bool:
    if index < 1 or tokens[index - 1].token_type is not TokenType.STAR:
        return False
    before_star = tokens[index - 2].token_type
    is_item = before_star in (TokenType.SELECT, TokenType.COMMA, TokenType.DOT)
    return is_item and tokens[index].text.lower() in _STAR_MODIFIERS


def _kept_spans(sql: str, leaves: list[exp.Expr]) -> dict[int, int]:
    """The first and last offsets of each name, and of each literal that the tree has as it is."""
    spans = {}
    for node in leaves:
        meta = node.meta
        if "start" in meta:
            start, end = meta["start"], meta["end"]
            if type(node) is exp.Identifier or sql[start : end + 1] == _as_written(node):
                spans[start] = end
    return spans


def _as_written(literal: exp.Expr) -> str:
    return f"'{literal.name}'" if literal.is_string else literal.name

"""One text's tokens and tree, and the new spellings chosen so far."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from ods_engine.sql.columns.dialects import rules_for

#: Starts the names that stand in for aliases and CTE names.
MADE_UP = "_ods_"

_Node = TypeVar("_Node", bound=exp.Expr)


class Draft:
    """A query on its way to the normal form. Each pass adds to `respelled`."""

    def __init__(self, sql: str, dialect: str, tokens: list[Token], trees: list[exp.Expr]) -> None:
        self.sql = sql
        self.dialect = dialect
        self.rules = rules_for(dialect)
        self.tokens = tokens
        #: New texts, by a token's index.
        self.respelled: dict[int, str] = {}
        #: The indexes of the tokens that could be each name, in any case, quoted or not.
        self.mentions: defaultdict[str, list[int]] = defaultdict(list)
        self._index_at = {token.start: index for index, token in enumerate(tokens)}
        self._nodes: defaultdict[type, list[exp.Expr]] = defaultdict(list)
        for index, token in enumerate(tokens):
            if token.token_type is not TokenType.STRING:
                self.mentions[token.text.lower()].append(index)
        for tree in trees:
            for node in tree.dfs():
                self._nodes[type(node)].append(node)

    def nodes(self, kind: type[_Node]) -> Iterator[_Node]:
        """Yields the tree's nodes of a type."""
        for exact, found in self._nodes.items():
            if issubclass(exact, kind):
                yield from found  # type: ignore[misc]

    def has(self, *kinds: type[exp.Expr]) -> bool:
        """Says whether the tree has a node of any of these types."""
        return any(issubclass(exact, kinds) for exact in self._nodes)

    def index(self, name: exp.Expr | None) -> int | None:
        """The token that is exactly this identifier. None if the parser made it up or split it."""
        if type(name) is not exp.Identifier:
            return None
        index = self._index_at.get(name.meta.get("start", -1))
        if index is None or self.tokens[index].token_type is TokenType.STRING:
            return None
        return index if self.tokens[index].text == name.this else None

    def kind(self, index: int) -> TokenType | None:
        """Gives a token's type, or None past either end."""
        return self.tokens[index].token_type if 0 <= index < len(self.tokens) else None

    def text(self, index: int) -> str:
        """Gives a token's text as it is spelled so far."""
        token = self.tokens[index]
        return self.respelled.get(index) or self.sql[token.start : token.end + 1]

    def same_name(self, one: exp.Expr, other: exp.Expr) -> bool:
        """Says whether two identifiers surely mean the same name."""
        first, second = (self.rules.fold(n.name, bool(n.args.get("quoted"))) for n in (one, other))
        return first == second and (one.name == other.name or (one.name + other.name).isascii())

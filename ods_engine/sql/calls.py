"""The names in a query that may stand for something that a user defined in the warehouse."""

from itertools import pairwise

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType


def called_names(tree: exp.Expr, tokens: list[Token], dialect: str) -> set[str]:
    """The lower-case names of the functions that it calls and the types that it casts to."""
    names = {
        name.text.lower()
        for name, following in pairwise(tokens)
        if following.token_type is TokenType.L_PAREN and name.token_type is not TokenType.STRING
        if name.text.replace("$", "").isidentifier()
    }
    for node in tree.find_all(exp.DataType):
        if node.this is exp.DataType.Type.USERDEFINED:
            kind = node.args.get("kind")
            spelled = kind.name if isinstance(kind, exp.Expr) else str(kind)
            names.add(spelled.rpartition(".")[2].lower())
    return names

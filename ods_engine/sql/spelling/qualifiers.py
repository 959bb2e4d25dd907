"""Where `t.a` and a bare `a` can only be the same column."""

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from ods_engine.sql.columns.dialects import DATE_PARTS, SESSION_WORDS
from ods_engine.sql.spelling.edits import Draft
from ods_engine.sql.spelling.references import NamedSource

_NAMES = (TokenType.VAR, TokenType.IDENTIFIER, TokenType.DATE)
_BINDS_NAMES = (exp.Query, exp.Lambda, exp.Comprehension, exp.Star)
_KEYWORD_STEMS = ("current_", "sys", "utc_", "rownum", "default")


def needless_qualifiers(draft: Draft, source: NamedSource) -> set[int]:
    """Gives the indexes of the qualifiers that can be dropped. Each is followed by its dot."""
    if not source.is_alone or not source.columns:
        return set()
    own = {id(column) for column in source.columns if len(column.parts) == 2}
    # Outputs that a bare name could mean instead.
    rivals: dict[str, list[exp.Expr]] = {}
    all_names_known = True
    for item in source.select.expressions:
        value = item.unalias()
        is_plain = isinstance(value, exp.Column) and (id(value) in own or not value.table)
        if isinstance(item, exp.Alias):
            if not (is_plain and draft.same_name(value.this, item.args["alias"])):
                rivals.setdefault(item.alias.lower(), []).append(item)
        elif _has_modifiers(item) or isinstance(item, exp.Aliases):
            return set()
        elif not (is_plain or isinstance(item, exp.Star)):
            all_names_known = False
    found = set()
    for clause in source.select.iter_expressions():
        sees_outputs = clause.arg_key not in ("expressions", "where")
        if clause.arg_key in ("with_", "from_") or (sees_outputs and not all_names_known):
            continue
        for node in clause.dfs(prune=lambda node: isinstance(node, _BINDS_NAMES)):
            if id(node) in own and (index := draft.index(node.args["table"])):
                is_free = all(rival is clause for rival in rivals.get(node.name.lower(), ()))
                if is_free and _stands_alone(draft, node, index):
                    found.add(index)
    return found


def _has_modifiers(item: exp.Expr) -> bool:
    star = item.this if isinstance(item, exp.Column) else item
    return isinstance(star, exp.Star) and bool(star.args.get("replace") or star.args.get("rename"))


def _stands_alone(draft: Draft, column: exp.Expr, index: int) -> bool:
    if draft.kind(index + 1) is not TokenType.DOT or draft.kind(index + 3) is TokenType.DOT:
        return False
    if column.is_star:
        return isinstance(column.parent, exp.Select)
    name = column.name.lower()
    if name in SESSION_WORDS or name.startswith(_KEYWORD_STEMS):
        return False
    may_be_unit = draft.rules.bare_date_parts and draft.kind(index + 3) in (
        TokenType.COMMA,
        TokenType.R_PAREN,
    )
    if may_be_unit and name in DATE_PARTS and not isinstance(column.parent, exp.Select):
        return False
    return draft.kind(index + 2) in _NAMES

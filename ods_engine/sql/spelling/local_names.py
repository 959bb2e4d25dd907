"""Numbers the CTEs and the table aliases. A name stays if any mention of it isn't understood."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from ods_engine.sql.columns.functions import is_self_contained
from ods_engine.sql.function_names import function_name, is_known_scalar
from ods_engine.sql.spelling.edits import MADE_UP, Draft
from ods_engine.sql.spelling.keywords import is_surely_alias
from ods_engine.sql.spelling.qualifiers import needless_qualifiers
from ods_engine.sql.spelling.references import NamedSource, References

#: Where the parser doesn't know `from only t`, it sees a table `only` with an alias.
_TABLE_PREFIXES = ("only", "stream", "lateral", "table")


def number_local_names(draft: Draft, query: exp.Expr) -> None:
    """Replaces each CTE name and table alias with a numbered one, where that is safe."""
    references = References(query)
    own_names = {
        source: draft.text(index)
        for source in references.sources
        if (index := draft.index(source.name)) is not None
    }
    renamed = _number_ctes(draft, references)
    unsafe = _unsafe_aliases(draft, references.sources)
    names = {source.name.name.lower() for source in references.sources if source.name}
    for number, source in enumerate(references.sources):
        if source.name is None or (index := draft.index(source.name)) is None:
            continue
        if source.name.name.lower() not in unsafe and _can_rename(draft, source, index, names):
            _rename(draft, source, index, f"{MADE_UP}t{number}")
        elif index in renamed:
            draft.respelled[index] += f" as {own_names[source]}"


def _number_ctes(draft: Draft, references: References) -> set[int]:
    """Gives the tokens that now have a CTE's new name."""
    if draft.dialect == "duckdb" and any(_may_be_macro(c) for c in draft.nodes(exp.Anonymous)):
        return set()
    ctes = list(draft.nodes(exp.CTE))
    uses: defaultdict[int, list[exp.Expr]] = defaultdict(list)
    # Only a source can be given its old name as an alias.
    sources = {id(source.node) for source in references.sources}
    for table, cte in references.tables:
        if cte is not None and id(table) in sources and _surely_reads(draft, table, cte):
            uses[id(cte)].append(table.this)
    understood = [
        *(name for names in uses.values() for name in names),
        *(part for column in draft.nodes(exp.Column) for part in column.parts),
        *(table.this for table in draft.nodes(exp.Table) if table.args.get("db")),
        *(alias.this for alias in draft.nodes(exp.TableAlias)),
        *(alias.args.get("alias") for alias in draft.nodes(exp.Alias)),
    ]
    unsafe = _mentioned_elsewhere(draft, (cte.alias for cte in ctes), understood)
    counts = Counter((id(cte.parent), cte.alias.lower()) for cte in ctes)
    unsafe.update(name for (_, name), count in counts.items() if count > 1)
    renamed = set()
    for number, cte in enumerate(ctes):
        indexes = [draft.index(name) for name in (cte.args["alias"].this, *uses[id(cte)])]
        if cte.alias.lower() not in unsafe and None not in indexes:
            for index in filter(None, indexes):
                draft.respelled[index] = f"{MADE_UP}c{number}"
                renamed.add(index)
    return renamed


def _may_be_macro(call: exp.Anonymous) -> bool:
    """The body of a DuckDB macro sees its caller's CTEs."""
    return not is_known_scalar(function_name(call)) and not is_self_contained(call, "duckdb")


def _surely_reads(draft: Draft, table: exp.Table, cte: exp.CTE) -> bool:
    name = cte.args["alias"].this
    defined, used = draft.index(name), draft.index(table.this)
    return bool(defined and used and defined < used) and draft.same_name(name, table.this)


def _unsafe_aliases(draft: Draft, sources: list[NamedSource]) -> set[str]:
    """Names that are also whole rows, columns that could be structs, or something unknown."""
    names = {source.name.name.lower() for source in sources if source.name}
    qualifiers = [
        column.parts[0]
        for source in sources
        for column in source.columns
        if not any(part.name.lower() in names for part in column.parts[1:-1])
    ]
    tables = [
        *qualifiers,
        *(source.name for source in sources),
        *(source.node.this for source in sources if isinstance(source.node, exp.Table)),
        *(cte.args["alias"].this for cte in draft.nodes(exp.CTE)),
    ]
    columns = [
        *(column.this for column in draft.nodes(exp.Column) if column.args.get("table")),
        *(alias.args.get("alias") for alias in draft.nodes(exp.Alias)),
    ]
    unsafe = _mentioned_elsewhere(draft, names, [*tables, *columns])
    if draft.dialect not in ("postgres", "snowflake"):
        unsafe |= _mentioned_elsewhere(draft, {name.name for name in qualifiers}, tables)
    return unsafe


def _mentioned_elsewhere(
    draft: Draft, names: Iterable[str], understood: Iterable[exp.Expr | None]
) -> set[str]:
    wanted = {name.lower() for name in names}
    known = {draft.index(name) for name in understood if name and name.name.lower() in wanted}
    return {name for name in wanted if not known.issuperset(draft.mentions.get(name, ()))}


def _can_rename(draft: Draft, source: NamedSource, index: int, names: set[str]) -> bool:
    node, name, alias = source.node, source.name, source.node.args.get("alias")
    assert name is not None
    firsts = [column.parts[0] for column in source.columns]
    if source.is_ambiguous or not all(draft.index(q) and draft.same_name(q, name) for q in firsts):
        return False
    is_used = bool(firsts) and draft.kind(index + 1) is not TokenType.COLON
    if alias and not is_used and not is_surely_alias(draft, index):
        return False
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        first = node.parts[0].name.lower()
        unnests = draft.rules.implicit_unnest and len(node.parts) > 1 and first in names
        return not unnests and first not in _TABLE_PREFIXES
    if isinstance(node, exp.Subquery | exp.Lateral) and isinstance(node.this, exp.Query):
        return True
    # A function's alias can be the name of its column, unless that has a name of its own.
    return draft.dialect == "snowflake" or bool(alias and alias.columns)


def _rename(draft: Draft, source: NamedSource, index: int, name: str) -> None:
    if not source.node.args.get("alias"):
        draft.respelled[index] = f"{draft.text(index)} as {name}"
    elif draft.kind(index - 1) is TokenType.ALIAS:
        draft.respelled[index] = name
    else:
        draft.respelled[index] = f"as {name}"
    needless = needless_qualifiers(draft, source)
    for first in filter(None, (draft.index(column.parts[0]) for column in source.columns)):
        if first in needless:
            draft.respelled[first] = draft.respelled[first + 1] = ""
        else:
            draft.respelled[first] = name

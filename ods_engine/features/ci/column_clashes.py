"""Checks for a column that breaks a reader by coming or going, though the reader never named it."""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from ods_engine.features.ci.comparison import ProjectComparison
from ods_engine.features.ci.rules import Rule, RuleViolation
from ods_engine.lineage.graph import Dataset
from ods_engine.sql.parsing import UnreadableSqlError, parse

#: How the analysis ends a note on a query that a warehouse refuses.
_UNEVEN, _REPEATED = "differ in their number of columns", "columns have the same name"


def clash_violations(comparison: ProjectComparison) -> Iterator[RuleViolation]:
    """Finds readers left with an uneven union, a repeated name or an ambiguous name."""
    for reader in comparison.after.queries:
        old = comparison.before.datasets.get(reader.id)
        if not (old and reader.node and reader.analysis and reader.id in comparison.reached):
            continue
        if not old.is_opaque and comparison.certain.issuperset(reader.parents):
            # An inlined query may repeat a name that nobody reads.
            fatal = (_UNEVEN,) if reader.node.is_ephemeral else (_UNEVEN, _REPEATED)
            for note in (note for note in reader.analysis.notes if note.endswith(fatal)):
                message = f"{reader.name} no longer runs: {note}"
                yield RuleViolation(Rule.COLUMNS_CLASH, message, reader.node)
        for parent, column in newly_named(comparison, reader):
            if _is_ambiguous(comparison, reader, column.lower()):
                message = (
                    f"{reader.name} names `{column}` without its table, and "
                    f"{comparison.after.datasets[parent].name} now has one too"
                )
                yield RuleViolation(Rule.COLUMNS_CLASH, message, reader.node, column)


def newly_named(comparison: ProjectComparison, reader: Dataset) -> list[tuple[str, str]]:
    """(parent, column) for each name in its SQL that can mean a parent's new column."""
    return [
        (use.table, column)
        for use in (reader.analysis.tables if reader.analysis else ())
        if use.table != reader.id and use.table in comparison.before.datasets
        for column in use.named
        if comparison.state[use.table].columns.get(column) == "added"
    ]


def _is_ambiguous(comparison: ProjectComparison, reader: Dataset, column: str) -> bool:
    parents = (comparison.after.datasets[key] for key in reader.parents)
    tables = [
        [part.lower() for part in parent.relation]
        for parent in parents
        if parent.relation and column in map(str.lower, parent.columns or ())
    ]
    with suppress(UnreadableSqlError, SqlglotError, RecursionError):
        for tree in parse(reader.sql or "", comparison.after.dialect):
            for scope in traverse_scope(tree):
                providers = [
                    s for _, s in scope.selected_sources.values() if _has(s, column, tables)
                ]
                if len(providers) > 1 and _needs_one_table(scope.expression, column):
                    return True
    return False


def _needs_one_table(query: exp.Expr, column: str) -> bool:
    """Whether this select has the bare name where no alias and no `using` can settle it."""
    if not isinstance(query, exp.Select):
        return False
    for join in query.args.get("joins") or ():
        shared = [each.name.lower() for each in join.args.get("using") or ()]
        if join.method == "NATURAL" or join.kind in ("SEMI", "ANTI") or column in shared:
            return False
    aliases = [each.alias.lower() for each in query.selects]
    clauses = (exp.Select, exp.Join, exp.Order, exp.Group, exp.Having, exp.Qualify, exp.Lambda)
    return column not in aliases and any(
        name.name.lower() == column and not name.table and name.find_ancestor(*clauses) is query
        for name in query.find_all(exp.Column)
    )


def _has(source: exp.Expr | Scope, column: str, tables: list[list[str]]) -> bool:
    """True only where it certainly gives that column. `tables` are those that do."""
    if isinstance(source, exp.Table):
        parts = [part.name.lower() for part in source.parts]
        return not source.alias_column_names and any(t[-len(parts) :] == parts for t in tables)
    if not isinstance(source, Scope) or source.outer_columns:
        return False
    query = source.expression
    for each in query.selects if isinstance(query, exp.Select) else ():
        star = each.find(exp.Star) if each.is_star else None
        if star is None and each.output_name.lower() == column:
            return True
        if star is not None and not any(star.args.values()):
            table = each.text("table").lower()
            for name, (_, inner) in source.selected_sources.items():
                if table in ("", name.lower()) and _has(inner, column, tables):
                    return True
    return False

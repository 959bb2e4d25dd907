"""Checks of a contract's types against the casts, here or upstream, that its columns come from."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, build_scope

from ods_engine.features.ci.column_types import are_of_two_kinds
from ods_engine.features.ci.comparison import ProjectComparison
from ods_engine.features.ci.contracts import column_name, promised_columns
from ods_engine.features.ci.rules import Rule, RuleViolation
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.sql.columns.model import Certainty, Kind
from ods_engine.sql.parsing import UnreadableSqlError, parse


class _Origin(NamedTuple):
    type: str
    #: The name of the dataset that sets it.
    name: str


def type_violations(comparison: ProjectComparison) -> Iterator[RuleViolation]:
    """Finds columns whose query gives another type than the contract, which dbt won't build."""
    dialect = comparison.after.dialect
    for dataset in comparison.after.queries:
        node, change = dataset.node, comparison.state[dataset.id]
        if node is None or dataset.id not in comparison.reached:
            continue
        old = comparison.base.project.nodes.get(node.id)
        before = promised_columns(old, dialect) if old else {}
        for column, promised in promised_columns(node, dialect).items():
            if column in before and not (change.rows or column in change.columns):
                continue
            origin = _origin(comparison.after, dataset, column)
            if origin and are_of_two_kinds(promised, origin.type, comparison.warehouse):
                message = (
                    f"the contract of {dataset.name} has `{column}` as {promised}, "
                    f"and {origin.name} gives it as {origin.type}"
                )
                yield RuleViolation(Rule.CONTRACT_MISMATCH, message, node, column, True)


def _origin(graph: LineageGraph, dataset: Dataset, column: str) -> _Origin | None:
    """None unless the column is passed on untouched from where its type is spelled out."""
    seen = set()
    while dataset.id not in seen and (scope := _scope(dataset, graph.dialect)):
        seen.add(dataset.id)
        if cast := _cast(scope, column, graph.dialect):
            return _Origin(cast, dataset.name)
        outputs = dataset.analysis.columns if dataset.analysis else ()
        source = next((each.derivation for each in outputs if each.name == column), None)
        if source is None or source.certainty is not Certainty.EXACT or len(source.inputs) != 1:
            return None
        key, column, kind = source.inputs[0]
        dataset = graph.datasets[key]
        if kind is not Kind.IDENTITY or dataset.node is None:
            return None
        seeded = dataset.node.config.get("column_types") or {}
        declared = {column_name(name, graph.dialect): str(seeded[name]) for name in seeded}
        declared |= promised_columns(dataset.node, graph.dialect)
        if column in declared:
            return _Origin(declared[column], dataset.name)
    return None


def _scope(dataset: Dataset, dialect: str) -> Scope | None:
    """None for a union, whose type is the warehouse's choice."""
    try:
        trees = parse(dataset.sql, dialect) if dataset.sql and not dataset.is_opaque else []
        is_plain = len(trees) == 1 and not trees[0].find(exp.SetOperation)
        return build_scope(trees[0]) if is_plain else None
    except (UnreadableSqlError, SqlglotError, RecursionError):
        return None


def _cast(scope: Scope, column: str, dialect: str) -> str | None:
    """Follows the name down through the query's own CTEs and subqueries."""
    query = scope.expression
    if not isinstance(query, exp.Select) or scope.outer_columns or query.find(exp.Pivot):
        return None
    named = [each for each in query.selects if each.output_name.lower() == column.lower()]
    stars = [each for each in query.selects if each.is_star]
    if len(named or stars) != 1:
        return None
    value = (named or stars)[0].unalias().unnest()
    if isinstance(value, exp.Cast):
        return value.to.sql(dialect).lower()
    if isinstance(value, exp.Literal):
        return "text" if value.is_string else "integer" if value.is_int else None
    star = value.find(exp.Star)
    if not isinstance(value, exp.Column | exp.Star) or (star and any(star.args.values())):
        return None
    table = value.table.lower() if isinstance(value, exp.Column) else ""
    nodes = [pair for name, pair in scope.selected_sources.items() if table in ("", name.lower())]
    if len(nodes) != 1 or not isinstance(inner := nodes[0][1], Scope):
        return None
    if nodes[0][0].alias_column_names:
        return None
    return _cast(inner, column if star else value.name, dialect)

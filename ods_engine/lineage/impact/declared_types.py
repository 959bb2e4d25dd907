"""The types that a project spells out: in casts, in literals, for seeds and in contracts."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, build_scope

from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.impact.references import column_name
from ods_engine.project.node import Node
from ods_engine.sql.columns.model import Certainty, Kind
from ods_engine.sql.parsing import UnreadableSqlError, parse

_LARGEST_INTEGER = 2**31 - 1


def promised_columns(node: Node, dialect: str) -> dict[str, str]:
    """The type of each column of an enforced contract, by the name that the warehouse compares."""
    columns = node.columns.values() if node.has_contract else ()
    return {declared_name(each, dialect): str(each.get("data_type") or "") for each in columns}


def declared_name(column: Mapping[str, Any], dialect: str) -> str:
    """The name of a column in YAML, as the warehouse compares it."""
    return column_name(str(column.get("name")), dialect, bool(column.get("quote")))


def declared_types(dataset: Dataset, dialect: str) -> dict[str, str]:
    """The type of each column for which a dataset's own query, or else its YAML, names one."""
    scope = _scope(dataset, dialect)
    casts = {name: scope and _cast(scope, name, dialect) for name in dataset.columns or ()}
    return _in_yaml(dataset, dialect) | {name: cast for name, cast in casts.items() if cast}


def type_origin(graph: LineageGraph, dataset: Dataset, column: str) -> tuple[str, str] | None:
    """Gives the type that a query gives a column, and the name of the dataset that sets it.

    None unless the column is passed on untouched from where its type is spelled out.
    """
    seen = set()
    while dataset.id not in seen and (scope := _scope(dataset, graph.dialect)):
        seen.add(dataset.id)
        if cast := _cast(scope, column, graph.dialect):
            return cast, dataset.name
        source = next((each.derivation for each in dataset.outputs if each.name == column), None)
        if source is None or source.certainty is not Certainty.EXACT or len(source.inputs) != 1:
            return None
        key, column, kind = source.inputs[0]
        dataset = graph.datasets[key]
        if kind is not Kind.IDENTITY:
            return None
        if declared := _in_yaml(dataset, graph.dialect).get(column):
            return declared, dataset.name
    return None


def _in_yaml(dataset: Dataset, dialect: str) -> dict[str, str]:
    if dataset.node is None:
        return {}
    seeded = dataset.node.config.get("column_types") or {}
    declared = {column_name(name, dialect): str(seeded[name]) for name in seeded}
    return declared | promised_columns(dataset.node, dialect)


def _scope(dataset: Dataset, dialect: str) -> Scope | None:
    """None for a union, whose type is the warehouse's choice."""
    try:
        trees = parse(dataset.sql, dialect) if dataset.sql and not dataset.is_opaque else []
        is_plain = len(trees) == 1 and not trees[0].find(exp.SetOperation)
        return build_scope(trees[0]) if is_plain else None
    except (UnreadableSqlError, SqlglotError, RecursionError):
        return None


@lru_cache(maxsize=64)
def _select_list(scope: Scope) -> dict[str, list[exp.Expr]]:
    """Its entries by lower-case name, with the stars under `*`. Empty if they don't tell."""
    query, items = scope.expression, defaultdict(list)
    if isinstance(query, exp.Select) and not scope.outer_columns and not query.find(exp.Pivot):
        for each in query.selects:
            items["*" if each.is_star else each.output_name.lower()].append(each)
    return items


def _cast(scope: Scope, column: str, dialect: str) -> str | None:
    """Follows the name down through the query's own CTEs and subqueries."""
    items = _select_list(scope)
    named, stars = (items.get(name, []) for name in (column.lower(), "*"))
    if len(named or stars) != 1:
        return None
    value = (named or stars)[0].unalias().unnest()
    if isinstance(value, exp.Cast):
        return value.to.sql(dialect).lower()
    if isinstance(value, exp.Literal):
        is_integer = value.is_int and int(value.name) <= _LARGEST_INTEGER
        return "text" if value.is_string else "integer" if is_integer else None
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

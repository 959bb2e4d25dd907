"""The joins in a project's compiled SQL, between its entities."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ods_engine.lineage.graph import EPHEMERAL_PREFIX, Dataset, LineageGraph
from ods_engine.sql.columns.model import ResolvedTable
from ods_engine.sql.joins import Join, find_joins
from ods_engine.sql.names import TableName
from ods_engine.sql.parsing import UnreadableSqlError

_MAY_JOIN = re.compile(r"\b(join|where)\b", re.IGNORECASE)


class Joins(NamedTuple):
    """A project's joins, and the models whose joins couldn't be read."""

    #: Each with the id of the model that makes it.
    found: list[tuple[str, Join]]
    diagnostics: list[str]


def read_joins(graph: LineageGraph, entities: Collection[str]) -> Joins:
    """Finds the joins of every model.

    Joins are followed through an ephemeral model that isn't one of `entities`.
    """
    joins = Joins([], [])
    for model in graph.queries:
        if not model.sql or not _MAY_JOIN.search(model.sql):
            continue
        try:
            found = joins_of(model, graph, entities)
        except UnreadableSqlError as error:
            joins.diagnostics.append(f"{model.id}: its joins weren't read, as {error}")
            continue
        # An incremental model compares new rows with its own; that relates nothing.
        joins.found.extend((model.id, j) for j in found if model.id not in (j.left, j.right))
    return joins


def joins_of(model: Dataset, graph: LineageGraph, entities: Collection[str]) -> list[Join]:
    """Finds one model's joins between `entities`. Raises UnreadableSqlError."""
    ancestry = graph.project.inlined_ancestry(graph.project.nodes[model.id])
    readable = dict.fromkeys([*(node.id for node in ancestry), *model.parents, model.id])
    datasets = [graph.datasets[key] for key in readable if key in entities]

    def find_table(name: TableName) -> ResolvedTable | None:
        matches = [dataset for dataset in datasets if _is_called(dataset, name)]
        is_one_table = len({dataset.relation or dataset.id for dataset in matches}) == 1
        return ResolvedTable(matches[0].id, matches[0].columns) if is_one_table else None

    return find_joins(model.sql or "", graph.dialect, find_table, EPHEMERAL_PREFIX)


def _is_called(dataset: Dataset, name: TableName) -> bool:
    if dataset.node is not None and dataset.is_ephemeral:
        names = (dataset.node.name, dataset.node.alias)
        return name[-1].lower() in (f"{EPHEMERAL_PREFIX}{each}".lower() for each in names)
    return (dataset.relation or ())[-len(name) :] == name

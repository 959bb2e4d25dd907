"""Lineage between relations, as a warehouse sees it: ephemeral models are folded away."""

from collections.abc import Iterator

from ods_engine.lineage.graph import Dataset, Edge, LineageGraph
from ods_engine.sql.columns.model import Input
from ods_engine.sql.columns.values import COMPOSED


class PhysicalLineage:
    """A view of the graph in which each ephemeral model is part of its readers."""

    def __init__(self, graph: LineageGraph) -> None:
        self._graph = graph
        #: For each ephemeral, the physical inputs of its columns, and under None of its rows.
        self._inlined: dict[str, dict[str | None, set[Input]]] = {}
        self._parents: dict[str, list[str]] = {}
        for dataset in graph.queries:
            if dataset.is_ephemeral:
                self._parents[dataset.id] = [parent.id for parent in self.parents(dataset)]
                inputs: dict[str | None, set[Input]] = {}
                for edge in self.edges_into(dataset):
                    item = Input(edge.source, edge.column, edge.kind)
                    inputs.setdefault(edge.output, set()).add(item)
                self._inlined[dataset.id] = inputs

    def parents(self, dataset: Dataset) -> list[Dataset]:
        """Lists the relations that a dataset reads, through any ephemeral models."""
        keys = (key for parent in dataset.parents for key in self._parents.get(parent, [parent]))
        return [self._graph.datasets[key] for key in dict.fromkeys(keys)]

    def edges_into(self, dataset: Dataset) -> list[Edge]:
        """Lists the edges into a dataset from real relations, each once."""
        return list(dict.fromkeys(self._edges(dataset)))

    def _edges(self, dataset: Dataset) -> Iterator[Edge]:
        for edge in self._graph.edges_into(dataset):
            if edge.source not in self._inlined:
                yield edge
                continue
            for table, column, kind in sorted(self._inlined[edge.source].get(edge.column, ())):
                yield Edge(table, column, dataset.id, edge.output, COMPOSED[edge.kind][kind])
        for use in dataset.uses:
            for table, column, kind in sorted(self._inlined.get(use.table, {}).get(None, ())):
                yield Edge(table, column, dataset.id, None, kind)

"""The graph as a document, whole or around some models and columns."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import networkx as nx

from ods_engine.lineage.graph import Edge, LineageGraph
from ods_engine.lineage.listing import Linker, column_edge
from ods_engine.results.lineage import LineageDocument, LineageNode, NodeEdge

#: A dataset's column, or with None its rows.
_End = tuple[str, str | None]
_Vertex = TypeVar("_Vertex")


def graph_document(
    graph: LineageGraph,
    link: Linker,
    focus: Sequence[str],
    upstream: int | None,
    downstream: int | None,
) -> LineageDocument:
    """Lists the graph's nodes and edges. With `focus`, only those within so many hops of it."""
    edges = [edge for dataset in graph.datasets.values() for edge in graph.edges_into(dataset)]
    whole, ends = set(graph.datasets), set[_End]()
    if focus:
        whole, ends = _focused(graph, edges, focus, upstream, downstream)
    kept = whole | {key for key, _ in ends}
    datasets = [dataset for key, dataset in graph.datasets.items() if key in kept]

    def is_kept(key: str, column: str | None) -> bool:
        return key in whole or (key, column) in ends

    return LineageDocument(
        nodes=[
            LineageNode(
                id=dataset.id,
                name=dataset.name,
                kind=dataset.kind,
                columns=[name for name in graph.column_names(dataset) if is_kept(dataset.id, name)],
                confidence=dataset.confidence,
                opaque=dataset.is_opaque,
                diagnostics=dataset.notes,
                layer=graph.layers[dataset.id],
                **link(dataset),
            )
            for dataset in datasets
        ],
        node_edges=[
            NodeEdge(source=parent, to=dataset.id, via="sql" if parent in read else "declared")
            for dataset in datasets
            for read in [{use.table for use in dataset.uses}]
            for parent in dataset.parents
            if parent in kept
        ],
        column_edges=[
            column_edge(edge)
            for edge in edges
            if is_kept(edge.source, edge.column) and is_kept(edge.target, edge.output)
        ],
    )


def _focused(
    graph: LineageGraph,
    edges: Iterable[Edge],
    focus: Sequence[str],
    upstream: int | None,
    downstream: int | None,
) -> tuple[set[str], set[_End]]:
    """The datasets to keep whole, and the single columns to keep."""
    datasets: nx.DiGraph[str] = nx.DiGraph()
    datasets.add_nodes_from(graph.datasets)
    datasets.add_edges_from((p, key) for key, each in graph.datasets.items() for p in each.parents)
    columns: nx.DiGraph[_End] = nx.DiGraph()
    columns.add_edges_from(((e.source, e.column), (e.target, e.output)) for e in edges)
    whole: set[str] = set()
    ends: set[_End] = set()
    for text in focus:
        dataset, column = graph.find_column(text, optional=True)
        if column is None:
            whole.update(_around(datasets, dataset.id, upstream, downstream))
        elif column in graph.column_names(dataset):
            columns.add_node((dataset.id, column))
            ends.update(_around(columns, (dataset.id, column), upstream, downstream))
        else:
            raise graph.no_such_column(dataset, column)
    return whole, ends


def _around(
    graph: "nx.DiGraph[_Vertex]", start: _Vertex, upstream: int | None, downstream: int | None
) -> Iterator[_Vertex]:
    yield from nx.single_source_shortest_path_length(graph, start, downstream)
    yield from nx.single_source_shortest_path_length(graph.reverse(copy=False), start, upstream)

"""Where each column comes from and where it goes. Each edge is listed once, never each path."""

from collections.abc import Callable, Iterable, Iterator

from ods_engine.lineage.graph import EDGE_KINDS, Dataset, Edge, LineageGraph
from ods_engine.results.lineage import (
    ColumnEdge,
    ColumnEnd,
    DownstreamUse,
    ModelColumn,
    ModelLineage,
    UpstreamColumn,
    UpstreamDataset,
    UpstreamInput,
)
from ods_engine.sql.columns.model import Certainty, Input, QueryAnalysis
from ods_engine.warehouses.links import Link

Linker = Callable[[Dataset], Link]


def model_lineage(graph: LineageGraph, model: Dataset, link: Linker) -> ModelLineage:
    """Lists the inputs of each of a model's columns, and of its rows."""
    analysis = model.analysis or QueryAnalysis()

    def inputs(items: Iterable[Input]) -> list[UpstreamInput]:
        return [
            UpstreamInput(
                column=f"{graph.datasets[table].name}.{name}",
                node=table,
                name=name,
                edge=EDGE_KINDS[kind],
            )
            for table, name, kind in items
        ]

    return ModelLineage(
        unique_id=model.id,
        name=model.name,
        confidence=model.confidence or "unknown",
        opaque=model.is_opaque,
        columns=[
            ModelColumn(
                name=column.name,
                inputs=inputs(column.derivation.inputs),
                confidence=model.confidence_of(column),
                volatile=column.derivation.volatile,
            )
            for column in analysis.columns
        ],
        row_inputs=inputs(analysis.rows.inputs),
        diagnostics=model.notes,
        **link(model),
    )


def upstream(
    graph: LineageGraph, dataset: Dataset, link: Linker, with_reach: bool
) -> UpstreamDataset:
    """Lists where each column of a seed or source is used; `with_reach`, however far down."""

    def use(edge: Edge) -> DownstreamUse:
        reader = graph.datasets[edge.target].name
        return DownstreamUse(
            column=reader if edge.output is None else f"{reader}.{edge.output}",
            node=edge.target,
            name=edge.output,
            edge=EDGE_KINDS[edge.kind],
            shapes_rows=edge.output is None,
        )

    reach = _Reach(graph) if with_reach else None
    return UpstreamDataset(
        unique_id=dataset.id,
        name=dataset.name,
        kind=dataset.kind,
        columns=[
            UpstreamColumn(
                name=name,
                used_by=[use(edge) for edge in graph.edges_from[dataset.id].get(name, ())],
                reaches=reach.of(dataset.id, name) if reach else None,
            )
            for name in graph.column_names(dataset)
        ],
        **link(dataset),
    )


def trail(graph: LineageGraph, dataset: Dataset) -> Iterator[Edge]:
    """Every edge that the dataset's values travel along."""
    pending = [(dataset.id, name) for name in graph.column_names(dataset)]
    seen = set(pending)
    for key, name in pending:
        for edge in graph.edges_from[key].get(name, ()):
            yield edge
            if edge.output is not None and (edge.target, edge.output) not in seen:
                seen.add((edge.target, edge.output))
                pending.append((edge.target, edge.output))


def column_edge(edge: Edge) -> ColumnEdge:
    """Converts an edge to its form in results."""
    return ColumnEdge(
        source=ColumnEnd(node=edge.source, column=edge.column),
        to=ColumnEnd(node=edge.target, column=edge.output),
        kind=EDGE_KINDS[edge.kind],
    )


class _Reach:
    """The columns whose contents a column can affect, through values or through rows."""

    def __init__(self, graph: LineageGraph) -> None:
        self._graph = graph
        self._labels = {
            key: {name: f"{dataset.name}.{name}" for name in graph.column_names(dataset)}
            for key, dataset in graph.datasets.items()
        }

    def of(self, key: str, name: str) -> list[str]:
        graph = self._graph
        # A name of None stands for the dataset's rows, and so for all of its columns.
        pending: list[tuple[str, str | None]] = [(key, name)]
        seen, touched = set(pending), set()
        for source, column in pending:
            following: list[tuple[str, str | None]]
            if column is None:
                following = [(reader.id, None) for reader in graph.readers[source]]
            else:
                edges = graph.edges_from[source].get(column, ())
                following = [(edge.target, edge.output) for edge in edges]
                if source not in touched:
                    touched.add(source)
                    following += self._unknown_readers(source)
            pending += (step for step in dict.fromkeys(following) if step not in seen)
            seen.update(following)
        labels: set[str] = set()
        for source, column in pending[1:]:
            of_source = self._labels[source]
            labels.update(of_source.values() if column is None else [of_source[column]])
        return sorted(labels)

    def _unknown_readers(self, key: str) -> Iterator[tuple[str, str | None]]:
        for reader in self._graph.readers[key]:
            if reader.is_opaque:
                yield reader.id, None
            else:
                for column in reader.outputs:
                    if column.derivation.certainty is Certainty.UNKNOWN:
                        yield reader.id, column.name

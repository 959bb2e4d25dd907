"""A lineage document as text. Names stay text in each format, whatever they hold."""

from collections.abc import Callable, Iterator
from itertools import count

import networkx as nx

from ods_engine.results.lineage import ColumnEnd, LineageDocument, LineageFormat
from ods_engine.utils.diagram_escaping import clean, dot_cell, dot_id, dot_label, mermaid_text


def render(document: LineageDocument, format: LineageFormat) -> Iterator[str]:
    """Yields the document's lines in that format, without their line ends."""
    return _RENDERERS[format](document)


def _json(document: LineageDocument) -> Iterator[str]:
    yield document.model_dump_json()


def _dot(document: LineageDocument) -> Iterator[str]:
    yield from ("digraph lineage {", "  rankdir=LR;", "  node [shape=box];")
    for node in document.nodes:
        style = ", style=dashed" if node.opaque else ""
        label = dot_label(node.name)
        yield f"  {dot_id(node.id)} [label={label}{style}];"
    for edge in document.node_edges:
        style = " [style=dashed]" if edge.via == "declared" else ""
        yield f"  {dot_id(edge.source)} -> {dot_id(edge.to)}{style};"
    yield "}"


def _dot_columns(document: LineageDocument) -> Iterator[str]:
    yield from ("digraph lineage {", "  rankdir=LR;", "  node [shape=plaintext];")
    ports: dict[tuple[str, str | None], str] = {}
    for node in document.nodes:
        cells = []
        for place, column in enumerate([None, *node.columns]):
            ports[node.id, column] = f"{dot_id(node.id)}:c{place}"
            text = dot_cell(column or node.name)
            shade = "" if place else ' bgcolor="lightgrey"'
            cells.append(f'<tr><td port="c{place}"{shade}>{text}</td></tr>')
        table = f'<table border="0" cellborder="1" cellspacing="0">{"".join(cells)}</table>'
        yield f"  {dot_id(node.id)} [label=<{table}>];"
    for edge in document.column_edges:
        style = "" if edge.kind.type == "direct" else " [style=dashed]"
        start, end = (ports[each.node, each.column] for each in (edge.source, edge.to))
        yield f"  {start} -> {end}{style};"
    joined = {(edge.source.node, edge.to.node) for edge in document.column_edges}
    for link in document.node_edges:
        if (link.source, link.to) not in joined:
            yield f"  {ports[link.source, None]} -> {ports[link.to, None]} [style=dotted];"
    yield "}"


def _mermaid(document: LineageDocument) -> Iterator[str]:
    yield "flowchart LR"
    handles = {node.id: f"n{place}" for place, node in enumerate(document.nodes)}
    for node in document.nodes:
        yield f'  {handles[node.id]}["{mermaid_text(node.name)}"]'
    for edge in document.node_edges:
        arrow = "-->" if edge.via == "sql" else "-.->"
        yield f"  {handles[edge.source]} {arrow} {handles[edge.to]}"


def _graphml(document: LineageDocument) -> Iterator[str]:
    def handle(end: ColumnEnd) -> str:
        return clean(end.node if end.column is None else f"{end.node}#{end.column}")

    graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()

    def add_edge(start: str, end: str, **data: str) -> None:
        # The key becomes the edge's id, which must be unique in the file.
        graph.add_edge(start, end, key=f"e{next(numbers)}", **data)

    numbers = count()
    for node in document.nodes:
        graph.add_node(clean(node.id), label=clean(node.name), kind=node.kind, opaque=node.opaque)
        for column in node.columns:
            key = handle(ColumnEnd(node=node.id, column=column))
            graph.add_node(key, label=clean(column), kind="column")
            add_edge(clean(node.id), key, type="has_column")
    for link in document.node_edges:
        add_edge(clean(link.source), clean(link.to), type="depends", subtype=link.via)
    for edge in document.column_edges:
        add_edge(handle(edge.source), handle(edge.to), **edge.kind.model_dump())
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield from nx.generate_graphml(graph)


_RENDERERS: dict[LineageFormat, Callable[[LineageDocument], Iterator[str]]] = {
    "json": _json,
    "dot": _dot,
    "dot-columns": _dot_columns,
    "mermaid": _mermaid,
    "graphml": _graphml,
}

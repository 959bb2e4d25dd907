"""Finds where a symbol is defined, and where it is used."""

from collections.abc import Callable, Iterator
from typing import Any

from ods_engine.features.editing.workspace import Place, Query, Workspace
from ods_engine.features.editing.yaml_columns import column_mentions, yaml_entries
from ods_engine.features.language.symbols import Column, Cte, Meaning
from ods_engine.project.graph import Macro
from ods_engine.project.jinja_tags import calls_in, refs_in
from ods_engine.project.node import Node
from ods_engine.sql.columns.mentions import Namer
from ods_engine.sql.columns.model import TableColumn
from ods_engine.utils.splices import line_end, word_spans


def definition(workspace: Workspace, meaning: Meaning) -> Place | None:
    """Finds a definition. That of a parent's column is where that parent first names it."""
    index = workspace.index
    if isinstance(meaning, Cte):
        return meaning.query.place(meaning.definition)
    if isinstance(meaning, Macro):
        path, (start, _) = workspace.macro_place(meaning)
        text = workspace.read(path)
        spans = word_spans(meaning.name, text, start) or [(start, start)]
        return Place(path, spans[0]) if text else None
    if isinstance(meaning, Node):
        path = index.path(meaning)
        entries = yaml_entries(workspace, path) if meaning.kind == "source" else ()
        names = filter(None, (entry.get("name") for nodes, entry in entries if meaning in nodes))
        return Place(path, next(((each.start, each.end) for each in names), (0, 0)))
    if not isinstance(meaning.root, TableColumn):
        return meaning.query and meaning.query.place(meaning.root)
    column = meaning.root
    for each_column, query, chain in origins(workspace, column):
        column = each_column
        if query and (spans := [each for each in chain if not isinstance(each, TableColumn)]):
            return query.place(spans[-1])
    if (node := workspace.project.nodes.get(column.table)) is None:
        return None
    text = workspace.read(path := index.path(node))
    in_header = word_spans(column.column, text, 0, line_end(text, 0)) if node.kind == "seed" else []
    places = (*(Place(path, span) for span in in_header), *_in_yaml(workspace, column, "name"))
    return places[0] if places else definition(workspace, node)


def origins(
    workspace: Workspace, column: TableColumn
) -> Iterator[tuple[TableColumn, Query | None, list[Namer]]]:
    """Yields a column and each above it that gave it its name, with its query and its namers."""
    for _ in workspace.graph.datasets:
        node = workspace.project.nodes.get(column.table)
        query = next(iter(workspace.queries(node)), None) if node else None
        outputs = query.mentions.outputs if query else []
        namer = next((each.namer for each in outputs if each.name == column.column), None)
        chain = query.mentions.chain(namer) if query else []
        yield column, query, chain
        if not chain or not isinstance(chain[-1], TableColumn):
            return
        column = chain[-1]


def references(workspace: Workspace, meaning: Meaning) -> Iterator[Place]:
    """Yields each use. A column's are those of its name, from where that is made to its last."""
    index = workspace.index
    if isinstance(meaning, Cte):
        ctes = meaning.query.mentions.ctes
        yield from (meaning.query.place(use) for use in ctes if ctes[use] == meaning.definition)
    elif isinstance(meaning, Column):
        yield from _column_references(workspace, meaning)
    else:
        readers = index.readers(meaning.id) if isinstance(meaning, Node) else []
        for path in dict.fromkeys([*index.own_files, *map(index.path, readers)]):
            if meaning.name not in (text := workspace.read(path)):
                continue
            if isinstance(meaning, Macro):
                spans = [span for name, span in calls_in(text) if index.macro(name) == meaning]
            else:
                calls = refs_in(text, anywhere=path.suffix != ".sql")
                spans = [call.name_span for call in calls if index.referred(call) == meaning]
            yield from (Place(path, span) for span in spans)


def _column_references(workspace: Workspace, meaning: Column) -> Iterator[Place]:
    columns: list[TableColumn] = []

    def uses(query: Query, is_root: Callable[[Any], bool]) -> Iterator[Place]:
        found = query.mentions
        for name, namer, _ in found.outputs:
            column = TableColumn(query.node.id, name)
            if namer and is_root(found.chain(namer)[-1]) and column not in columns:
                columns.append(column)
        return (query.place(span) for span in found.identifiers if is_root(found.chain(span)[-1]))

    root, query = meaning
    if isinstance(root, TableColumn):
        *_, (top, query, chain) = origins(workspace, root)
        root = chain[-1] if chain else top
        columns.append(top)
    if query and not isinstance(root, TableColumn):
        yield from uses(query, lambda namer: namer == root)
    for column in columns:
        yield from _in_yaml(workspace, column)
        for node in workspace.index.readers(column.table):
            for query in workspace.queries(node):
                yield from list(uses(query, column.__eq__))


def _in_yaml(workspace: Workspace, column: TableColumn, key: str | None = None) -> Iterator[Place]:
    node = workspace.project.nodes.get(column.table)
    for path, each in column_mentions(workspace, node, column.column) if node else ():
        if key in (None, each.keys[-1]):
            yield Place(path, each.span)

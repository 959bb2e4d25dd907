"""Finds what the name at a place in a file stands for."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ods_engine.features.editing.project_index import YAML_SUFFIXES
from ods_engine.features.editing.workspace import Query, Workspace
from ods_engine.features.editing.yaml_columns import yaml_entries, yaml_mentions
from ods_engine.project.graph import Macro
from ods_engine.project.jinja_tags import calls_in, refs_in, tags_in
from ods_engine.project.node import Node
from ods_engine.sql.columns.mentions import Namer
from ods_engine.sql.columns.model import TableColumn
from ods_engine.utils.splices import Span, word_at


class Cte(NamedTuple):
    """A CTE, by the span of its definition in a query's SQL."""

    query: Query
    definition: Span


class Column(NamedTuple):
    """A column, by what named it: a dataset's column, or an alias in `query`."""

    root: Namer
    query: Query | None = None

    @property
    def output(self) -> TableColumn | None:
        """The column of the query's own dataset that has this name from that root."""
        query = self.query
        for name, namer, _ in query.mentions.outputs if query else ():
            if query and query.mentions.chain(namer)[-1:] == [self.root]:
                return TableColumn(query.node.id, name)
        return None


Meaning = Node | Macro | Cte | Column


class Symbol(NamedTuple):
    """A name in a file, and what it stands for."""

    span: Span
    meaning: Meaning


def symbol_at(workspace: Workspace, path: Path, offset: int) -> Symbol | None:
    """Finds the symbol that an offset is in, or just after."""
    found = (
        each for each in _symbols(workspace, path, offset) if each.span[0] <= offset <= each.span[1]
    )
    return next(found, None)


def nodes_of(workspace: Workspace, path: Path) -> list[Node]:
    """The nodes whose SQL a file holds. A file that dbt hasn't parsed yet gets a stand-in."""
    if path.suffix != ".sql":
        return []
    if nodes := workspace.index.nodes_in(path):
        return nodes
    text, model = workspace.read(path), next(iter(workspace.project.of_kind("model")), None)
    if model is None or any(
        t.keyword in ("macro", "test", "materialization") for t in tags_in(text)
    ):
        return []
    entry = {
        "original_file_path": str(path),
        "raw_code": " ",
        "package_name": workspace.project.name,
    }
    return [replace(model, id=f"new.{path}", name=path.stem, parents=(), manifest_entry=entry)]


def _symbols(workspace: Workspace, path: Path, offset: int) -> Iterator[Symbol]:
    index, text = workspace.index, workspace.read(path)
    for call in refs_in(text, anywhere=path.suffix != ".sql"):
        if call.span[0] <= offset < call.span[1] and (node := index.referred(call)):
            yield Symbol(call.name_span, node)
            yield Symbol(call.span, node)
    for name, span in calls_in(text):
        if span[0] <= offset <= span[1] and (macro := index.macro(name)):
            yield Symbol(span, macro)
    if path.suffix in YAML_SUFFIXES:
        for nodes, entry in yaml_entries(workspace, path):
            yield from (
                Symbol((n.start, n.end), nodes[0]) for n in filter(None, [entry.get("name")])
            )
        word = text[slice(*word_at(text, offset))]
        for each in yaml_mentions(workspace, path, word) if word else ():
            if dataset := each.nodes and workspace.graph.datasets.get(each.nodes[0].id):
                column = TableColumn(dataset.id, workspace.graph.spell(dataset, word))
                yield Symbol(each.span, Column(column))
    for query in (query for node in nodes_of(workspace, path) for query in workspace.queries(node)):
        found = query.mentions
        for span in found.identifiers:
            place = query.map.source(span)
            if place is None or not place[0] <= offset <= place[1]:
                continue
            if span in found.ctes:
                yield Symbol(place, Cte(query, found.ctes[span]))
            elif span in found.namers or found.is_alias(span):
                yield Symbol(place, Column(found.chain(span)[-1], query))

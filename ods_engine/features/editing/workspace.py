"""A parsed project as its files read now, saved or not."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ods_engine.features.editing.project_index import ProjectIndex
from ods_engine.project.graph import Macro
from ods_engine.project.jinja_tags import tags_in
from ods_engine.project.node import Node
from ods_engine.project.project_files import MAX_YAML_BYTES, load_yaml
from ods_engine.project.source_map import SourceMap, Template
from ods_engine.project.yaml_tree import YamlNode, yaml_tree
from ods_engine.sql.columns.mentions import Mentions, find_mentions
from ods_engine.sql.columns.model import ResolvedTable, TableColumns, TableLookup
from ods_engine.sql.names import TableName
from ods_engine.utils.splices import Span, word_spans

#: A file's bytes come back as they were, even if they aren't UTF-8.
BYTES_KEPT = "surrogateescape"


class Place(NamedTuple):
    """A span of a file's text, which doesn't count a byte order mark."""

    path: Path
    span: Span = (0, 0)


class Query(NamedTuple):
    """One rendering of a node's code, with its column names resolved."""

    node: Node
    path: Path
    map: SourceMap
    mentions: Mentions

    def place(self, span: Span) -> Place:
        """Where some of its SQL comes from."""
        return Place(self.path, self.map.place(span))


class Workspace:
    """The project with some unsaved texts. It keeps what it reads, so make one for each edit."""

    def __init__(
        self,
        index: ProjectIndex,
        unsaved: Mapping[Path, str] | None = None,
        listings: Mapping[str, TableColumns] | None = None,
    ) -> None:
        """`listings` has the columns of some sources, where those are newer than the graph's."""
        self._listings = listings or {}
        self.index, self.graph, self.project = index, index.graph, index.project
        self._texts = {index.known_path(path): text for path, text in (unsaved or {}).items()}
        self._open = list(self._texts)
        self._queries: dict[str, list[Query]] = {}
        self._columns: dict[str, TableColumns | None] = {}
        self._trees: dict[Path, YamlNode] = {}

    def read(self, path: Path) -> str:
        """A file's text. Empty if it is missing or too large."""
        if path not in self._texts:
            self._texts[path] = read_text(path)
        return self._texts[path]

    def yaml(self, path: Path) -> YamlNode:
        """A file's YAML. Empty if it isn't valid."""
        if path not in self._trees:
            self._trees[path] = YamlNode(0, 0)
            with suppress(ValueError, RecursionError):
                load_yaml(text := self.read(path))
                self._trees[path] = yaml_tree(text)
        return self._trees[path]

    def template(self, node: Node, text: str | None = None) -> Template:
        """A node's code, in its file's text or in another."""
        path = self.index.path(node)
        if path.suffix != ".sql":
            return Template(node.code)
        text = self.read(path) if text is None else text
        edges = (tag for tag in tags_in(text) if tag.keyword in ("snapshot", "endsnapshot"))
        for first, last in pairwise(edges):
            if word_spans(node.name, text, first.start, first.end):
                return Template(text, (first.end, last.start))
        return Template(text)

    def macro_place(self, macro: Macro) -> Place:
        """Where a macro's code is written."""
        text = self.read(path := self.index.path(macro))
        start = max(text.find(macro.code.partition("\n")[0].rstrip()), 0)
        length = len(macro.code) + macro.code.count("\n") * ("\r\n" in text)
        return Place(path, (start, start + length))

    def queries(self, node: Node) -> list[Query]:
        """Resolves the names in a node's SQL, once for each branch. Empty if it doesn't render."""
        if node.id not in self._queries:
            has_sql = node.code and not (node.is_python or node.test_metadata)
            self._queries[node.id] = self.draft(node, self.template(node)) if has_sql else []
        return self._queries[node.id]

    def draft(self, node: Node, template: Template) -> list[Query]:
        """The same for any code in the node's place."""
        path, find_table = self.index.path(node), self.table_lookup(node)
        return [
            Query(node, path, each, find_mentions(each.sql, self.graph.dialect, find_table))
            for each in self.index.render(node, template)
        ]

    def table_lookup(self, node: Node) -> TableLookup:
        """Gives the dataset and the columns of each table name in a node's SQL."""
        find = self.index.table_finder(node)

        def find_table(name: TableName) -> ResolvedTable:
            if dataset := find(name):
                return ResolvedTable(dataset.id, self.columns(dataset.id))
            return ResolvedTable(".".join(name), None)

        return find_table

    def columns(self, key: str) -> TableColumns | None:
        """A dataset's columns, after the unsaved edits at and above it."""
        dataset = self.graph.datasets[key]
        if key not in self._reached or dataset.node is None or dataset.kind != "model":
            return self._listings.get(key, dataset.columns)
        if key not in self._columns:
            # An incremental model reads itself.
            self._columns[key] = saved = dataset.columns
            stars = {table for each in dataset.outputs for table, _ in each.starred_from}
            is_moved = any(self.columns(t) != self.graph.datasets[t].columns for t in stars)
            for query in self.queries(dataset.node)[:1] if key in self._edited or is_moved else ():
                if (names := output_names(query.mentions)) is not None:
                    names += dataset.stored_only
                    self._columns[key] = {name: (saved or {}).get(name) for name in names}
        return self._columns[key]

    def is_edited(self, node: Node) -> bool:
        """Whether its code is not the one that dbt parsed."""
        now, parsed = self.template(node).code, node.code.removeprefix("\ufeff")
        return now.strip().splitlines() != parsed.strip().splitlines()

    @cached_property
    def _edited(self) -> set[str]:
        nodes = (node for path in self._open for node in self.index.nodes_in(path))
        return {node.id for node in nodes if node.kind == "model" and self.is_edited(node)}

    @cached_property
    def _reached(self) -> set[str]:
        return self._edited | self.graph.below([*self._edited, *self._listings])


def output_names(mentions: Mentions) -> list[str] | None:
    """The columns of a query's result, if it is whole and all of them are known."""
    is_known = mentions.outputs and mentions.open_tables is None
    return [each.name for each in mentions.outputs] if is_known else None


def read_text(path: Path) -> str:
    """A file's text with its own line ends, and without a byte order mark."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_YAML_BYTES:
            return path.read_bytes().decode("utf-8-sig", BYTES_KEPT)
    return ""

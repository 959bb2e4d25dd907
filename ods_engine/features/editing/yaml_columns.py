"""Finds where a YAML file names a column: in its entry, in tests, in configs and in fixtures."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ods_engine.features.editing.workspace import Workspace
from ods_engine.project.jinja_tags import refs_in
from ods_engine.project.node import Node
from ods_engine.project.yaml_tree import YamlNode
from ods_engine.utils.splices import Span, word_spans

#: Config, and the arguments of common tests, whose values are columns or SQL over them.
COLUMN_KEYS = re.compile(
    r".*(column|expression|condition|_by$|field$|predicates).*"
    r"|where|filter|unique_key|updated_at|check_cols|event_time|sort|dist|indexes",
    re.IGNORECASE,
)
#: Keys whose values are prose, data or settings.
_NO_COLUMNS = {
    *("description", "label", "meta", "tags", "docs", "group", "access", "owner", "loader"),
    *("values", "value_set", "data_type", "type", "severity", "datepart", "period", "granularity"),
    *("alias", "schema", "database", "identifier", "materialized", "strategy", "test_name"),
    *("incremental_strategy", "agg", "name", "to", "compare_model", "model", "relation"),
    *("data_tests", "tests"),
}
#: In a test or a constraint that refers to another model, the keys that are about only one.
_OF_OTHER = re.compile(r"field|to_\w+|compare_(?!columns)\w+")
_OF_OWN = re.compile(r"column_name|columns|from_condition|where|config|expression|row_condition")


class YamlMention(NamedTuple):
    """One place at which a YAML file names a column."""

    span: Span
    #: The nodes whose column it is, or may be.
    nodes: Sequence[Node]
    #: The keys that lead to it from its node's entry.
    keys: tuple[str, ...]
    #: Whether the word can be replaced, and nothing else changes.
    is_editable: bool
    is_quoted: bool = False


def yaml_entries(workspace: Workspace, path: Path) -> Iterator[tuple[list[Node], YamlNode]]:
    """Yields each entry of a file that describes nodes, with those. Versions share one."""
    root, by_name = workspace.yaml(path), workspace.index.by_name
    entries = [(k, "", e) for k in ("model", "seed", "snapshot") for e in root.items(f"{k}s")]
    entries += (
        ("source", s.name or "", e) for s in root.items("sources") for e in s.items("tables")
    )
    for kind, source, entry in entries:
        nodes = [
            n
            for n in by_name.get(entry.name or "", ())
            if (n.kind, n.source_name) == (kind, source)
        ]
        if nodes := [n for n in nodes if workspace.index.yaml_path(n) == path] or nodes:
            yield nodes, entry


def yaml_mentions(workspace: Workspace, path: Path, column: str) -> Iterator[YamlMention]:
    """Yields each mention of a column of this name, of whichever node."""
    if not word_spans(column, workspace.read(path)):
        return
    finder, root = _Finder(workspace, workspace.read(path), column), workspace.yaml(path)
    for nodes, entry in yaml_entries(workspace, path):
        yield from finder.visit(entry, nodes, (), len(nodes) == 1)
        # What a source says of freshness holds for each of its tables.
        for source in (each for each in root.items("sources") if entry in each.items("tables")):
            for key, value in source.pairs:
                if key.text in ("config", "freshness", "loaded_at_field"):
                    yield from finder.visit(value, nodes, (str(key.text),), False)
    for model in root.items("semantic_models"):
        for each in (
            each for part in ("entities", "dimensions", "measures") for each in model.items(part)
        ):
            if named := each.get("expr") or each.get("name"):
                yield from finder.visit(
                    named, finder.referred(model.get("model")), ("expr",), False
                )
    for test in root.items("unit_tests"):
        models = [
            n
            for n in workspace.index.by_name.get(test.value("model") or "", ())
            if n.kind == "model"
        ]
        for fixture in (*test.items("given"), *filter(None, [test.get("expect")])):
            yield from finder.in_rows(fixture, finder.referred(fixture.get("input")) or models)


class _Finder(NamedTuple):
    workspace: Workspace
    text: str
    column: str

    def referred(self, node: YamlNode | None) -> list[Node]:
        calls = refs_in(node.text or "", anywhere=True) if node else ()
        return list(filter(None, map(self.workspace.index.referred, calls)))

    def visit(
        self, node: YamlNode, nodes: Sequence[Node], keys: tuple[str, ...], is_sure: bool
    ) -> Iterator[YamlMention]:
        if node.text is not None:
            if keys[-1] not in _NO_COLUMNS:
                is_known = bool(COLUMN_KEYS.fullmatch(keys[-1]))
                yield from self._in_scalar(node, nodes, keys, is_sure and is_known)
            return
        for child in () if node.is_mapping else node.children:
            yield from self.visit(child, nodes, keys, is_sure)
        others = [n for key in ("to", "compare_model") for n in self.referred(node.get(key))]
        for key, value in node.pairs:
            name = key.text or ""
            if keys[-1:] in (("column_types",), ("+column_types",)):
                yield from self._in_scalar(key, nodes, keys, is_sure)
            elif (*keys[-1:], name) == ("columns", "name"):
                found = self._in_scalar(value, nodes, (*keys, name), is_sure, is_whole=True)
                yield from (
                    each._replace(is_quoted=node.value("quote") == "true") for each in found
                )
            elif name in _NO_COLUMNS and name not in ("data_tests", "tests"):
                continue
            elif others and _OF_OTHER.fullmatch(name):
                yield from self.visit(value, others, (*keys, name), True)
            elif others and not _OF_OWN.fullmatch(name):
                yield from self.visit(value, [*nodes, *others], (*keys, name), False)
            else:
                yield from self.visit(value, nodes, (*keys, name), is_sure)

    def in_rows(self, fixture: YamlNode, nodes: Sequence[Node]) -> Iterator[YamlMention]:
        rows, is_sure = fixture.get("rows"), len(nodes) == 1
        for key, _ in (pair for row in fixture.items("rows") for pair in row.pairs):
            yield from self._in_scalar(key, nodes, ("rows",), is_sure, is_whole=True)
        if rows and rows.text:
            is_csv = fixture.value("format") == "csv"
            is_named = word_spans(self.column, rows.text.strip().partition("\n")[0]) or not is_csv
            found = list(self._in_scalar(rows, nodes, ("rows",), is_sure and is_csv))
            yield from found[: 1 if is_csv else None] if is_named else ()

    def _in_scalar(
        self,
        node: YamlNode,
        nodes: Sequence[Node],
        keys: tuple[str, ...],
        is_sure: bool,
        is_whole: bool = False,
    ) -> Iterator[YamlMention]:
        value = node.text or ""
        spans = word_spans(self.column, self.text, node.start, node.end)
        if not word_spans(self.column, value) or (
            is_whole and value.strip('"`').lower() != self.column.lower()
        ):
            return
        is_sure &= not node.is_shared and not re.search(r"\{[{%]|\bselect\b", value, re.IGNORECASE)
        quote = "''" if self.text.startswith("'", node.start) else "'"
        # An alias stands for a text that is written elsewhere.
        for start, end in spans or [(node.start, node.end)]:
            is_data = self.text.count(quote, node.start + (quote == "''"), start) % 2
            if not is_data and not self.text.startswith("(", end):
                yield YamlMention((start, end), nodes, keys, is_sure and bool(spans))

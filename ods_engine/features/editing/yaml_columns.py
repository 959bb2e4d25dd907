"""Finds where a YAML file names a column: in its entry, in tests, in configs and in fixtures."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sqlglot import exp

from ods_engine.features.editing.project_index import REFERABLE, YAML_SUFFIXES
from ods_engine.features.editing.query_rename import spelled
from ods_engine.features.editing.workspace import Workspace
from ods_engine.project.jinja_tags import refs_in
from ods_engine.project.node import Node
from ods_engine.project.yaml_tree import YamlNode, scalar
from ods_engine.sql.columns.mentions import span_of
from ods_engine.sql.parsing import UnreadableSqlError, parse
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
    *("on_schema_change", "on_configuration_change", "batch_size", "hard_deletes", "format"),
    *("grants", "labels", "packages", "location", "pre-hook", "post-hook", "pre_hook", "post_hook"),
}
#: A value that is a whole table.
_TABLE = re.compile(r"\s*(\{\{\s*)?(ref|source)\s*\([^()]*\)[\s}]*")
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
    #: It is read in the case in which it is written.
    is_quoted: bool = False
    #: It is a whole YAML value, with no quotes around it.
    is_bare: bool = False

    def renamed(self, new: str, dialect: str) -> str | None:
        """Gives the text that takes its place. None if it can't be edited."""
        word = new if self.is_quoted else spelled(new, dialect)
        if not (self.is_editable and word.isidentifier()):
            return None
        return scalar(str(word)) if self.is_bare else word


def column_uses(column: str, value: str, dialect: str) -> dict[Span, bool]:
    """Finds a column in a setting, which is a name or some SQL. True marks where that is sure."""
    spans = word_spans(column, value)
    if not spans or value.strip().lower() == column.lower():
        return dict.fromkeys(spans, True)
    is_simple = not re.search(r"\{[{%]|\bselect\b", value, re.IGNORECASE)
    # A column's test may have only the end of a condition, as in `> 0`.
    for start in ("select 1 order by ", "select 1 order by 0 ") if is_simple else ():
        try:
            trees = parse(start + value, dialect)
        except UnreadableSqlError:
            continue
        uses = {}
        for each in (each for tree in trees for each in tree.find_all(exp.Column)):
            # After a dot comes a struct's field, unless dbt's own alias is before it.
            parts = [p for p in each.parts if not p.name.lower().startswith("dbt_internal_")]
            for part in parts:
                if part.name.lower() == column.lower() and (span := span_of(part)):
                    for found in word_spans(column, value, *(at - len(start) for at in span)):
                        uses[found] = part is parts[0]
        return dict(sorted(uses.items()))
    return dict.fromkeys(spans, False)


def config_values(config: Any) -> Iterator[str]:
    """Yields the texts in some config that may name columns."""
    if isinstance(config, str):
        yield config
    elif isinstance(config, list):
        yield from (text for each in config for text in config_values(each))
    elif isinstance(config, Mapping):
        for key in config.keys() - _NO_COLUMNS:
            yield from config_values(
                [*(config[key] or ())] if key == "column_types" else config[key]
            )


def yaml_entries(workspace: Workspace, path: Path) -> Iterator[tuple[list[Node], YamlNode]]:
    """Yields each entry of a file that describes nodes, with those. Versions share one."""
    root, by_name = workspace.yaml(path), workspace.index.by_name
    entries = [(k, "", e) for k in REFERABLE for e in root.items(f"{k}s")]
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


def column_mentions(
    workspace: Workspace, node: Node, column: str
) -> Iterator[tuple[Path, YamlMention]]:
    """Yields each mention of a node's column in the project's YAML, with its file."""
    for path in workspace.index.own_files:
        if path.suffix in YAML_SUFFIXES and node.name in workspace.read(path):
            found = yaml_mentions(workspace, path, column)
            yield from ((path, each) for each in found if node in each.nodes)


def yaml_mentions(workspace: Workspace, path: Path, column: str) -> Iterator[YamlMention]:
    """Yields each mention of a column of this name, of whichever node."""
    if not word_spans(column, workspace.read(path)):
        return
    finder, root = _Finder(workspace, workspace.read(path), column), workspace.yaml(path)
    for nodes, entry in yaml_entries(workspace, path):
        # A semantic model in the entry takes its own names from the columns.
        is_sure = len(nodes) == 1 and entry.get("semantic_model") is None
        yield from finder.visit(entry, nodes, (), is_sure)
        # What a source says of freshness holds for each of its tables.
        for source in (each for each in root.items("sources") if entry in each.items("tables")):
            for key, value in source.pairs:
                if key.text in ("config", "freshness", "loaded_at_field"):
                    yield from finder.visit(value, nodes, (str(key.text),), False)
    for model in root.items("semantic_models"):
        nodes = finder.referred(model.get("model"))
        for each in (
            *model.items("entities"),
            *model.items("dimensions"),
            *model.items("measures"),
        ):
            if named := each.get("expr") or each.get("name"):
                yield from finder.visit(named, nodes, ("expr",), False)
    for test in root.items("unit_tests"):
        namesakes = workspace.index.by_name.get(test.value("model") or "", ())
        models = [each for each in namesakes if each.kind == "model"]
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
                yield from self._in_sql(node, nodes, keys, is_sure and is_known)
            return
        for child in () if node.is_mapping else node.children:
            yield from self.visit(child, nodes, keys, is_sure)
        tables = [v for k, v in node.pairs if k.text == "to" or _TABLE.fullmatch(v.text or "")]
        others = [each for table in tables for each in self.referred(table)]
        for key, value in node.pairs:
            name = key.text or ""
            inner = (*keys, name)
            if keys[-1:] == ("column_types",):
                yield from self._in_name(key, nodes, keys, is_sure)
            elif inner[-2:] == ("columns", "name") and node.value("quote") in ("true", "True"):
                found = self._in_name(value, nodes, inner, is_sure)
                yield from (each._replace(is_quoted=True) for each in found)
            elif inner[-2:] == ("columns", "name"):
                yield from self._in_sql(value, nodes, inner, is_sure)
            elif name in _NO_COLUMNS or value in tables:
                continue
            elif not (tables and keys) or _OF_OWN.fullmatch(name):
                yield from self.visit(value, nodes, inner, is_sure)
            elif _OF_OTHER.fullmatch(name) and len(others) == 1:
                yield from self.visit(value, others, inner, True)
            else:
                yield from self.visit(value, [*nodes, *others], inner, False)

    def in_rows(self, fixture: YamlNode, nodes: Sequence[Node]) -> Iterator[YamlMention]:
        rows, is_sure = fixture.get("rows"), len(nodes) == 1
        for key, _ in (pair for row in fixture.items("rows") for pair in row.pairs):
            yield from self._in_name(key, nodes, ("rows",), is_sure)
        if rows and rows.text and fixture.value("format") == "csv":
            span = header_span(self.column, rows.text, ",")
            yield from self._mentions(rows, nodes, ("rows",), {span: is_sure} if span else {})
        elif rows and rows.text:
            yield from self._in_sql(rows, nodes, ("rows",), False)

    def _in_name(
        self, node: YamlNode, nodes: Sequence[Node], keys: tuple[str, ...], is_sure: bool
    ) -> Iterator[YamlMention]:
        is_column = (node.text or "").strip('"`').lower() == self.column.lower()
        spans = word_spans(self.column, node.text or "") if is_column else []
        return self._mentions(node, nodes, keys, dict.fromkeys(spans, is_sure))

    def _in_sql(
        self, node: YamlNode, nodes: Sequence[Node], keys: tuple[str, ...], is_sure: bool
    ) -> Iterator[YamlMention]:
        uses = column_uses(self.column, node.text or "", self.workspace.graph.dialect)
        uses = {span: is_sure and is_column for span, is_column in uses.items()}
        return self._mentions(node, [*nodes, *self.referred(node)], keys, uses)

    def _mentions(
        self, node: YamlNode, nodes: Sequence[Node], keys: tuple[str, ...], uses: dict[Span, bool]
    ) -> Iterator[YamlMention]:
        """Finds in the file some spans of a scalar's value."""
        value, whole = node.text or "", (node.start, node.end)
        read, written = word_spans(self.column, value), word_spans(self.column, self.text, *whole)
        # An alias or an escape can hide the word.
        places = dict(zip(read, written, strict=True)) if len(read) == len(written) else {}
        for span, is_sure in uses.items():
            is_editable = is_sure and span in places and not node.is_shared
            is_quoted = value.endswith(('"', "`"), 0, span[0]) and keys != ("rows",)
            place = places.get(span, whole)
            yield YamlMention(place, nodes, keys, is_editable, is_quoted, is_bare=place == whole)


def header_span(column: str, csv: str, delimiters: str) -> Span | None:
    """Finds a column in the first line of some CSV."""
    field = rf"""\s*(?:.*[{delimiters}])?[ "]*({re.escape(column)})[ "]*(?:[{delimiters}\r\n]|\Z)"""
    return found.span(1) if (found := re.match(field, csv, re.IGNORECASE)) else None

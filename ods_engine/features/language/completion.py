"""Lists what can be typed at a place: refs, sources, macros, CTEs and the columns in scope."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from sqlglot import exp

from ods_engine.features.editing.query_rename import spelled
from ods_engine.features.editing.workspace import Query, Workspace
from ods_engine.features.language.symbols import nodes_of
from ods_engine.lineage.impact.declared_types import declared_name
from ods_engine.project.jinja_reach import dbt_packages
from ods_engine.project.jinja_tags import refs_in, strings_of, tags_in
from ods_engine.project.node import Node
from ods_engine.project.source_map import Template
from ods_engine.sql.columns.mentions import named_columns
from ods_engine.sql.columns.model import UNNAMED, TableColumn
from ods_engine.utils.splices import line_start, word_at

_IN_CALL = re.compile(r"""\b(ref|source)\s*\(\s*(?:['"]([^'"]*)['"]\s*,\s*)?['"][\w.-]*$""")
_QUALIFIER = re.compile(r"(\w+)\.$")
_AFTER_FROM = re.compile(r"\b(from|join)\s+$", re.IGNORECASE)
_CTE = re.compile(r"(\w+)\s+as\s*\(", re.IGNORECASE)
_HERE = "ods_cursor"
#: Ways to finish what is being typed, so that the query parses.
_ENDINGS = ("{}", "{},", ", {}", "{})", "{} then 1 end", "{}))")


class Completion(NamedTuple):
    """One thing to type."""

    label: str
    kind: Literal["table", "macro", "column"]
    detail: str | None = None


def completions(workspace: Workspace, path: Path, offset: int) -> list[Completion]:
    """Lists all that fits at an offset. The editor narrows that to what has been typed."""
    found: dict[str, Completion] = {}
    for each in _completions(workspace, path, offset):
        found.setdefault(each.label, each)
    return list(found.values())


def _completions(workspace: Workspace, path: Path, offset: int) -> Iterable[Completion]:
    text, project = workspace.read(path), workspace.project
    start = word_at(text, offset)[0]
    before = text[max(start - 200, 0) : start]
    qualifier = dotted[1] if (dotted := _QUALIFIER.search(before)) else None
    if call := _IN_CALL.search(text, line_start(text, offset), offset):
        nodes = [node for nodes in workspace.index.by_name.values() for node in nodes]
        if call[1] == "ref":
            nodes = [n for n in nodes if n.kind != "source" and call[2] in (None, n.package_name)]
        elif call[2] is None:
            return [Completion(n.source_name, "table", "source") for n in nodes if n.source_name]
        else:
            nodes = [node for node in nodes if node.source_name == call[2]]
        return [Completion(node.name, "table", node.materialized) for node in nodes]
    tag = next((t for t in tags_in(text) if t.start < offset < t.end + (not t.keyword)), None)
    if tag and tag.keyword != "{#" and not any(a <= offset <= b for a, b in strings_of(text, tag)):
        return _macros(workspace, qualifier, dbt_packages(project))
    if _AFTER_FROM.search(before):
        return [Completion(name, "table", "CTE") for name in _CTE.findall(text, 0, offset)]
    for node in nodes_of(workspace, path):
        first, last = workspace.template(node).span
        if first <= offset <= last:
            found = _in_scope(workspace, node, text, offset)
            return (
                found
                or _as_saved(workspace, node, qualifier)
                or _of_parents(workspace, text, qualifier)
            )
    return []


def _macros(workspace: Workspace, package: str | None, built_in: set[str]) -> Iterator[Completion]:
    if package is None:
        yield from (Completion(name, "macro", "dbt") for name in ("ref", "source", "var", "config"))
    for macro in workspace.project.macros.values():
        is_called = "__" not in macro.name and not macro.name.startswith(
            ("test_", "materialization_")
        )
        if is_called and macro.package == (package or workspace.project.name):
            yield Completion(macro.name, "macro", macro.package)
        elif is_called and package is None and macro.package not in built_in:
            yield Completion(f"{macro.package}.{macro.name}", "macro", macro.package)


def _in_scope(workspace: Workspace, node: Node, text: str, offset: int) -> list[Completion]:
    """Writes a made-up name at the cursor, and sees where the analysis looks for it."""
    start, end = word_at(text, offset)
    for ending in _ENDINGS:
        draft = text[:start] + ending.format(_HERE) + text[end:]
        queries = workspace.draft(node, workspace.template(node, draft))
        found = _seen_from(workspace, queries, lambda name: name.name == _HERE)
        if found or not queries:
            return found
    return []


def _as_saved(workspace: Workspace, node: Node, qualifier: str | None) -> list[Completion]:
    """For SQL that is broken elsewhere too: what the qualifier meant when it was last saved."""
    queries = workspace.draft(node, Template(node.code)) if qualifier else []
    return _seen_from(
        workspace, queries, lambda name: getattr(name.parent, "table", None) == qualifier
    )


def _seen_from(
    workspace: Workspace, queries: list[Query], is_place: Callable[[exp.Identifier], bool]
) -> list[Completion]:
    """The columns among which some names were looked for."""
    found = []
    for mentions in (each.mentions for each in queries):
        spans = (span for span, name in mentions.identifiers.items() if is_place(name))
        for relation in (each for span in spans for each in mentions.scopes.get(span, ())):
            for name, namer, _ in named_columns(relation):
                root = mentions.chain(namer)[-1] if namer else None
                table = root.table if isinstance(root, TableColumn) else ""
                if name.lower() != _HERE and not name.startswith(UNNAMED):
                    found.append(_column(workspace, name, table))
            for key in sorted(relation.stars) if relation.rest else ():
                found += _of_dataset(workspace, key)
    return found


def _of_parents(workspace: Workspace, text: str, qualifier: str | None) -> Iterator[Completion]:
    """As a last resort, the columns of what the text refers to."""
    for call in refs_in(text):
        alias = re.match(r"\s*-?\}\}\s*(?:as\s+)?(\w*)", text[call.span[1] :][:200], re.IGNORECASE)
        names = (None, call.name, alias and alias[1])
        if qualifier in names and (node := workspace.index.referred(call)):
            yield from _of_dataset(workspace, node.id)


def _of_dataset(workspace: Workspace, key: str) -> list[Completion]:
    """Its columns, or else those that its YAML lists or its other readers name."""
    graph = workspace.graph
    if (dataset := graph.datasets.get(key)) is None:
        return []
    entries = dataset.node.columns.values() if dataset.node else ()
    others = [
        *(declared_name(each, graph.dialect) for each in entries),
        *graph.column_names(dataset),
    ]
    return [_column(workspace, name, key) for name in workspace.columns(key) or others]


def _column(workspace: Workspace, name: str, key: str) -> Completion:
    dataset = workspace.graph.datasets.get(key)
    parts = [(dataset.columns or {}).get(name), dataset.name] if dataset else []
    return Completion(
        spelled(name, workspace.graph.dialect), "column", " · ".join(filter(None, parts)) or None
    )

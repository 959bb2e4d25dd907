"""Plans what `document` and `test` add to a project's YAML."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from ods_engine.features.editing.change import Change
from ods_engine.features.editing.workspace import Place, Workspace
from ods_engine.features.editing.yaml_columns import yaml_entries
from ods_engine.features.editing.yaml_merge import merge_splices, merged
from ods_engine.features.erd.entity_graph import EntityGraph
from ods_engine.features.erd.snippets import Snippets
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.impact.declared_types import declared_name
from ods_engine.project.jinja_reach import has_jinja
from ods_engine.project.node import Node
from ods_engine.project.project_files import load_yaml
from ods_engine.sql.columns.model import UNNAMED, Certainty, Kind


class _Addition(NamedTuple):
    node: Node
    #: What it adds, for people.
    note: str
    document: dict[str, Any]


def add_descriptions(workspace: Workspace, chosen: Collection[str]) -> Change:
    """Gives each column that passes through unchanged the nearest description above it."""
    graph = workspace.graph
    snippets = Snippets(graph, EntityGraph(graph, infer=False).claims)
    additions = []
    for dataset in (each for each in graph.queries if each.id in chosen):
        node = dataset.node
        for column in (each.name for each in dataset.outputs if not each.name.startswith(UNNAMED)):
            found = described(graph, dataset, column)
            if node and found and found[0] is not node and (text := _as_written(workspace, *found)):
                origin = f"{graph.project.label(found[0])}.{found[1]['name']}"
                note = f"{dataset.name}.{column} gets the description of {origin}"
                document = snippets.document(dataset.id, column, {"description": text})
                additions.append(_Addition(node, note, document))
    return _added(workspace, snippets, additions)


def add_tests(workspace: Workspace, chosen: Collection[str], infer: bool) -> Change:
    """Adds the tests that `ods erd validate` proposes."""
    erd, nodes = EntityGraph(workspace.graph, infer), workspace.project.nodes
    gaps = (gap for gap in erd.gaps if gap.entity in chosen)
    additions = [_Addition(nodes[g.entity], g.message, load_yaml(g.yaml)) for g in gaps if g.yaml]
    return _added(workspace, Snippets(workspace.graph, erd.claims), additions)


def described(graph: LineageGraph, dataset: Dataset, column: str) -> tuple[Node, Any] | None:
    """Finds the nearest entry with a description, at a column or at one that it is a copy of."""
    for each, name in copied_from(graph, dataset, column):
        for entry in each.node.columns.values() if each.node else ():
            if (
                each.node
                and entry.get("description")
                and declared_name(entry, graph.dialect) == name
            ):
                return each.node, entry
    return None


def copied_from(
    graph: LineageGraph, dataset: Dataset, column: str
) -> Iterator[tuple[Dataset, str]]:
    """Yields a column, and then each one above whose values it has unchanged."""
    for _ in graph.datasets:
        yield dataset, column
        source = next((each.derivation for each in dataset.outputs if each.name == column), None)
        # Where a table's columns are unknown, a name that only it can have is still inferred.
        if source is None or source.certainty is Certainty.UNKNOWN or len(source.inputs) != 1:
            return
        key, column, kind = source.inputs[0]
        if kind is not Kind.IDENTITY:
            return
        dataset = graph.datasets[key]


def _as_written(workspace: Workspace, node: Node, entry: Any) -> str | None:
    """Its `doc()` call, if it has one. Rendered text with braces is not copied."""
    path = workspace.index.yaml_path(node) if workspace.index.is_own(node) else None
    for nodes, table in yaml_entries(workspace, path) if path else ():
        for column in table.items("columns") if node in nodes else ():
            if column.name == entry["name"] and (text := column.value("description")):
                return text
    return None if has_jinja(entry["description"]) else str(entry["description"])


def _added(workspace: Workspace, snippets: Snippets, additions: list[_Addition]) -> Change:
    change, index = Change(workspace), workspace.index
    by_file: defaultdict[Path, list[_Addition]] = defaultdict(list)
    for each in (each for each in additions if index.is_own(each.node)):
        by_file[index.yaml_path(each.node) or index.root / snippets.file(each.node.id)].append(each)
    for path, wanted in by_file.items():
        text, usable = workspace.read(path), wanted
        if not _can_add(text, wanted):
            usable = [each for each in wanted if _can_add(text, [each])]
            usable = usable if _can_add(text, usable) else []
        change.splices[path].update(merge_splices(text, _together(usable)) if usable else ())
        change.notes += (each.note for each in usable)
        if left := [each.note for each in wanted if each not in usable]:
            change.leave(
                Place(path), f"ODS can't edit this YAML safely, so add by hand: {'; '.join(left)}"
            )
    return change


def _together(additions: list[_Addition]) -> dict[str, Any]:
    return reduce(merged, (each.document for each in additions), {})


def _can_add(text: str, additions: list[_Addition]) -> bool:
    try:
        merge_splices(text, _together(additions))
    except ValueError:
        return False
    return True

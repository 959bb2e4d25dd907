"""Describes a symbol, as plain text."""

from ods_engine.features.editing.additions import copied_from, described
from ods_engine.features.editing.workspace import Workspace
from ods_engine.features.language.symbols import Column, Cte, Meaning
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.impact.declared_types import declared_name, type_origin
from ods_engine.project.graph import Macro
from ods_engine.project.jinja_tags import tags_in
from ods_engine.project.node import Node
from ods_engine.sql.columns.model import TableColumn
from ods_engine.utils.wording import listed

_NAMES_SHOWN = 8


def hover(workspace: Workspace, meaning: Meaning, word: str) -> str | None:
    """Describes what a word stands for."""
    if isinstance(meaning, Cte):
        return None
    if isinstance(meaning, Macro):
        opening = next((meaning.code[t.start : t.end] for t in tags_in(meaning.code)), meaning.name)
        return f"{opening}\n\nA macro of {meaning.package}."
    if isinstance(meaning, Node):
        columns = meaning.id in workspace.graph.datasets and workspace.columns(meaning.id)
        parts = [
            f"{workspace.project.label(meaning)} ({meaning.materialized})",
            meaning.description.strip(),
            columns and f"Columns: {listed(list(columns), 5 * _NAMES_SHOWN)}",
        ]
        return "\n\n".join(str(each) for each in parts if each)
    return _column(workspace.graph, meaning, word)


def _column_type(graph: LineageGraph, dataset: Dataset, column: str) -> str | None:
    """The type that the warehouse last showed or YAML gives, here or at its origin."""
    for each, name in copied_from(graph, dataset, column):
        entries = each.node.columns.values() if each.node else ()
        declared = (e.get("data_type") for e in entries if declared_name(e, graph.dialect) == name)
        if found := (each.columns or {}).get(name) or next(declared, None):
            return str(found)
    return None


def _column(graph: LineageGraph, meaning: Column, word: str) -> str:
    column = meaning.root if isinstance(meaning.root, TableColumn) else meaning.output
    dataset = graph.datasets.get(column.table) if column else None
    title, description = word, None
    if column and dataset:
        name = column.column
        kind = _column_type(graph, dataset, name)
        kind = kind or (type_origin(graph, dataset, name) or [None])[0]
        title = f"{dataset.name}.{name}" + (f": {kind}" if kind else "")
        description = (found := described(graph, dataset, name)) and found[1]["description"].strip()
    inputs = _inputs(graph, column) if column else []
    if meaning.query and not isinstance(meaning.root, TableColumn):
        value = meaning.query.mentions.values.get(meaning.root)
        inputs = sorted({TableColumn(*each[:2]) for each in value.inputs}) if value else inputs
    sources, seen = list(inputs), set(inputs)
    for each in sources:
        sources += (new := set(_inputs(graph, each)) - seen)
        seen |= new
    roots = sorted(each for each in sources if not _inputs(graph, each))
    lines = [f"From {_names(graph, inputs)}"] if inputs else []
    lines += [f"Originally from {_names(graph, roots)}"] if roots and roots != inputs else []
    return "\n\n".join(filter(None, [title, description, "\n".join(lines)]))


def _inputs(graph: LineageGraph, column: TableColumn) -> list[TableColumn]:
    outputs = dataset.outputs if (dataset := graph.datasets.get(column.table)) else ()
    found = (e for out in outputs if out.name == column.column for e in out.derivation.inputs)
    return sorted({TableColumn(each.table, each.column) for each in found})


def _names(graph: LineageGraph, columns: list[TableColumn]) -> str:
    names = (f"{graph.datasets[t].name if t in graph.datasets else t}.{c}" for t, c in columns)
    return listed(list(names), _NAMES_SHOWN)

"""Renames a model: its file, each `ref` to it, its YAML and its config in dbt_project.yml."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ods_engine.features.editing.change import Change
from ods_engine.features.editing.column_rename import checked_name, name_error, why_fixed
from ods_engine.features.editing.project_index import YAML_SUFFIXES
from ods_engine.features.editing.workspace import Place, Workspace
from ods_engine.features.editing.yaml_columns import yaml_entries
from ods_engine.project.jinja_tags import refs_in, strings_of, tags_in
from ods_engine.project.node import Node
from ods_engine.project.yaml_tree import YamlNode, scalar
from ods_engine.utils.splices import Span, Splice, word_spans

#: What can follow a table that has no alias.
_NO_ALIAS = re.compile(
    r"\s*([,);]|--|/\*|\{[%#]|\Z|(where|on|using|join|left|right|inner|full|cross|natural|group"
    r"|order|having|qualify|limit|union|except|intersect|window)\b)",
    re.IGNORECASE,
)


def rename_model(workspace: Workspace, model: Node, new: str) -> Change:
    """Plans the rename of a model. One that others rely on gets no edit, and a leftover."""
    index, change, path = workspace.index, Change(workspace), workspace.index.path(model)
    checked_name(new, workspace.graph.dialect)
    taken = {
        name.lower()
        for name, nodes in index.by_name.items()
        if any(n.kind != "source" for n in nodes)
    }
    if new.lower() in taken or any(
        p.stem == new and p.suffix == path.suffix for p in index.own_files
    ):
        raise name_error(f"the project already has a `{new}`")
    why = why_fixed(workspace, model) if model.kind == "model" else f"it is a {model.kind}"
    if why:
        change.leave(Place(path), f"{model.name} was not renamed: {why}")
        return change
    change.moves[path] = path.with_stem(new)
    follow_model(change, model, new)
    return change


def follow_model(change: Change, model: Node, new: str) -> None:
    """Adds the edits to all that names a model by its old name."""
    workspace, index, old = change.workspace, change.workspace.index, model.name
    moves_table = model.alias == old and not model.config.get("alias")
    change.notes.append(f"the model {old} becomes {new}")
    for path in index.own_files:
        if old not in (text := workspace.read(path)):
            continue
        calls = [c for c in refs_in(text, anywhere=path.suffix != ".sql") if c.name == old]
        own = [call for call in calls if index.referred(call) == model]
        change.splices[path].update(Splice(*call.name_span, new) for call in own)
        for node in _named_in_yaml(workspace, model, path) if path.suffix in YAML_SUFFIXES else ():
            if node.is_shared:
                change.leave(Place(path, (node.start, node.end)), f"a YAML anchor repeats `{old}`")
            else:
                change.splices[path].add(Splice(node.start, node.end, scalar(new)))
        for tag in tags_in(text) if path.suffix == ".sql" else ():
            is_table = any(tag.start < c.span[0] < tag.end for c in own) and tag.keyword == "{{"
            # Its columns are qualified by its table's name, so that name has to stay.
            if (
                is_table
                and moves_table
                and _NO_ALIAS.match(text, tag.end)
                and _qualifies(old, text)
            ):
                change.splices[path].add(Splice(tag.end, tag.end, f" as {old}"))
            for span in strings_of(text, tag):
                if text[slice(*span)] == old and not any(
                    _is_in(span, c.span) for c in refs_in(text)
                ):
                    change.leave(Place(path, span), f"Jinja may use `{old}` as the model's name")
    _leave_other_readers(change, model, moves_table)
    selectors = index.root / "selectors.yml"
    for span in word_spans(old, workspace.read(selectors)):
        change.leave(Place(selectors, span), f"a selector may name `{old}`")
    if moves_table and model.accumulates:
        why = f"the rows of {old} stay in its old table: rename that in the warehouse too"
        change.leave(Place(index.path(model)), why)
    elif moves_table and model.is_buildable:
        change.notes.append(f"dbt won't drop its old relation, {model.relation_name}")


def _leave_other_readers(change: Change, model: Node, moves_table: bool) -> None:
    workspace, index = change.workspace, change.workspace.index
    for reader in index.readers(model.id):
        path = index.path(reader)
        macros = (index.path(each) for each in index.own_macros([reader.code, *reader.hooks]))
        files = [path, *filter(None, [index.yaml_path(reader)]), *macros, index.own_files[0]]
        if model.id not in reader.parents and moves_table:
            change.leave(Place(path), f"{reader.name} reads the table of {model.name} by its name")
        elif (
            model.id in reader.parents
            and reader.kind != "exposure"
            and not (index.is_own(reader) and any(change.splices.get(each) for each in files))
        ):
            change.leave(Place(path), f"{reader.name} refers to it in a way that ODS can't edit")
        elif (
            reader.code
            and path.suffix == ".sql"
            and not change.splices.get(path)
            and not any(
                c.name == model.name
                for each in files[1:]
                for c in refs_in(workspace.read(each), anywhere=True)
            )
        ):
            change.leave(Place(path), f"Jinja works out the `ref` of {reader.name} to it")


def _named_in_yaml(workspace: Workspace, model: Node, path: Path) -> Iterator[YamlNode]:
    root = workspace.yaml(path)
    entries = (entry for nodes, entry in yaml_entries(workspace, path) if model in nodes)
    yield from filter(None, (entry.get("name") for entry in entries))
    for test in root.items("unit_tests"):
        yield from filter(None, [test.get("model")] if test.value("model") == model.name else [])
    if path == workspace.index.own_files[0]:
        # Config reaches a model by its folders and its name, with or without the project's.
        is_also_folder = workspace.index.path(model).with_suffix("").is_dir()
        for folders in (model.fqn[:-1], model.fqn[1:-1]):
            parent = root.get("models")
            for name in folders:
                parent = parent and parent.get(name)
            for key, _ in parent.pairs if parent else ():
                if key.text == model.name:
                    yield replace(key, is_shared=key.is_shared or is_also_folder)


def _qualifies(name: str, text: str) -> bool:
    return any(text[end:].lstrip('"`').startswith(".") for _, end in word_spans(name, text))


def _is_in(span: Span, outer: Span) -> bool:
    return outer[0] <= span[0] < outer[1]

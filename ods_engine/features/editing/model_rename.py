"""Renames a model: its file, each `ref` to it, its YAML and its config in dbt_project.yml."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from ods_engine.features.editing.change import Change
from ods_engine.features.editing.column_rename import (
    KEEPS_ITS_QUERY,
    checked_name,
    name_error,
    why_fixed,
)
from ods_engine.features.editing.project_index import YAML_SUFFIXES
from ods_engine.features.editing.unedited_uses import spelled_tables
from ods_engine.features.editing.workspace import Place, Query, Workspace
from ods_engine.features.editing.yaml_columns import yaml_entries
from ods_engine.lineage.impact.stored_tables import REFRESHED
from ods_engine.project.jinja_tags import refs_in, strings_of, tags_in
from ods_engine.project.node import Node
from ods_engine.project.source_map import CONFIG_CALL
from ods_engine.project.yaml_tree import YamlNode, scalar
from ods_engine.sql.parsing import UnreadableSqlError, tokenize
from ods_engine.utils.splices import Splice, word_spans


def rename_model(workspace: Workspace, model: Node, new: str) -> Change:
    """Plans the rename of a model. One that others rely on gets no edit, and a leftover."""
    index, change, path = workspace.index, Change(workspace), workspace.index.path(model)
    checked_name(new, workspace.graph.dialect)
    names = {n.name for nodes in index.by_name.values() for n in nodes if n.kind != "source"}
    names |= {each.stem for each in index.own_files if each.name == new + path.suffix}
    if new.lower() in map(str.lower, names):
        raise name_error(f"the project already has a `{new}`")
    if model.relation and not model.config.get("alias"):
        # dbt would replace a source's table without a word.
        table = [part.lower() for part in (*model.relation[:-1], new)]
        for other in workspace.graph.datasets.values():
            parts = [part.lower() for part in other.relation or ()]
            if len(parts) > 1 and parts == table[-len(parts) :]:
                raise name_error(f"a model `{new}` would replace the table of {other.name}")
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
    change.notes.append(f"the model {old} becomes {new}")
    referring = {path for path in index.own_files if _edit_file(change, model, new, path)}
    _edit_project_config(change, model, new)
    for reader in index.readers(model.id):
        path = index.path(reader)
        macros = map(index.path, index.own_macros([reader.code, *reader.hooks]))
        files = {path, index.yaml_path(reader), index.project_file, *macros}
        is_edited = change.splices.get(path) or files & referring
        if model.id in reader.parents and not (index.is_own(reader) and is_edited):
            change.leave(Place(path), f"{reader.name} refers to it in a way that ODS can't edit")
    for node in (model, *index.readers(model.id)):
        for place in _in_values(workspace, node, old):
            change.leave(place, f"Jinja puts the name `{old}` into the values of {node.name}")
    selectors = index.root / "selectors.yml"
    for span in word_spans(old, workspace.read(selectors)):
        change.leave(Place(selectors, span), f"a selector may name `{old}`")
    if model.relation and not model.config.get("alias"):
        _follow_table(change, model)


def _edit_file(change: Change, model: Node, new: str, path: Path) -> bool:
    """Edits the model's `ref`s and YAML entries in a file. Says whether it has such a `ref`."""
    workspace, old = change.workspace, model.name
    if old not in (text := workspace.read(path)):
        return False
    calls = list(refs_in(text, anywhere=path.suffix != ".sql"))
    own = [call for call in calls if workspace.index.referred(call) == model]
    change.splices[path].update(Splice(*call.name_span, new) for call in own)
    if path.suffix in YAML_SUFFIXES:
        entries = (e.get("name") for nodes, e in yaml_entries(workspace, path) if model in nodes)
        tests = (test.get("model") for test in workspace.yaml(path).items("unit_tests"))
        for name in (each for each in (*entries, *tests) if each and each.text == old):
            _edit_name(change, path, name, new)
    for tag in tags_in(text) if path.suffix == ".sql" else ():
        for start, end in () if CONFIG_CALL.match(text, tag.start) else strings_of(text, tag):
            if text[start:end] == old and not any(c.span[0] < start < c.span[1] for c in calls):
                change.leave(
                    Place(path, (start, end)), f"Jinja may use `{old}` as the model's name"
                )
    return bool(own)


def _edit_project_config(change: Change, model: Node, new: str) -> None:
    """Config reaches a model by its folders and its name, with or without the project's."""
    index = change.workspace.index
    path, is_also_folder = index.project_file, index.path(model).with_suffix("").is_dir()
    for folders in (model.fqn[:-1], model.fqn[1:-1]):
        parent = change.workspace.yaml(path).get("models")
        for name in folders:
            parent = parent and parent.get(name)
        for key, _ in parent.pairs if parent else ():
            place = Place(path, (key.start, key.end))
            if key.text == new and index.path(model).exists():
                change.leave(place, f"this config would now reach {new}")
            elif key.text == model.name and is_also_folder:
                change.leave(place, f"this config is also a folder's, so copy it for {new}")
            elif key.text == model.name:
                _edit_name(change, path, key, new)


def _edit_name(change: Change, path: Path, name: YamlNode, new: str) -> None:
    if name.is_shared:
        change.leave(Place(path, (name.start, name.end)), f"a YAML anchor repeats `{name.text}`")
    else:
        change.splices[path].add(Splice(name.start, name.end, scalar(new)))


def _follow_table(change: Change, model: Node) -> None:
    """Deals with what knows the model's table by its name, which changes too."""
    workspace, index, old = change.workspace, change.workspace.index, model.name
    for place in spelled_tables(workspace, model):
        change.leave(place, f"this may name the table of {old}")
    for reader in index.readers(model.id):
        place = Place(index.path(reader))
        if model.id not in reader.parents:
            change.leave(place, f"{reader.name} reads the table of {old} by its name")
        elif reader.materialized in REFRESHED:
            change.leave(place, KEEPS_ITS_QUERY.format(reader.name))
        queries = [each for each in workspace.queries(reader) if each.mentions.identifiers]
        for query in queries:
            _keep_qualifier(change, query, model)
        if not queries and re.search(rf"\b{re.escape(old)}\.\w", reader.code):
            change.leave(place, f"{reader.name} may qualify columns by `{old}`")
    if model.accumulates:
        why = f"the rows of {old} stay in its old table: rename that in the warehouse too"
        change.leave(Place(index.path(model)), why)
    elif model.is_buildable:
        change.notes.append(f"dbt won't drop its old relation, {model.relation_name}")


def _keep_qualifier(change: Change, query: Query, model: Node) -> None:
    """Gives the table its old name as an alias, where that name qualifies columns."""
    template, old = query.map.template, str(model.alias).lower()
    for span, name in query.mentions.identifiers.items():
        table = name.parent
        if not isinstance(table, exp.Table) or table.alias or not table.db:
            continue
        columns = table.parent_select.find_all(exp.Column) if table.parent_select else ()
        is_qualifier = any(old == (each.table or each.name).lower() for each in columns)
        if table.this is not name or name.name.lower() != old or not is_qualifier:
            continue
        place = query.place(span)
        for tag in (each for each in template.tags if each.start <= place.span[0] < each.end):
            inside = template.text[tag.start : tag.end].strip("{}- \t\r\n")
            if inside.startswith(("ref(", "source(")):
                change.splices[query.path].add(Splice(tag.end, tag.end, f" as {old}"))
            else:
                change.leave(place, f"columns are qualified by `{old}`, so give it that alias")


def _in_values(workspace: Workspace, node: Node, name: str) -> Iterator[Place]:
    """Yields where Jinja writes a name into a string, as `'{{ this }}'` does."""
    for query in () if node.is_test else workspace.queries(node):
        sql = query.map.sql
        with suppress(UnreadableSqlError):
            tokens = tokenize(sql, workspace.graph.dialect)
            for token in (each for each in tokens if each.token_type is TokenType.STRING):
                for span in word_spans(name, sql, token.start, token.end):
                    if query.map.source(span, in_arguments=False) is None:
                        yield query.place(span)

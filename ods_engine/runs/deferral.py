"""Points unselected parents that are missing here at their relations in another target."""

import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.dbt.profiles import output_of, read_profile
from ods_engine.dbt.worker.protocol import Defer
from ods_engine.dbt.worker_client import Worker
from ods_engine.planning.node_plan import CloneSource
from ods_engine.planning.renderings import Rendering
from ods_engine.planning.warehouse_state import is_relation
from ods_engine.project.manifest import load_project
from ods_engine.project.node import Node
from ods_engine.results.base import Target
from ods_engine.runs.scope import RunScope
from ods_engine.sql.names import parse_table_name
from ods_engine.sql.statements import hook_statements
from ods_engine.warehouses.probes import ProbeFailure, literal

DEFAULT_DEFER_TARGET = "prod"
_SERVER_KEYS = ("type", "path", "host", "port", "account", "server", "region_name")
_FIELDS = ("database", "schema", "alias", "relation_name")


def defer_target_of(settings: Settings, target: Target) -> str | None:
    """Returns the name of the target that `target` defers to, or None if it is that one."""
    profile = read_profile(settings, target.profile)
    named = (
        settings.values.state.defer_to_target
        or output_of(profile, target.name).get("defer_to_target")
        or profile.get("defer_to_target")
        or DEFAULT_DEFER_TARGET
    )
    return None if named == target.name else str(named)


def with_deferral(scope: RunScope, worker: Worker, selected: Collection[str]) -> RunScope:
    """Defers the missing parents, and returns a scope whose project has their relations."""
    context, project = scope.context, scope.project
    parents = _unselected_parents(scope) if context.invocation.options.defer else []
    target = defer_target_of(context.settings, scope.target.target) if parents else None
    if target is None:
        return scope
    sources = {n.id: source for n in parents if (source := scope.others.in_target(n, target))}
    may_ask_dbt = _shares_server(scope, target)
    parents = [node for node in parents if may_ask_dbt or node.id in sources]
    missing = [n for n, exists in _existence(worker, parents) if exists is False]
    places = {node.id: _place(sources[node.id]) for node in missing if node.id in sources}
    if len(places) < len(missing):
        places = _parsed_places(scope, target) | places
    moved = [
        _moved(node, places[node.id], project.dialect) for node in missing if node.id in places
    ]
    found = {node.id: node for node, exists in _existence(worker, moved) if exists}
    if not found:
        return scope
    worker.parse()
    if worker.request(Defer({node_id: places[node_id] for node_id in found})):
        return scope
    names = ", ".join(project.label(node) for node in list(found.values())[:8])
    context.notice(f"reading {len(found)} missing parent(s) in {target}: {names}")
    project = replace(project, nodes={**project.nodes, **found})
    deferred = dict.fromkeys(found, target)
    scope = RunScope(context, project, scope.target, worker, selected, deferred)
    for source in (sources[node_id] for node_id in found.keys() & sources.keys()):
        assert scope.records is not None
        scope.warehouse_state.records.setdefault(source.key, source.record)
        if source.record.is_view:
            scope.records.load(list(filter(is_relation, source.record.inputs)))
    return scope


def hooks_touch_deferred(scope: RunScope, node: Node, rendering: Rendering) -> bool:
    """Whether a hook names another target's relation, other than as what an insert reads."""
    project = scope.project
    deferred = [project.nodes[node_id] for node_id in scope.deferred]
    if node.hooks and rendering.hooks is None:
        # They query while they render, so what they do can't be seen beforehand.
        return any(parent.id in scope.deferred for parent in project.real_parents(node))
    for text in (part for hook in rendering.hooks or () for part in hook.split(";")):
        named = [each for each in deferred if each.relation_name in text]
        statements = hook_statements(text, project.dialect) if named else []
        if named and not statements:
            return True
        for statement in statements:
            written = {table[-1] for table in statement.writes}
            if statement.reads.unknown or any(
                n.relation and n.relation[-1] in written for n in named
            ):
                return True
    return False


def _unselected_parents(scope: RunScope) -> list[Node]:
    """A test defers only what it compares with: what it is about is tested here, or not at all."""
    project, records = scope.project, scope.warehouse_state.records
    selected = {node.id for node in scope.nodes}
    wanted: set[str] = set()
    for node in scope.nodes:
        parents = {parent.id: parent for parent in project.real_parents(node)}
        if node.kind == "unit_test":
            continue
        if not node.is_test or not selected.isdisjoint(parents):
            wanted.update(parents)
        elif any(parent.key in records for parent in parents.values()):
            wanted.update(key for key, parent in parents.items() if parent.key not in records)
    unselected = project.in_order(wanted - selected)
    return [n for n in unselected if n.kind in ("model", "seed", "snapshot") and n.relation]


def _existence(worker: Worker, nodes: list[Node]) -> list[tuple[Node, bool | None]]:
    answers = worker.ask([_existence_probe(node) for node in nodes])
    return [
        (node, None if isinstance(answer, ProbeFailure) else bool(answer))
        for node, answer in zip(nodes, answers, strict=True)
    ]


def _existence_probe(node: Node) -> str:
    place = ", ".join(literal(node.manifest_entry.get(name)) for name in _FIELDS[:3])
    return f'{{{{ tojson([["found"]] if adapter.get_relation({place}) else []) }}}}'


def _shares_server(scope: RunScope, target: str) -> bool:
    """On another server, the other target's names would mean something else."""
    own = scope.target.target
    profile = read_profile(scope.context.settings, own.profile)
    ours, theirs = output_of(profile, own.name), output_of(profile, target)
    return bool(theirs) and all(ours.get(key) == theirs.get(key) for key in _SERVER_KEYS)


def _parsed_places(scope: RunScope, target: str) -> dict[str, dict[str, Any]]:
    """For what ODS never built there, dbt says where it would be. It connects to nothing."""
    context = scope.context
    context.notice(f"dbt parse: where {target} has the parents that are missing here")
    dbt = context.command_line(quiet=True)
    with tempfile.TemporaryDirectory(prefix="ods-") as folder:
        elsewhere = ["--target", target, "--target-path", folder, "--log-path", folder]
        done = dbt.run(["parse", *context.invocation.place_args(), *elsewhere], None)
        if done.status:
            context.warn(f"couldn't defer to {target}: {context.redactor.line(done.error)}")
            return {}
        nodes = load_project(Path(folder, "manifest.json")).buildable
    return {node.id: {name: node.manifest_entry.get(name) for name in _FIELDS} for node in nodes}


def _place(source: CloneSource) -> dict[str, Any]:
    place = source.record.place
    assert place is not None
    values = (place.database, place.schema_name, place.alias, place.relation_name)
    return dict(zip(_FIELDS, values, strict=True))


def _moved(node: Node, place: Mapping[str, Any], dialect: str) -> Node:
    relation = parse_table_name(str(place["relation_name"]), dialect)
    return replace(node, relation=relation, manifest_entry={**node.manifest_entry, **place})

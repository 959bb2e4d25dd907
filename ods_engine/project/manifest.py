"""Turns manifest.json into a Project."""

import os
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from ..sql.names import parse_table_name
from ..sql.parsing import dialect_for
from ..utils.errors import ErrorCode, OdsError
from .artifacts import reading_artifact, schema_of
from .graph import Macro, Project
from .node import Node

SUPPORTED_VERSIONS = (11, 12)
_SECTIONS = ("nodes", "sources", "unit_tests", "functions", "exposures")


def load_project(path: Path) -> Project:
    """Reads manifest.json. Raises `OdsError` if it is missing, damaged or unsupported."""
    hint = "write it with `ods state compile` or `dbt parse`, or name --target-dir"
    if not any(os.path.lexists(folder / "dbt_project.yml") for folder in path.parents):
        hint = f"run ODS in your dbt project, or name it with --project-dir; there, {hint}"
    with reading_artifact(path, ErrorCode.ARTIFACTS, hint) as document:
        kind, version = schema_of(document)
        if kind != "manifest":
            raise ValueError("another artifact")
        if version not in SUPPORTED_VERSIONS:
            too_old = version < min(SUPPORTED_VERSIONS)
            raise OdsError(
                ErrorCode.ARTIFACTS,
                f"`{path}` is a v{version} manifest; ODS reads v11 and v12",
                "use dbt 1.7 or later" if too_old else "upgrade ODS",
            )
        return project_from_manifest(document)


def project_from_manifest(manifest: Mapping[str, Any]) -> Project:
    """Makes a `Project` of a parsed manifest, leaving out what dbt would never select."""
    metadata = manifest["metadata"]
    adapter = str(metadata.get("adapter_type") or "")
    dialect = dialect_for(adapter)
    if not isinstance(manifest["nodes"], Mapping):
        raise TypeError("nodes")
    nodes = {
        node_id: _node(node_id, raw, dialect)
        for section in _SECTIONS
        for node_id, raw in (manifest.get(section) or {}).items()
        if not _is_never_selected(raw)
    }
    semantic = {
        node_id: _node(node_id, raw, dialect)
        for section in ("semantic_models", "metrics")
        for node_id, raw in (manifest.get(section) or {}).items()
    }
    for exposure in [node for node in nodes.values() if node.kind == "exposure"]:
        nodes[exposure.id] = replace(exposure, parents=_models_under(exposure, semantic))
    depth = _depths(nodes)
    return Project(
        name=str(metadata.get("project_name") or "default"),
        adapter=adapter,
        dialect=dialect,
        dbt_version=str(metadata.get("dbt_version") or ""),
        invocation_id=metadata.get("invocation_id"),
        nodes={node_id: nodes[node_id] for node_id in depth},
        macros={key: _macro(key, raw) for key, raw in (manifest.get("macros") or {}).items()},
        depth=depth,
        semantic_models=tuple(n for n in semantic.values() if n.kind == "semantic_model"),
        groups={raw["name"]: raw for raw in (manifest.get("groups") or {}).values()},
    )


def _macro(key: str, raw: Mapping[str, Any]) -> Macro:
    code, file = raw.get("macro_sql") or "", raw.get("original_file_path") or ""
    return Macro(key, raw["name"], raw["package_name"], code, file)


def _models_under(exposure: Node, semantic: Mapping[str, Node]) -> tuple[str, ...]:
    """Its parents, with each metric replaced by the models that it is computed from."""
    reached = list(exposure.parents)
    for key in reached:
        if key in semantic:
            reached += [parent for parent in semantic[key].parents if parent not in reached]
    return tuple(key for key in reached if key not in semantic)


def _is_never_selected(raw: Mapping[str, Any]) -> bool:
    """The manifest keeps tests of disabled models, and tests with no code."""
    is_blank_test = raw["resource_type"] == "test" and not raw.get("raw_code", "?").strip()
    return is_blank_test or (raw.get("config") or {}).get("enabled") is False


def _node(node_id: str, raw: Mapping[str, Any], dialect: str) -> Node:
    config = raw.get("config") or {}
    if not isinstance(config, Mapping):
        raise TypeError("config")
    relation_name = raw.get("relation_name")
    has_relation = relation_name and config.get("materialized") != "ephemeral"
    return Node(
        id=node_id,
        kind=str(raw["resource_type"]),
        name=str(raw["name"]),
        relation=parse_table_name(relation_name, dialect) if has_relation else None,
        parents=tuple(dict.fromkeys((raw.get("depends_on") or {}).get("nodes") or ())),
        manifest_entry=raw,
    )


def _depths(nodes: Mapping[str, Node]) -> dict[str, int]:
    """Parents first."""
    sorter = TopologicalSorter({n.id: [p for p in n.parents if p in nodes] for n in nodes.values()})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1][:-1])
        raise OdsError(
            ErrorCode.GRAPH_INCONSISTENT,
            f"the project has a dependency cycle: {cycle}",
            "remove one of those refs",
        ) from None
    depths: dict[str, int] = {}
    for depth, generation in enumerate(iter(sorter.get_ready, ())):
        depths |= dict.fromkeys(sorted(generation), depth)
        sorter.done(*generation)
    return depths

"""Reads the manifest that dbt defers to now, and makes a copy that points elsewhere."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ods_engine.dbt.invocation import usage_error
from ods_engine.project.artifacts import reading_artifact, schema_of
from ods_engine.project.node import Node
from ods_engine.utils.errors import ErrorCode, OdsError

MANIFEST = "manifest.json"
_VERSION = 12
_POINTER_KEYS = ("database", "schema", "alias", "relation_name")
_HINT = "--upstream names the folder that holds the manifest.json which dbt defers to"


@dataclass(frozen=True)
class UpstreamManifest:
    """The upstream manifest, as its JSON document and its nodes."""

    document: Mapping[str, Any]
    nodes: list[Node]

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The manifest's `metadata` section."""
        return dict(self.document["metadata"])

    @property
    def invocation_id(self) -> str | None:
        """The id of the dbt invocation that wrote it, if it has one."""
        value = self.metadata.get("invocation_id")
        return value if isinstance(value, str) else None

    def check_project(self, ours: Mapping[str, Any], warn: Callable[[str], None]) -> None:
        """Refuses a manifest of another project. `ours` is the metadata of this target's."""
        names, ids = ((self.metadata.get(k), ours.get(k)) for k in ("project_name", "project_id"))
        if names[0] != names[1] or (all(ids) and ids[0] != ids[1]):
            how = f"`{names[0]}`, not `{names[1]}`" if names[0] != names[1] else "its id differs"
            message = f"the upstream manifest is of another project: {how}"
            raise usage_error(message, _HINT)
        if not all(ids):
            warn("a manifest has no project_id, so the projects were matched by name alone")

    def pointing_at(self, ours: Iterable[Node]) -> bytes:
        """Returns the document with these nodes' relations in place of its own."""
        nodes = dict(self.document["nodes"])
        for node in ours:
            theirs = nodes[node.id]
            nodes[node.id] = theirs | {
                k: node.manifest_entry.get(k) for k in _POINTER_KEYS if k in theirs
            }
        return json.dumps({**self.document, "nodes": nodes}).encode()


def load_upstream(folder: Path) -> UpstreamManifest:
    """Loads the manifest in this folder. Any problem with it is a usage error."""
    try:
        return _read(folder / MANIFEST)
    except OdsError as error:
        raise usage_error(error.message, error.hint or _HINT) from error


def _read(path: Path) -> UpstreamManifest:
    with reading_artifact(path, ErrorCode.STATE_INPUT, _HINT) as document:
        kind, version = schema_of(document)
        if kind != "manifest":
            raise ValueError("another artifact")
        if version != _VERSION:
            raise usage_error(
                f"`{path}` is a v{version} manifest; an export needs v{_VERSION}",
                "write it with dbt 1.8 or later" if version < _VERSION else "upgrade ODS",
            )
        nodes = [
            Node(node_id, str(raw["resource_type"]), str(raw["name"]), None, (), raw)
            for node_id, raw in sorted(document["nodes"].items())
        ]
        if not all(isinstance(node.config, Mapping) for node in nodes):
            raise TypeError("config")
        return UpstreamManifest(document, nodes)

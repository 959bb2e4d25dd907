"""Recognises the nodes whose effect ODS can't follow, which run whenever dbt would run them."""

from collections.abc import Mapping
from typing import Any

from ods_engine.planning.python_models import outside_dependency
from ods_engine.project.node import Node

_UNDERSTOOD = {
    "model": {"table", "view", "incremental"},
    "seed": {"seed"},
    "snapshot": {"snapshot"},
    "test": {"test"},
    "unit_test": {"unit_test", "unit"},
}
_STRATEGIES = {
    *("default", "append", "merge", "delete+insert", "insert_overwrite", "replace_where"),
    "microbatch",
}


def why_always_runs(
    node: Node, is_overridden: bool, behaviour: Mapping[str, Any] | None
) -> str | None:
    """Explains why the node runs every time, if it does.

    `is_overridden` says that the root project replaces the node's materialization.
    """
    if node.kind not in _UNDERSTOOD:
        return f"ODS doesn't track resources of type {node.kind}"
    if node.materialized not in _UNDERSTOOD[node.kind]:
        return f"ODS doesn't know what the {node.materialized} materialization does"
    if is_overridden:
        return f"the project overrides the {node.materialized} materialization"
    strategy = node.config.get("incremental_strategy") or "default"
    if node.materialized == "incremental" and strategy not in _STRATEGIES:
        return f"ODS doesn't know what the {strategy} incremental strategy does"
    if node.kind == "test" and node.config.get("store_failures"):
        return "it stores its failures"
    if _has_pointer(node, behaviour):
        return "dbt also makes its latest_version_pointer view, which ODS doesn't track"
    if node.is_buildable and node.relation is None:
        return "ODS can't read the name of its relation"
    if node.is_python and (outside := outside_dependency(node.code)):
        return f"this Python model uses {outside}, so it can read more than its refs"
    return None


def _has_pointer(node: Node, behaviour: Mapping[str, Any] | None) -> bool:
    """From dbt 1.12 on, building a model's latest version can point a view at it."""
    pointer, version = node.config.get("latest_version_pointer"), node.version
    if not isinstance(pointer, Mapping) or version is None:
        return False
    is_on = pointer.get("enabled")
    if is_on is None:
        flag = "latest_version_pointer_enabled_by_default"
        is_on = behaviour is None or behaviour.get("flags", {}).get(flag)
    return bool(is_on) and str(version) == str(node.latest_version)

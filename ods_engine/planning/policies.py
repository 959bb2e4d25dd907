"""Reads a node's reuse policy from dbt State's `state:` and `freshness.build_after` configs."""

from collections.abc import Mapping
from typing import Any

from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.plan import Policy, PolicyOrigin
from ods_engine.utils.durations import parse_duration

_SWITCHES = ("compare_unrendered_code", "evaluate_volatile_sql", "execute_hooks_on_any_reuse")
_CHOICES = {
    "require_fresh_data_from": ("any", "all"),
    "pre_clone": ("never", "if_missing", "always"),
}
_CONSERVATIVE = Policy()


def uses_dbt_state(project: Project) -> bool:
    """Says whether any node has one of these configs."""
    return any(_state(node) or _build_after(node) for node in project.buildable)


def policy_for(node: Node) -> Policy:
    """Returns a node's policy. Only its own configs count, and each does only what it says."""
    if node.is_test or not (settings := _settings(node)):
        return _CONSERVATIVE
    values: dict[str, Any] = {}
    applied: list[str] = []
    unknown: list[str] = []
    # `state` comes last, so it wins.
    for name, value in settings:
        understood = _read_setting(name.rpartition(".")[2], value)
        values |= understood
        (applied if understood else unknown).append(name)
    return Policy(
        **values,
        origin=PolicyOrigin(kind="configured", settings=applied)
        if applied
        else _CONSERVATIVE.origin,
        unknown=unknown,
        reuse_allowed=not unknown,
    )


def _read_setting(key: str, value: Any) -> dict[str, Any]:
    """The field of a `Policy` that it sets; nothing when it can't be read."""
    key = "require_fresh_data_from" if key == "updates_on" else key
    if key in ("build_after", "lag_tolerance") and (seconds := parse_duration(value)) >= 0:
        return {"lag_tolerance_secs": seconds}
    # Jinja in dbt_project.yml renders a boolean as text.
    word = str(value).lower()
    if key in _SWITCHES and word in ("true", "false"):
        is_logic = {"clock_is_logic": word == "false"} if key == "evaluate_volatile_sql" else {}
        return {key: word == "true", **is_logic}
    return {key: word} if word in _CHOICES.get(key, ()) else {}


def _settings(node: Node) -> list[tuple[str, Any]]:
    settings: list[tuple[str, Any]] = []
    if build_after := _build_after(node):
        parts = build_after if isinstance(build_after, Mapping) else {"count": build_after}
        if parts.get("count") is not None or parts.get("period") is not None:
            settings.append(("freshness.build_after", parts))
        settings.append(("freshness.build_after.updates_on", parts.get("updates_on")))
    state = _state(node)
    if isinstance(state, Mapping):
        settings += [(f"state.{key}", value) for key, value in state.items()]
    elif state:
        settings.append(("state", state))
    return [(name, value) for name, value in settings if value is not None]


def _state(node: Node) -> Any:
    return node.config.get("state")


def _build_after(node: Node) -> Any:
    freshness = node.config.get("freshness") or node.manifest_entry.get("freshness")
    return freshness.get("build_after") if isinstance(freshness, Mapping) else None

"""Freshness policies, from dbt State's `state:` and `freshness.build_after` configs."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from ods_engine.project.graph import Node, Project
from ods_engine.results.plan import Policy, PolicyOrigin, UnappliedSetting

DBT_STATE_LAG_SECS = 45 * 60
_UNITS = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*")
_UNIT_SPELLINGS = {
    spelling: seconds
    for unit, seconds in _UNITS.items()
    for spelling in (unit[0], unit[:3], unit[:3] + "s", unit, unit + "s")
} | {"hr": 3600, "hrs": 3600}
#: Ignoring these only costs rebuilds.
_SAFE_TO_IGNORE = ("compare_unrendered_code", "pre_clone")
#: Ignoring these could leave a table stale, so they turn reuse off.
_FORBID_REUSE = ("evaluate_volatile_sql", "execute_hooks_on_any_reuse")
_DBT_STATE_DEFAULT = PolicyOrigin(
    kind="format_default", reason="other models have dbt State configs"
)


def uses_dbt_state(project: Project) -> bool:
    return any(_state(node) or _build_after(node) for node in project.buildable)


def policy_for(node: Node, project_uses_state: bool) -> Policy:
    if node.is_test or not project_uses_state:
        return Policy()
    lag = DBT_STATE_LAG_SECS
    require: Literal["any", "all"] = "any"
    applied: list[str] = []
    unapplied: list[UnappliedSetting] = []
    unknown: list[str] = []
    # `state` comes last, so it wins.
    for name, value in _settings(node):
        key = name.rpartition(".")[2]
        if key in ("build_after", "lag_tolerance") and (seconds := parse_duration(value)) >= 0:
            lag = seconds
            applied.append(name)
        elif key in ("updates_on", "require_fresh_data_from") and _is_quorum(value):
            require = "all" if value.lower() == "all" else "any"
            applied.append(name)
        elif key in _SAFE_TO_IGNORE or (key in _FORBID_REUSE and value is True):
            unapplied.append(_unapplied(name, value, blocks_reuse=key in _FORBID_REUSE))
        elif not (key in _FORBID_REUSE and value is False):
            unknown.append(name)
    return Policy(
        lag_tolerance_secs=lag,
        require_fresh_data_from=require,
        origin=PolicyOrigin(kind="configured", settings=applied) if applied else _DBT_STATE_DEFAULT,
        unapplied=unapplied,
        unknown=unknown,
        reuse_allowed=not (unknown or any(setting.blocks_reuse for setting in unapplied)),
    )


def _unapplied(name: str, value: Any, *, blocks_reuse: bool) -> UnappliedSetting:
    cost = "the model is never reused" if blocks_reuse else "this can only cost a rebuild"
    return UnappliedSetting(
        setting=name,
        value=json.dumps(value),
        blocks_reuse=blocks_reuse,
        reason=f"ODS doesn't apply it; {cost}",
    )


def parse_duration(value: Any) -> int:
    """Seconds in `4h`, `1h 30m` or `{count, period}`; -1 for anything else."""
    if isinstance(value, Mapping):
        value = f"{value.get('count')}{value.get('period')}"
    text = str(value).strip().lower()
    if text == "0":
        return 0
    parts = _DURATION_PART.findall(text)
    if not parts or _DURATION_PART.sub("", text) or any(u not in _UNIT_SPELLINGS for _, u in parts):
        return -1
    return round(sum(float(count) * _UNIT_SPELLINGS[unit] for count, unit in parts))


def format_duration(seconds: int) -> str:
    parts = []
    for unit in ("day", "hour", "minute", "second"):
        count, seconds = divmod(seconds, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit[0]}")
    return "".join(parts) or "0s"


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


def _is_quorum(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in ("any", "all")


def _state(node: Node) -> Any:
    return node.config.get("state")


def _build_after(node: Node) -> Any:
    freshness = node.config.get("freshness") or node.raw.get("freshness")
    return freshness.get("build_after") if isinstance(freshness, Mapping) else None

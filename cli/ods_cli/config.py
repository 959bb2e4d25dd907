"""`ods config`: shows each setting in effect, and where it came from."""

import json
import math
from datetime import date, time
from typing import Any

import click

from ods_cli.frame import Fields, Group, Line, Output, Table, Title, Tree, View, current_session
from ods_engine.toolkit import Config, SecretRef, Setting, SettingSource, shown_value


@click.group(cls=Group)
def config() -> None:
    """Inspect the configuration."""


@config.command()
@click.argument("key", required=False)
def explain(key: str | None) -> Output:
    """Show each value, where it came from and what it overrode.

    KEY limits it to one key or table, such as state.db or providers.
    """
    loaded = current_session().config
    result = {
        "profile": loaded.profile._asdict() if loaded.profile else None,
        "files": [
            {"kind": file.kind, "path": str(file.path), "loaded": file.loaded}
            for file in loaded.files
        ],
        "filter": key,
        "keys": [_setting_json(setting) for setting in loaded.under(key)],
    }
    return Output(result, _view(loaded, key))


def _setting_json(setting: Setting) -> dict[str, Any]:
    return {
        "key": setting.key,
        "value": _value_json(shown_value(setting)),
        "source": _source_json(setting.source),
        "overridden": [
            ({} if lower.path == setting.path else {"key": lower.key})
            | {"value": _value_json(shown_value(lower)), "source": _source_json(lower.source)}
            for lower in setting.overridden
        ],
    }


def _value_json(value: Any) -> Any:
    match value:
        case SecretRef():
            return {"secret": value.reference}
        case list():
            return [_value_json(item) for item in value]
        case dict():
            return {key: _value_json(item) for key, item in value.items()}
        case date() | time():
            return value.isoformat()
        case float() if not math.isfinite(value):
            return str(value)
    return value


def _source_json(source: SettingSource) -> dict[str, str]:
    name_field = {"profile": "name", "env": "var", "flag": "flag"}.get(source.layer)
    fields: dict[str, str] = {"layer": source.layer}
    if name_field:
        fields[name_field] = source.name
    if source.file:
        fields |= {"kind": source.file.kind, "path": str(source.file.path)}
    return fields


def _shown(setting: Setting) -> str:
    value = shown_value(setting)
    if isinstance(value, SecretRef):
        return str(value)
    return json.dumps(_value_json(value), ensure_ascii=False)


def _view(loaded: Config, key: str | None) -> View:
    profile = loaded.profile
    fields = {"profile": f"{profile.name} (from {profile.selected_by})" if profile else "none"}
    for file in loaded.files:
        fields[f"{file.kind} file"] = f"{file.path}{'' if file.loaded else ' (not found)'}"
    fields.setdefault("project file", "no ods.toml in this folder or above it")
    yield Title("Configuration")
    yield Fields(fields)
    settings = loaded.under(key)
    if not settings:
        yield Line(f"Nothing is set at {key}." if key else "Nothing is set.")
    yield Table(["key", "value", "source"], [(s.key, _shown(s), str(s.source)) for s in settings])
    for setting in settings:
        if setting.overridden:
            yield Tree(
                f"{setting.key} = {_shown(setting)}",
                [Tree(_overridden(setting, lower)) for lower in setting.overridden],
            )


def _overridden(setting: Setting, lower: Setting) -> str:
    verb = "overrides" if lower.path == setting.path else f"replaces {lower.key} ="
    return f"{verb} {_shown(lower)} from {lower.source}"

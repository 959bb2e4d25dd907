"""Checking configuration against its schema, in words that never repeat a value."""

from difflib import get_close_matches
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ods_engine.config.effective import Config, KeyPath, SettingSource, dotted
from ods_engine.config.schema import DbtSettings, Document, Section
from ods_engine.utils.errors import ErrorCode, OdsError

_PROBLEMS = {
    "missing": "is required",
    "model_type": "should be a table",
    "dict_type": "should be a table",
    "string_type": "should be a string",
    "string_too_short": "should not be empty",
}


def check_keys(document: dict[str, Any], source: SettingSource) -> None:
    """Refuse an unknown key in one layer, whether or not that layer takes effect."""
    for key in ("default_profile", "profiles"):
        if key in document and source.layer != "file":
            raise OdsError(
                ErrorCode.CONFIG_INVALID,
                f"`{key}` (from {source}) can only be set at the top level of a file",
                "to select a profile, use --profile or ODS_PROFILE",
            )
    for error in _errors(Document, document):
        if error["type"] == "extra_forbidden":
            path = _path(error)
            raise _unknown_key(path, source, _keys_of(Document, path[:-1]))


def check_values(tree: dict[str, Any], config: Config) -> None:
    """Check the merged configuration."""
    for error in _errors(Document, tree):
        raise _invalid(_path(error), error, config)
    providers = config.dbt_providers()
    if len(providers) > 1:
        raise OdsError(
            ErrorCode.CONFIG_INVALID,
            f"more than one dbt provider is configured: {', '.join(providers)}",
            "keep one, and use profiles to vary its settings",
        )
    for name in providers:
        for error in _errors(DbtSettings, tree["providers"][name].get("settings", {})):
            path = ("providers", name, "settings", *_path(error))
            if error["type"] == "extra_forbidden":
                raise _unknown_key(path, _source(path, config), list(DbtSettings.model_fields))
            raise _invalid(path, error, config)
    # Without its kind, these settings would be ignored and dbt would build somewhere else.
    if "dbt" in tree.get("providers", {}) and "dbt" not in providers:
        raise OdsError(
            ErrorCode.CONFIG_INVALID,
            '`providers.dbt.kind` is required, and must be "dbt"',
            'add kind = "dbt" under [providers.dbt], or set ODS__PROVIDERS__DBT__KIND=dbt',
        )


def _errors(section: type[Section], table: dict[str, Any]) -> list[ErrorDetails]:
    try:
        section.model_validate(table)
    except ValidationError as failure:
        return failure.errors(include_input=False, include_url=False)
    return []


def _path(error: ErrorDetails) -> KeyPath:
    return tuple(part for part in error["loc"] if isinstance(part, str))


def _source(path: KeyPath, config: Config) -> SettingSource | None:
    """The layer that set this key, something under it, or else the table around it."""
    for prefix in (path, path[:-1]):
        for setting in config.settings.values():
            if prefix and setting.path[: len(prefix)] == prefix:
                return setting.source
    return None


def _keys_of(annotation: Any, path: KeyPath) -> list[str]:
    """The keys that the table at `path` accepts."""
    if type(None) in get_args(annotation):
        return _keys_of(get_args(annotation)[0], path)
    if get_args(annotation):
        return _keys_of(get_args(annotation)[1], path[1:])
    fields = annotation.model_fields
    return _keys_of(fields[path[0]].annotation, path[1:]) if path else list(fields)


def _place(path: KeyPath, source: SettingSource | None) -> str:
    return f"`{dotted(path)}`" + (f" (from {source})" if source else "")


def _unknown_key(path: KeyPath, source: SettingSource | None, known: list[str]) -> OdsError:
    if len(path) == 1 and source and source.layer == "file":
        known = [*known, "profiles"]
    close = get_close_matches(path[-1].lower(), known, n=1)
    return OdsError(
        ErrorCode.CONFIG_INVALID,
        f"unknown configuration key {_place(path, source)}",
        f"did you mean `{close[0]}`?" if close else f"the keys here are: {', '.join(known)}",
    )


def _invalid(path: KeyPath, error: ErrorDetails, config: Config) -> OdsError:
    problem = _PROBLEMS.get(error["type"]) or (
        error["msg"].removeprefix("Input ").removeprefix("Value error, ")
    )
    source = _source(path, config)
    hint = "docs/reference/configuration.md lists the keys and their values"
    if source and source.layer == "env" and error["type"] == "string_type":
        hint = f"variables are read as TOML, so quote a number or a date: {source.name}='\"...\"'"
    return OdsError(ErrorCode.CONFIG_INVALID, f"{_place(path, source)} {problem}", hint)

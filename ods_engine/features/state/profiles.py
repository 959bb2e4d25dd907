"""Reads from profiles.yml where a finished run of plain dbt built, as its artifacts don't say."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

from ods_engine.config.settings import Settings
from ods_engine.project.project_files import read_yaml_file

#: What names a warehouse. No credential is ever rendered.
_PLACE_KEYS = ("type", "path", "host", "server", "port", "account", "region_name")
_JINJA = SandboxedEnvironment(undefined=StrictUndefined)
_JINJA.filters |= dict.fromkeys(("as_text", "as_number", "as_bool", "as_native"), str)


@dataclass(frozen=True)
class DbtProfile:
    """What could be rendered of the profile that a run of plain dbt used."""

    default_target: str | None = None
    #: The run's target, as far as it names the warehouse. Empty unless all of that is known.
    place: Mapping[str, str] = field(default_factory=dict)


def read_profile(settings: Settings, args: Mapping[str, Any]) -> DbtProfile:
    """Renders the profile for the `args` of run_results.json, as far as that is possible."""

    def env_var(name: str, default: Any = None) -> object:
        return settings.env[name] if default is None else settings.env.get(name, default)

    def var(name: str, default: object = None) -> object:
        given = args.get("vars") or {}
        return given[name] if default is None else given.get(name, default)

    def render(value: object) -> str:
        return _JINJA.from_string(str(value)).render(env_var=env_var, var=var)

    default_target, place = None, {}
    # The file can be missing or any shape, and a template can raise anything.
    with suppress(Exception):
        project = read_yaml_file(settings.project_dir / "dbt_project.yml")
        profile = read_yaml_file(_file(settings, args))[
            args.get("profile") or render(project["profile"])
        ]
        with suppress(Exception):
            default_target = render(profile.get("target", "default"))
        output = profile["outputs"][args.get("target") or default_target]
        place = {key: render(output[key]) for key in _PLACE_KEYS if output.get(key) is not None}
    return DbtProfile(default_target, place)


def _file(settings: Settings, args: Mapping[str, Any]) -> Path:
    """dbt's own folder, unless it ran in a container that had the file elsewhere."""
    folders = filter(None, (args.get("profiles_dir"), settings.profiles_dir))
    paths = (settings.working_dir / str(folder) / "profiles.yml" for folder in folders)
    return next(path for path in paths if path.is_file())

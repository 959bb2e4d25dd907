"""Checks of ODS's own settings. They read no more than the configuration."""

import json

from ods_engine.config import Config, SecretRef, shown_value
from ods_engine.config.settings import Settings
from ods_engine.features.doctor.check_result import DoctorResult, fact, finding, ok
from ods_engine.results.doctor import CheckupEvidence

NO_PROFILES_FILE = "ODS-W0510"


def load(config: Config) -> DoctorResult:
    """Reports which configuration files were read, and the profile in use."""
    loaded = [file for file in config.files if file.loaded]
    profile = config.profile
    return ok(
        f"read {', '.join(f.path.name for f in loaded)}"
        if loaded
        else "no file, so defaults apply",
        *(fact(f"{f.kind} file", f.path, None if f.loaded else "not found") for f in config.files),
        fact("profile", profile.name, profile.selected_by) if profile else fact("profile", "none"),
    )


def values(settings: Settings) -> DoctorResult:
    """Lists the values that are set, and checks that their secret references resolve."""
    found = settings.config.under()
    evidence = [fact(each.key, _shown(shown_value(each)), str(each.source)) for each in found]
    references = (each.value for each in found if isinstance(each.value, SecretRef))
    if unset := sorted({ref.variable for ref in references if not settings.env.get(ref.variable)}):
        message = f"secret references name variables that are unset: {', '.join(unset)}"
        return finding("ODS-W0105", message, "set them wherever ODS runs", *evidence)
    return ok(f"{len(found)} set" if found else "nothing is set", *evidence)


def resolution(settings: Settings) -> DoctorResult:
    """Reports where the project, dbt and the store are, and checks the profiles folder."""
    evidence = [place(settings, name) for name in ("program", "project_dir", "profiles_dir")]
    evidence += [place(settings, name) for name in ("profile", "target", "target_dir")]
    evidence += [store_place(settings), environment(settings)]
    folder = settings.profiles_dir
    if folder is not None and not folder.joinpath("profiles.yml").is_file():
        message = f"`{settings.show(folder)}` has no profiles.yml, so dbt finds no profile there"
        hint = "name the folder that holds profiles.yml, or name none for dbt's default"
        return finding(NO_PROFILES_FILE, message, hint, *evidence)
    return ok("where ODS finds the project, dbt and the state", *evidence)


def place(settings: Settings, name: str) -> CheckupEvidence:
    """Shows one of dbt's settings, with where its value came from."""
    for each in settings.in_effect:
        if each.name == name:
            return fact(name, each.value, each.source)
    folder = {"project_dir": settings.project_dir, "profiles_dir": settings.profiles_dir}.get(name)
    if folder is not None:
        return fact(name, settings.show(folder), "default")
    return (
        fact(name, "dbt", "default") if name == "program" else fact(name, "unset", "dbt's default")
    )


def store_place(settings: Settings) -> CheckupEvidence:
    """Shows where the store is, with where that setting came from."""
    configured = settings.config.get("state.db")
    source = "flag" if settings.state_db else configured.origin if configured else "default"
    return fact("state_db", settings.store.display, source)


def environment(settings: Settings) -> CheckupEvidence:
    """Shows the state's environment, with where that setting came from."""
    configured = settings.config.get("state.environment")
    if settings.environment is None:
        source = "the target" if settings.target else "default"
        return fact("environment", settings.target or "default", source)
    is_configured = configured is not None and configured.value == settings.environment
    source = configured.origin if configured and is_configured else "flag"
    return fact("environment", settings.environment, source)


def _shown(value: object) -> str:
    if isinstance(value, SecretRef):
        return str(value)
    return json.dumps(value, default=str, ensure_ascii=False)

"""Checks of the dbt project and its manifest."""

from datetime import UTC, datetime
from pathlib import Path

from ods_engine.config.settings import Settings
from ods_engine.features.doctor.check_result import DoctorResult, fact, finding, ok
from ods_engine.features.doctor.configuration import place
from ods_engine.project.artifacts import reading_artifact
from ods_engine.project.graph import Project
from ods_engine.redaction.project_text import project_files
from ods_engine.utils.errors import ErrorCode

_PARSE = "write it again with `ods state compile` or `dbt parse`"
#: dbt's manifest holds nothing of these.
_OTHER_FILES = {"profiles.yml", "openlineage.yml"}


def dbt_project(settings: Settings) -> DoctorResult:
    """Checks that the project folder has a dbt_project.yml."""
    where, path = place(settings, "project_dir"), settings.project_dir / "dbt_project.yml"
    if path.is_file():
        return ok(f"found `{settings.show(path)}`", where)
    return finding(
        "ODS-E0204",
        f"there is no dbt_project.yml in `{settings.show(settings.project_dir)}`",
        "run ODS in your dbt project, or name it with --project-dir or DBT_PROJECT_DIR",
        where,
    )


def manifest(settings: Settings, project: Project) -> DoctorResult:
    """Describes the manifest. Loading it, which the caller has done, is the check."""
    return ok(
        f"manifest.json, written by dbt {project.dbt_version}",
        place(settings, "target_dir"),
        fact("dbt_version", project.dbt_version),
        fact("nodes", len(project.nodes)),
    )


def name(settings: Settings, project: Project) -> DoctorResult:
    """Checks that the manifest names its project."""
    # A manifest without a name is loaded under this one.
    if project.name == "default":
        with reading_artifact(_manifest(settings), ErrorCode.ARTIFACTS, _PARSE) as document:
            if not document["metadata"].get("project_name"):
                return finding("ODS-W0205", "the manifest names no project", _PARSE)
    return ok(f"project `{project.name}`", fact("project_name", project.name))


def freshness(settings: Settings) -> DoctorResult:
    """Checks that no project file is newer than the manifest."""
    problems: list[OSError] = []
    skip = (settings.target_dir, settings.project_dir / "dbt_packages")
    try:
        written = _manifest(settings).stat().st_mtime
        files = project_files(settings.project_dir, skip=skip, problems=problems)
        times = [(path.stat().st_mtime, path) for path in files if path.name not in _OTHER_FILES]
    except OSError as error:
        problems.append(error)
        written, times = 0, []
    saved, newest = max(times, default=(0, settings.project_dir))
    evidence = [
        fact("manifest", settings.show(_manifest(settings))),
        fact("manifest_modified", _moment(written)),
        fact("newest_project_file", settings.show(newest)),
        fact("newest_project_file_modified", _moment(saved)),
    ]
    if saved > written:
        message = (
            f"`{settings.show(newest)}` is newer than the manifest, so offline plans may miss it"
        )
        return finding("ODS-W0206", message, _PARSE, *evidence)
    if problems:
        message = f"can't read `{problems[0].filename}`: {problems[0].strerror}"
        return finding("ODS-U0207", message, "check the project's permissions")
    return ok("the manifest is newer than every project file", *evidence)


def _manifest(settings: Settings) -> Path:
    return settings.target_dir / "manifest.json"


def _moment(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

"""Whether a manifest still describes the project's files."""

from collections.abc import Iterator

from ods_engine.config.settings import Settings
from ods_engine.features.ci.project_folder import code_paths, packages_dir, text_of
from ods_engine.features.ci.project_version import ProjectVersion
from ods_engine.project.project_files import newer_file_in


def staleness(settings: Settings, side: ProjectVersion) -> str | None:
    """The first sign that it doesn't, in words."""
    is_project = (settings.project_dir / "dbt_project.yml").is_file()
    return next(_signs(settings, side), None) if is_project else None


def _signs(settings: Settings, side: ProjectVersion) -> Iterator[str]:
    folder, project = settings.project_dir, side.project
    roots = [folder, *packages_dir(folder).glob("*")]
    folders = [str(path.absolute()) for root in roots for path in code_paths(root)]
    if edited := newer_file_in(folders, folder, settings.target_dir / "manifest.json"):
        yield f"`{settings.show(edited)}` is newer than the manifest"
    for name in sorted(side.own_files):
        if not (folder / name).exists():
            yield f"`{name}` has been deleted"
    # A manifest that is restored from a cache is newer than any edit.
    for node in project.of_kind("model"):
        is_own = node.package_name == project.name
        text = text_of(folder / node.file) if is_own and node.code else ""
        if text and text.split() != node.code.split():
            yield f"`{node.file}` isn't as the manifest has it"

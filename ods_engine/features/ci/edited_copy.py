"""Makes a copy of a project out of links, with some of its files changed."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from ods_engine.features.ci.project_folder import code_paths


def edited_copy(project_dir: Path, files: Mapping[Path, bytes | None], folder: Path) -> Path:
    """Copies the project into an empty folder, and returns the copy. None removes a file."""
    root = project_dir.resolve()

    def copied(path: Path) -> Path:
        """With its whole path, since a project can name folders beside its own."""
        return folder / path.relative_to(path.anchor)

    # dbt follows no link to a folder inside these.
    for path in sorted(each for each in code_paths(root) if each.is_dir()):
        if not copied(path).exists():
            shutil.copytree(path, copied(path), copy_function=os.symlink, ignore=_linked_folders)
    for path, content in files.items():
        copied(path).parent.mkdir(parents=True, exist_ok=True)
        copied(path).unlink(missing_ok=True)
        if content is not None:
            copied(path).write_bytes(content)
    copied(root).mkdir(parents=True, exist_ok=True)
    for path in root.iterdir():
        if path not in files and not os.path.lexists(copied(path)):
            copied(path).symlink_to(path)
    return copied(root)


def _linked_folders(folder: str, names: list[str]) -> list[str]:
    paths = (Path(folder, name) for name in names)
    return [path.name for path in paths if path.is_symlink() and path.is_dir()]

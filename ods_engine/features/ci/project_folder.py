"""What a project's folder says without dbt. Whatever can't be read counts as empty."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ods_engine.project.jinja_reach import strings_in
from ods_engine.project.project_files import MAX_YAML_BYTES, read_yaml_file

#: dbt's own folder for each kind of file.
_FOLDERS = {
    "model": "models",
    "seed": "seeds",
    "snapshot": "snapshots",
    "test": "tests",
    "macro": "macros",
    "analysis": "analyses",
    "function": "functions",
}


def code_paths(project_dir: Path, *kinds: str) -> list[Path]:
    """The folders in which dbt looks for these kinds of file, or for all. Some may be outside."""
    settings = yaml_of(project_dir / "dbt_project.yml")
    names = [settings.get(f"{kind}-paths") or _FOLDERS[kind] for kind in kinds or _FOLDERS]
    return [Path(os.path.normpath(project_dir / name)) for name in strings_in(names)]


def packages_dir(project_dir: Path) -> Path:
    """The folder in which dbt installs the project's packages."""
    named = yaml_of(project_dir / "dbt_project.yml").get("packages-install-path")
    return project_dir / str(named or "dbt_packages")


def yaml_of(path: Path) -> Mapping[str, Any]:
    """A file's YAML mapping, or an empty one."""
    with suppress(OSError, ValueError):
        return read_yaml_file(path)
    return {}


def broken_yaml(project_dir: Path) -> tuple[Path, int] | None:
    """The first file that isn't YAML, and the line where that shows."""
    files = (path for folder in code_paths(project_dir) for path in sorted(folder.rglob("*.y*ml")))
    for path in files:
        try:
            read_yaml_file(path)
        except (OSError, ValueError) as error:
            if mark := getattr(error.__cause__, "problem_mark", None):
                return path, min(mark.line + 1, len(text_of(path).splitlines()) or 1)
    return None


def text_of(path: Path) -> str:
    """A file's text, or an empty one."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_YAML_BYTES:
            return path.read_text(encoding="utf-8", errors="replace")
    return ""


def mappings_in(value: object) -> list[Mapping[str, Any]]:
    """The mappings in a list. Anything that isn't a list has none."""
    return [each for each in value if isinstance(each, Mapping)] if isinstance(value, list) else []

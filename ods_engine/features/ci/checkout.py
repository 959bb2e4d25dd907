"""Makes a project as it was at a git ref, with the packages that it needs, and fetches nothing."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ods_engine.features.ci.git import Git, GitExport, base_error
from ods_engine.features.ci.project_folder import code_paths, mappings_in, packages_dir, yaml_of

_REQUESTS, _LOCK = ("packages.yml", "dependencies.yml"), "package-lock.yml"
_ORIGINS = ("package", "git", "private", "tarball")
Request = Mapping[str, Any]


@dataclass(frozen=True)
class Checkout:
    """A copy of the project at an earlier commit."""

    project_dir: Path
    commit: str
    #: Whether it asked for other packages than the installed ones that it was given.
    had_other_packages: bool
    #: The names of the installed packages that it may have had in another version, or not at all.
    changed_packages: frozenset[str]
    #: From the repository's root, the submodules that moved and are taken as they are now.
    missing_submodules: list[str]


def check_out(project_dir: Path, ref: str, folder: Path, env: Mapping[str, str]) -> Checkout:
    """Copies the project as it was at the merge base of `ref` and HEAD into the empty `folder`."""
    project_dir = project_dir.resolve()
    git = Git(project_dir, env)
    commit = git.merge_base(ref)
    files = folder.resolve() / "files"
    export = GitExport(git, commit, files, folder)
    copy = export.copy(project_dir)
    if not ((copy / "dbt_project.yml").is_file() and copy.resolve().is_relative_to(files)):
        raise base_error(
            f"there is no dbt_project.yml in this folder at {commit[:12]}, where `{ref}` forks",
            "if the project has moved, compile the old one and name its artifacts with --base",
        )
    for path in code_paths(copy):
        if path.is_relative_to(files):
            export.copy(git.root / path.relative_to(files))
    packages, had_others, changed = packages_dir(copy), False, frozenset[str]()
    # Packages that are committed come with the copy.
    if packages.resolve().is_relative_to(copy.resolve()) and not any(packages.glob("*/*.yml")):
        for name, source in _packages(project_dir, copy, git.root, export).items():
            packages.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(packages / name):
                (packages / name).symlink_to(source)
        # A lock file that one side lacks may just be ignored by git.
        is_locked = all((each / _LOCK).is_file() for each in (copy, project_dir))
        names = (*_REQUESTS, _LOCK) if is_locked else _REQUESTS
        were, are = (_fetched(each, names) for each in (copy, project_dir))
        new = [each for each in are if each not in were]
        had_others = bool(new) or any(each not in are for each in were)
        changed = _installed_as(new, packages_dir(project_dir))
        # dbt would refuse to start with fewer packages than these ask for.
        for name in _REQUESTS if had_others else ():
            (copy / name).unlink(missing_ok=True)
    missing = sorted(path.relative_to(git.root).as_posix() for path in export.missing_submodules)
    return Checkout(copy, commit, had_others, changed, missing)


def _packages(project_dir: Path, copy: Path, root: Path, export: GitExport) -> dict[str, Path]:
    """By name: the local packages as they were, and the rest as they are installed."""
    were, are = (
        {(project_dir / str(r["local"])).resolve() for r in _requests(each) if "local" in r}
        for each in (copy, project_dir)
    )
    installed = packages_dir(project_dir)
    sources = {each.name: each.resolve() for each in installed.glob("*")}
    found = {name: source for name, source in sources.items() if source not in are - were}
    links = {source for name, source in found.items() if (installed / name).is_symlink()}
    for source in sorted(each for each in links | were if each.is_relative_to(root)):
        old = export.copy(source)
        if name := yaml_of(old / "dbt_project.yml").get("name"):
            found = {key: each for key, each in found.items() if each != source}
            found[Path(str(name)).name] = old
    return found


def _requests(project_dir: Path, names: tuple[str, ...] = _REQUESTS) -> list[Request]:
    lists = (yaml_of(project_dir / name).get("packages") for name in names)
    return [each for requests in lists for each in mappings_in(requests)]


def _fetched(project_dir: Path, names: tuple[str, ...]) -> list[Request]:
    """Only newer versions of dbt write a `name` in the lock."""
    requests = (each for each in _requests(project_dir, names) if "local" not in each)
    return [{key: each[key] for key in each if key != "name"} for each in requests]


def _installed_as(requests: list[Request], folder: Path) -> frozenset[str]:
    """A package is nearly always named as its address ends. If one isn't, it could be any."""
    installed = frozenset(each.name for each in folder.glob("*") if not each.is_symlink())
    origins = (next((str(each[key]) for key in _ORIGINS if key in each), "") for each in requests)
    names = frozenset(Path(each).name.removesuffix(".git").replace("-", "_") for each in origins)
    return names if names <= installed else installed

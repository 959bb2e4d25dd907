"""The file and line of each finding, as a code host wants them."""

import os
import re
from functools import cached_property
from pathlib import Path

from ods_engine.features.ci.project_folder import packages_dir, text_of
from ods_engine.features.ci.rules import RuleViolation
from ods_engine.project.node import Node


class ViolationLocator:
    """Finds where in the repository a violation is."""

    def __init__(self, project_dir: Path, project: str | None) -> None:
        self._folder, self._project = project_dir.resolve(), project

    def place(self, violation: RuleViolation) -> tuple[str, int]:
        """The violation's file and line.

        dbt_project.yml stands for a file outside the repository.
        """
        if violation.place:
            return self._shown(violation.place[0]), violation.place[1]
        node = violation.node
        folder = self._package(node.package_name) if node else None
        if node is None or folder is None:
            return self._shown(self._folder / "dbt_project.yml"), 1
        file = (violation.in_yaml and yaml_file(node)) or node.file
        words = [_entry(node)] if file.endswith((".yml", ".yaml")) else []
        words += [rf"(?<!\w){re.escape(violation.column)}(?!\w)"] if violation.column else []
        return self._shown(folder / file), self._line(folder / file, words)

    def _package(self, name: str) -> Path | None:
        if name == self._project:
            return self._folder
        link = self._installed / name
        is_local = link.is_symlink() and link.resolve().is_relative_to(self._root)
        return link.resolve() if is_local else None

    def _shown(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._root)).as_posix()

    @cached_property
    def _installed(self) -> Path:
        return packages_dir(self._folder)

    @cached_property
    def _root(self) -> Path:
        folders = (self._folder, *self._folder.parents)
        return next((each for each in folders if (each / ".git").exists()), self._folder)

    @staticmethod
    def _line(path: Path, patterns: list[str]) -> int:
        """Of the last pattern that is found, each looked for after the one before."""
        text, at = text_of(path), 0
        for pattern in patterns:
            if match := re.compile(pattern, re.IGNORECASE).search(text, at):
                at = match.start()
        return text.count("\n", 0, at) + 1


def yaml_file(node: Node) -> str:
    """The YAML file that describes the node. Empty when none does."""
    return str(node.patch_path or "").partition("://")[2].replace("\\", "/")


def _entry(node: Node) -> str:
    """Where a YAML file starts to describe the node, or what a generic test is attached to."""
    name = str(node.manifest_entry.get("file_key_name") or "").partition(".")[2] or node.name
    return rf"""name:\s*['"]?{re.escape(name)}(?![\w-])"""

"""The words in a project's own files, which are safe to show. They are read on first use."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_MAX_FILE_BYTES = 10 << 20
_CODE = (".sql", ".py")
_YAML = (".yml", ".yaml")
_GENERATED = {"target", "logs", "node_modules", "__pycache__"}
_WORD = r"[^\W\d]\w*"
_NOT_CODE = {
    ".sql": r"""(?s)'[^']*'|"[^"]*"|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/|\{#.*?#\}""",
    ".py": r"""(?s)'[^']*'|"[^"]*"|#[^\n]*""",
}
_DBT_SUFFIX = re.compile(r"__dbt_(tmp|backup)$")
_DECLARED = r"""\b(?:name|identifier|alias|schema|database): *["']?([\w.]+)"""
_VARS = r"(?m)^vars:.*(?:\n(?:[ \t#].*)?$)*"
_RAISED = r"""(?:raise_compiler_error|Error|Exception)\(\s*(?:'([^']*)'|"([^"]*)")"""


class ProjectText:
    """Answers whether a project's files spell out a word. With no folder, they never do."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def mentions(self, word: str) -> bool:
        """Whether any file has this whole word, even in a comment or a literal."""
        return any(
            word in text and re.search(rf"\b{re.escape(word)}\b", text) for _, text in self._files
        )

    def has_name(self, word: str) -> bool:
        """Whether its code or YAML names this, in any case, outside comments and literals."""
        return _DBT_SUFFIX.sub("", word.lower()) in self._names

    def has_identifier(self, name: str) -> bool:
        """Whether its SQL has this in double quotes, as a name with capitals or spaces is."""
        return any(path.suffix == ".sql" and f'"{name}"' in text for path, text in self._files)

    def spells(self, column: str) -> bool:
        """Whether it writes this name out, in any case: in code, in YAML or as a seed's heading."""
        return self.has_name(column) or column.lower().strip('"`') in self._quoted_names

    def has_file(self, path: str) -> bool:
        """Whether this relative path is one of its files."""
        return "/" in path and any(each.as_posix().endswith(f"/{path}") for each, _ in self._files)

    @cached_property
    def _names(self) -> frozenset[str]:
        """In lower case: what its code names or raises, but no word of a literal or a comment."""
        parts = []
        for path, text in self._files:
            parts.append(path.stem)
            if path.suffix in _CODE:
                parts.append(re.sub(_NOT_CODE[path.suffix], " ", text))
                parts += map("".join, re.findall(_RAISED, text))
            elif path.name != "profiles.yml":
                text = re.sub(_VARS, "", text)
                parts += re.findall(_DECLARED, text)
        return frozenset(re.findall(_WORD, " ".join(parts).lower()))

    @cached_property
    def _quoted_names(self) -> frozenset[str]:
        names = []
        for path, text in self._files:
            if path.suffix == ".sql":
                names += re.findall(r'"([^"\n]+)"', text)
            elif path.suffix == ".csv":
                with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
                    names += re.split(r"[,;|\t]", file.readline(_MAX_FILE_BYTES))
        return frozenset(name.strip('" \n').lower() for name in names)

    @cached_property
    def _files(self) -> list[tuple[Path, str]]:
        files = []
        for path in project_files(self._folder) if self._folder else ():
            with suppress(OSError):
                is_read = path.suffix != ".csv" and path.stat().st_size <= _MAX_FILE_BYTES
                files.append((path, path.read_text("utf-8", "replace") if is_read else ""))
        return files


def project_files(
    folder: Path, *, skip: tuple[Path, ...] = (), problems: list[OSError] | None = None
) -> Iterator[Path]:
    """Yields the paths of a project's code, YAML and seeds, packages included.

    Folders that can't be read go to `problems`.
    """
    on_error = None if problems is None else problems.append
    visited = set()
    # A local package is a link.
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        here = Path(parent)
        # A target folder can have any name, and its SQL has the values filled in.
        is_target = "compiled" in folders and ("run" in folders or "manifest.json" in names)
        if "pyvenv.cfg" in names or is_target or here in skip or here.resolve() in visited:
            folders.clear()
            continue
        visited.add(here.resolve())
        generated = _GENERATED if "dbt_project.yml" in names else ()
        folders[:] = [name for name in folders if name[0] != "." and name not in generated]
        wanted = (name for name in names if name.endswith((*_CODE, *_YAML, ".csv")))
        yield from (here / name for name in wanted if name[0] != "." and (here / name).is_file())

"""The files that dbt's parser can read, as they are at one moment."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Iterable, Iterator, Mapping

#: Anywhere in a name, which takes in `.sql.jinja` too.
_PARSED = (".sql", ".py", ".yml", ".yaml", ".md", ".csv", ".json")
_SETTINGS = (".yml", ".yaml", ".dbtignore")


class Files:
    def __init__(self, packages: Mapping[str, Iterable[str]]) -> None:
        """`packages` has the folders that dbt searches, by the root folder of their package."""
        self._packages = {root: sorted(set(folders)) for root, folders in packages.items()}
        self._stamps = dict(self._listing())
        hasher = hashlib.sha256()
        for path in sorted(path for path in self._stamps if not path.endswith(os.sep)):
            hasher.update(os.fsencode(path) + b"\0" + file_digest(path).encode())
        self.digest = hasher.hexdigest()

    def cover(self, paths: Iterable[str]) -> bool:
        return all(os.path.normpath(path) in self._stamps for path in paths)

    def are_untouched(self) -> bool:
        """False even after an edit that was undone, since dbt may have read it meanwhile."""
        return dict(self._listing()) == self._stamps

    def _listing(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        for root, folders in self._packages.items():
            paths = [str(path) for path in Path(root).iterdir() if path.name.endswith(_SETTINGS)]
            for folder in folders:
                for parent, _, names in os.walk(Path(root, folder)):
                    yield parent + os.sep, _stamp(parent)
                    parsed = (name for name in names if any(part in name for part in _PARSED))
                    paths += (parent + os.sep + name for name in parsed)
            for path in map(os.path.normpath, paths):
                yield path, _stamp(path)


def file_digest(path: str) -> str:
    hasher = hashlib.sha256()
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            for chunk in iter(lambda: file.read(1 << 20), b""):
                hasher.update(chunk)
    except OSError:
        return "unreadable"
    return hasher.hexdigest()


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    # Unlike the modification time, the change time can't be set back.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

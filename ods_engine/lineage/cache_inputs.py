"""Digests of what a lineage graph was made from, to tell later whether it still stands."""

import hashlib
import hmac
import os
import stat
import time
from collections.abc import Hashable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.context.reload_cache import PLAN_LIFE_SECS, file_mark, store_mark
from ods_engine.project.project_files import load_settings
from ods_engine.utils.digests import keyed_digest

#: A store is hashed in memory.
_MAX_STORE_BYTES = 256 << 20
_ABSENT = "absent"
#: The files of the project folder that hold its settings and vars.
SETTINGS_FILES = ("dbt_project.yml", "vars.yml")


class CacheInputs:
    """The files and state that a graph was made from.

    Whoever reads something for the graph notes it here first.
    """

    def __init__(self, key: bytes, settings: Settings, vars: Mapping[str, Any]) -> None:
        self._key = key
        self._settings = settings
        self._vars = vars
        #: (path, the size past which it isn't read, digest). No digest means that none can tell.
        self._files: list[tuple[str, int, str | None]] = []
        #: (path, digest), if the store was asked.
        self._state: tuple[str, str | None] | None = None
        self._is_complete = True

    def note_file(self, path: Path, max_bytes: int) -> None:
        """Records the digest of a file that is about to be read."""
        self._files.append((str(path), max_bytes, self._file_digest(str(path), max_bytes)))

    def note_state(self) -> None:
        """Records the digest of the store, and of all that decides which records still stand."""
        path = self._settings.store.path
        if path is None or self._settings.traceless:
            self.note_unknown()
        elif self._state is None:
            self._state = str(path), self._state_digest(path)

    def note_unknown(self) -> None:
        """Records that the graph may come out differently next time, with no digest to show it."""
        self._is_complete = False

    def record(self) -> dict[str, Any] | None:
        """Gives what was noted, for `stand`.

        None if it is incomplete, or changed while it was being read.
        """
        record = {"files": self._files, "state": self._state}
        return record if self._is_complete and self.stand(record) else None

    def stand(self, record: Mapping[str, Any]) -> bool:
        """Says whether all that an earlier `record` lists is unchanged."""
        for path, max_bytes, digest in record["files"]:
            if digest is None or self._file_digest(path, max_bytes) != digest:
                return False
        if record["state"] is None:
            return True
        path, digest = record["state"]
        return digest is not None and self._state_digest(Path(path)) == digest

    def _file_digest(self, path: str, max_bytes: int) -> str | None:
        try:
            status = os.stat(path)  # noqa: PTH116
            # Hashing a pipe would take its content from the real reader.
            if not stat.S_ISREG(status.st_mode):
                return "folder" if stat.S_ISDIR(status.st_mode) else None
            if status.st_size > max_bytes:
                return "too large"
            hasher = hashlib.sha256()
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                while chunk := file.read(1 << 16):
                    hasher.update(chunk)
        except (FileNotFoundError, NotADirectoryError):
            return _ABSENT
        except (OSError, ValueError):
            return None
        return hmac.digest(self._key, hasher.digest(), "sha256").hex()

    def _state_digest(self, store: Path) -> str | None:
        content = _store_digest(store)
        settings = self._settings
        context = (
            (settings.state_db, settings.target, settings.environment, settings.config),
            sorted(settings.env.items()),
            load_settings(settings.project_dir, self._vars),
        )
        return content and keyed_digest(self._key, content, repr(context))


class WatchedInputs(CacheInputs):
    """Inputs for a server. It compares times and sizes, since hashing would slow every answer."""

    def __init__(self, settings: Settings, vars: Mapping[str, Any]) -> None:
        super().__init__(b"", settings, vars)
        self._marks: dict[Path, Hashable] = {}
        #: (the store's mark, when it was taken), if the store was asked.
        self._asked: tuple[Hashable, float] | None = None

    def note_file(self, path: Path, max_bytes: int = 0) -> None:
        """Takes the file's mark, the first time that it is read."""
        self._marks.setdefault(path, file_mark(path))

    def note_state(self) -> None:
        """Takes the marks of the store and of the project's settings."""
        for name in SETTINGS_FILES:
            self.note_file(self._settings.project_dir / name)
        self._asked = self._asked or (store_mark(self._settings.store.path), time.monotonic())

    @property
    def are_unchanged(self) -> bool:
        """Whether all that was noted still has the same mark."""
        if self._asked is not None:
            mark, at = self._asked
            # Nothing here shows that another machine has written to a store on a server.
            has_expired = mark is None and time.monotonic() - at > PLAN_LIFE_SECS
            if has_expired or mark != store_mark(self._settings.store.path):
                return False
        return self._is_complete and all(file_mark(p) == mark for p, mark in self._marks.items())


def _store_digest(path: Path) -> str | None:
    """Through SQLite: closing the file itself would drop the locks of a run in this process."""
    import sqlite3

    if not os.path.lexists(path):
        return _ABSENT
    try:
        if path.stat().st_size > _MAX_STORE_BYTES:
            return None
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as store:
            return hashlib.sha256(store.serialize()).hexdigest()
    except (OSError, sqlite3.Error, AttributeError):  # An old SQLite has no `serialize`.
        return None

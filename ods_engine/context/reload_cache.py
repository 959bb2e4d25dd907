"""Caches a server's loaded project and lineage, until their files or the store change.

A *mark* is a cheap stand-in for a file's contents: its inode, time and size. The dashboard and the
MCP server compare marks to tell when to load again, and keep what they derive in a `ReloadCache`.
"""

import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from ods_engine.utils.errors import ErrorCode, OdsError

Value = TypeVar("Value")
FileMark = tuple[int, int, int]
#: How long a forecast is kept. Lag tolerances run out while no file changes.
PLAN_LIFE_SECS = 30.0
#: Keys can come from queries, so there is a limit to how many are kept.
_MAX_KEPT = 256
_READ_ATTEMPTS = 3


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Any = None
    mark: Hashable = None
    expires_at: float = -math.inf


class ReloadCache:
    """Values by key, each made once however many threads want it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()

    def __call__(
        self,
        key: Hashable,
        make: Callable[[], Value],
        mark: Hashable = None,
        life_secs: float = math.inf,
    ) -> Value:
        """Gives the kept value, or makes it again if `mark` has changed or its life is over.

        Others who ask meanwhile wait for the first. A failure is not kept.
        """
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
            if len(self._slots) > _MAX_KEPT:
                self._slots.popitem(last=False)
        with slot.lock:
            if slot.mark != mark or time.monotonic() > slot.expires_at:
                slot.value = make()
                slot.mark, slot.expires_at = mark, time.monotonic() + life_secs
            return cast(Value, slot.value)


def file_mark(path: Path) -> FileMark | None:
    """Gives a file's (inode, time, size), or None if it isn't there."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


def log_mark(store: Path) -> FileMark | None:
    """Gives the mark of a SQLite store's write-ahead log."""
    return file_mark(Path(f"{os.path.realpath(store)}-wal"))


def store_mark(store: Path | None) -> Hashable:
    """Gives a value that changes with each write to a SQLite store; None for any other."""
    if store is None:
        return None
    log = log_mark(store)  # Any command's read leaves an empty one.
    return file_mark(store), log if log and log[-1] else None


def read_consistently(store: Path | None, read: Callable[[], Value]) -> Value:
    """Calls `read`, and again if a run wrote to the store's file meanwhile, as no lock stops it."""
    for _ in range(_READ_ATTEMPTS):
        before = store and file_mark(store)
        try:
            value = read()
        except Exception:  # A torn read can fail in any way.
            if before == (store and file_mark(store)):
                raise
        else:
            if before == (store and file_mark(store)):
                return value
    raise OdsError(
        ErrorCode.STATE_CONFLICT,
        "runs kept changing the state while it was read",
        "try again when those runs have finished",
    )

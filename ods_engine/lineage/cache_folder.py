"""The files that lineage keeps in dbt's target folder, and the key of their digests."""

import hmac
import logging
import os
from contextlib import suppress
from pathlib import Path

from ods_engine.utils.atomic_writes import OWNER_ONLY, replace_file

log = logging.getLogger(__name__)

_KEY_FILE = "ods-lineage.key"
_KEY_BYTES = 32
_SEAL_BYTES = len('["",') + 64


class CacheFolder:
    """Reads and writes lineage's cache files.

    Each file is a JSON array that starts with a digest of the rest, so damage never passes.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.key = os.urandom(_KEY_BYTES)
        with suppress(OSError):
            if len(stored := (path / _KEY_FILE).read_bytes()) == _KEY_BYTES:
                self.key = stored

    def read(self, name: str) -> bytes | None:
        """Gives a file's content, or None if it is missing or damaged."""
        with suppress(OSError):
            sealed = (self._path / name).read_bytes()
            content = sealed[_SEAL_BYTES:-1]
            if sealed[:_SEAL_BYTES] == self._seal(content):
                return content
        return None

    def write(self, name: str, content: bytes) -> None:
        """Saves a file that only its owner can read. A folder that can't be written is no error."""
        try:
            replace_file(self._path / _KEY_FILE, self.key, mode=OWNER_ONLY)
            replace_file(self._path / name, self._seal(content), content, b"]", mode=OWNER_ONLY)
        except OSError as error:
            log.debug("%s was not saved: %s", name, error.strerror)

    def _seal(self, content: bytes) -> bytes:
        return f'["{hmac.digest(self.key, content, "sha256").hex()}",'.encode()


class MemoryFolder(CacheFolder):
    """A cache folder for a server: it reads what commands left, and keeps what is new in memory."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._written: dict[str, bytes] = {}

    def read(self, name: str) -> bytes | None:
        """Gives what was written here, or else what is on disk."""
        return self._written.get(name) or super().read(name)

    def write(self, name: str, content: bytes) -> None:
        """Keeps the content in memory only."""
        self._written[name] = content

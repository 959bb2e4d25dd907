"""Lineage for a server, which changes no file."""

from pathlib import Path
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.lineage.cache_folder import CacheFolder
from ods_engine.lineage.loaded import LoadedLineage


class MemoryFolder(CacheFolder):
    """Reads the cache that commands left, and keeps what is new in memory."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._written: dict[str, bytes] = {}

    def read(self, name: str) -> bytes | None:
        return self._written.get(name) or super().read(name)

    def write(self, name: str, content: bytes) -> None:
        self._written[name] = content


class UnsavedLineage(LoadedLineage):
    def __init__(self, settings: Settings, folder: CacheFolder, **options: Any) -> None:
        super().__init__(settings, **options)
        self._cache_folder = folder

"""Keeps what was read of a project for as long as its files stay as they were."""

import os
import time
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ods_engine.config.settings import Settings
from ods_engine.context.project_context import ProjectContext, artifact_project, existing_store
from ods_engine.features.dashboard.store import file_mark
from ods_engine.features.dashboard.unsaved import MemoryFolder
from ods_engine.lineage.cache_folder import CacheFolder
from ods_engine.lineage.cache_inputs import CacheInputs
from ods_engine.lineage.loaded import LoadedLineage
from ods_engine.lineage.warehouse_columns import LISTINGS
from ods_engine.project.graph import Project
from ods_engine.project.project_files import code_folders
from ods_engine.runs.scope import find_freshness
from ods_engine.utils.errors import ErrorCode, OdsError

#: Lag tolerances run out while no file changes.
FORECAST_LIFE_SECS = 30
_ATTEMPTS = 3
_SETTINGS_FILES = ("dbt_project.yml", "vars.yml")

Value = TypeVar("Value")


class _Kept(NamedTuple):
    mark: Hashable
    value: Any
    made_at: float


class _MarkedInputs(CacheInputs):
    """Looks at times and sizes, since hashing a large manifest would slow every answer."""

    def __init__(self, settings: Settings, vars: Mapping[str, Any]) -> None:
        super().__init__(b"", settings, vars)
        self._marks: dict[Path, Hashable] = {}
        #: (the store's mark, when it was taken), if the store was asked.
        self._asked: tuple[Hashable, float] | None = None

    def note_file(self, path: Path, max_bytes: int = 0) -> None:
        self._marks.setdefault(path, file_mark(path))

    def note_state(self) -> None:
        for name in _SETTINGS_FILES:
            self.note_file(self._settings.project_dir / name)
        self._asked = self._asked or (_store_mark(self._settings), time.monotonic())

    @property
    def are_unchanged(self) -> bool:
        if self._asked is not None:
            mark, at = self._asked
            # Nothing here shows that another machine has written to PostgreSQL.
            has_expired = mark is None and time.monotonic() - at > FORECAST_LIFE_SECS
            if has_expired or mark != _store_mark(self._settings):
                return False
        return self._is_complete and all(file_mark(p) == mark for p, mark in self._marks.items())


def _store_mark(settings: Settings) -> Hashable:
    """None for PostgreSQL. An empty log, which any command's read leaves, is no change."""
    path = settings.store.path
    if path is None:
        return None
    log = file_mark(Path(f"{path.resolve()}-wal"))
    return file_mark(path), log if log and log[-1] else None


class KeptLineage(LoadedLineage):
    def __init__(self, settings: Settings, folder: CacheFolder, **options: Any) -> None:
        super().__init__(settings, **options)
        self._cache_folder = folder
        self._inputs = self._marked = _MarkedInputs(settings, self._vars)

    @property
    def is_current(self) -> bool:
        """False until its graph has been read."""
        if "_graph" not in vars(self) or not self._marked.are_unchanged:
            return False
        return self._find_edit(self._folders) == self._edit_warnings

    @cached_property
    def _folders(self) -> list[str]:
        return code_folders(self._graph.project)


class ProjectCache:
    """For one thread at a time."""

    def __init__(
        self, settings: Settings, sources: str | Path | None, lineage_options: Mapping[str, Any]
    ) -> None:
        self.settings = settings
        self.options = lineage_options
        self._sources = sources
        self._folder = MemoryFolder(settings.target_dir)
        self._lineage = self.new_lineage()
        self._kept: dict[str, _Kept] = {}

    def new_lineage(self, **changes: Any) -> KeptLineage:
        return KeptLineage(self.settings, self._folder, **{**self.options, **changes})

    def lineage(self) -> KeptLineage:
        """With its graph read."""

        def load() -> KeptLineage:
            lineage = self.new_lineage()
            _ = lineage.whole
            return lineage

        if not self._lineage.is_current:
            self._lineage = self.steadily(load)
        return self._lineage

    def project(self) -> Project:
        if self._lineage.is_current:
            return self._lineage.whole.project
        mark = file_mark(self.settings.target_dir / "manifest.json")
        return self._until(mark, "project", lambda: artifact_project(self.settings))

    def at_desk(self, work: Callable[[ProjectContext], Value]) -> Value:
        """With the store open."""

        def attempt() -> Value:
            with existing_store(self.settings) as database:
                project = self.project()
                freshness = find_freshness(self.settings, self._sources, use_default=True)
                return work(
                    ProjectContext(
                        self.settings, project, database, self.options["vars"], freshness
                    )
                )

        return self.steadily(attempt)

    def forecast(self) -> ProjectContext:
        """A desk with its assessments made, and its store closed."""

        def assessed(project_context: ProjectContext) -> ProjectContext:
            _ = project_context.node_plans
            return project_context

        return self.for_a_while("forecast", lambda: self.at_desk(assessed))

    def for_a_while(self, name: str, make: Callable[[], Value]) -> Value:
        """For what rests on the artifacts, the project's files, the store and the clock."""
        if self.settings.store.path is None:
            return make()  # Nothing here shows that another machine has written.
        return self._until(self._marks(), name, make, FORECAST_LIFE_SECS)

    def steadily(self, read: Callable[[], Value]) -> Value:
        """Reads again if a run wrote to the store's main file meanwhile, as no lock stops it."""
        path = self.settings.store.path
        for _ in range(_ATTEMPTS):
            before = path and file_mark(path)
            try:
                value = read()
            except Exception:  # A torn read can fail in any way.
                if before == (path and file_mark(path)):
                    raise
            else:
                if before == (path and file_mark(path)):
                    return value
        raise OdsError(
            ErrorCode.STATE_CONFLICT,
            "runs kept changing the state while it was read",
            "ask again when they have ended",
        )

    def _until(
        self, mark: Hashable, name: str, make: Callable[[], Value], secs: float = float("inf")
    ) -> Value:
        kept = self._kept.get(name)
        if kept is None or kept.mark != mark or time.monotonic() - kept.made_at > secs:
            kept = self._kept[name] = _Kept(mark, make(), time.monotonic())
        value: Value = kept.value
        return value

    def _marks(self) -> Hashable:
        settings = self.settings
        artifacts = ("manifest.json", "sources.json", *LISTINGS)
        paths = [settings.target_dir / name for name in artifacts]
        paths += (settings.project_dir / name for name in _SETTINGS_FILES)
        paths += [settings.working_dir / self._sources] if self._sources else []
        marks: list[Hashable] = [_store_mark(settings), *map(file_mark, paths)]
        for folder in code_folders(self.project()):
            for parent, _, names in os.walk(settings.project_dir / folder):
                for name in names:
                    with suppress(OSError):
                        marks.append(os.stat(f"{parent}/{name}").st_mtime_ns)  # noqa: PTH116
        return tuple(marks)

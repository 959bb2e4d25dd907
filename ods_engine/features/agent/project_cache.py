"""Keeps what was read of a project for as long as its files stay as they were."""

import os
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.context.project_context import (
    ProjectContext,
    artifact_project,
    open_project_context,
)
from ods_engine.context.reload_cache import (
    PLAN_LIFE_SECS,
    ReloadCache,
    Value,
    file_mark,
    read_consistently,
    store_mark,
)
from ods_engine.features.lineage.service import Lineage
from ods_engine.lineage.cache_folder import MemoryFolder
from ods_engine.lineage.cache_inputs import SETTINGS_FILES
from ods_engine.lineage.warehouse_columns import LISTINGS
from ods_engine.project.graph import Project
from ods_engine.project.project_files import code_folders


class ProjectCache:
    """The project, its lineage and its forecast, each read again only after a change.

    For one thread at a time.
    """

    def __init__(
        self, settings: Settings, sources: str | Path | None, lineage_options: Mapping[str, Any]
    ) -> None:
        self.settings = settings
        self.options = lineage_options
        self._sources = sources
        self._memory = MemoryFolder(settings.target_dir)
        self._lineage = self.new_lineage()
        self._cached = ReloadCache()

    def new_lineage(self, **changes: Any) -> Lineage:
        """Makes a `Lineage` that has read nothing yet, with some options changed."""
        return Lineage(self.settings, memory=self._memory, **{**self.options, **changes})

    def lineage(self) -> Lineage:
        """Gives the current lineage, with its graph read."""

        def load() -> Lineage:
            lineage = self.new_lineage()
            _ = lineage.loader.graph
            return lineage

        if not self._lineage.loader.is_current:
            self._lineage = self.consistently(load)
        return self._lineage

    def project(self) -> Project:
        """Gives the current manifest's project, without analysing its SQL."""
        if self._lineage.loader.is_current:
            return self._lineage.loader.graph.project
        mark = file_mark(self.settings.target_dir / "manifest.json")
        return self._cached("project", lambda: artifact_project(self.settings), mark)

    def with_state(self, name: str, work: Callable[[ProjectContext], Value]) -> Value:
        """Calls `work` with the store open, and keeps its result briefly, while nothing changes."""

        def attempt() -> Value:
            vars, project = self.options["vars"], self.project()
            with open_project_context(self.settings, vars, self._sources, project) as context:
                return work(context)

        if self.settings.store.path is None:
            return attempt()  # Nothing here shows that another machine has written.
        return self._cached(name, lambda: self.consistently(attempt), self._marks(), PLAN_LIFE_SECS)

    def forecast(self) -> ProjectContext:
        """Gives the project's context with every node planned, and its store closed."""

        def planned(context: ProjectContext) -> ProjectContext:
            _ = context.node_plans
            return context

        return self.with_state("forecast", planned)

    def consistently(self, read: Callable[[], Value]) -> Value:
        """Calls `read` until no run has written to the store meanwhile."""
        return read_consistently(self.settings.store.path, read)

    def _marks(self) -> Hashable:
        settings = self.settings
        artifacts = ("manifest.json", "sources.json", *LISTINGS)
        paths = [settings.target_dir / name for name in artifacts]
        paths += (settings.project_dir / name for name in SETTINGS_FILES)
        paths += [settings.working_dir / self._sources] if self._sources else []
        marks: list[Hashable] = [store_mark(settings.store.path), *map(file_mark, paths)]
        for folder in code_folders(self.project()):
            for parent, _, names in os.walk(settings.project_dir / folder):
                for name in names:
                    with suppress(OSError):
                        marks.append(os.stat(f"{parent}/{name}").st_mtime_ns)  # noqa: PTH116
        return tuple(marks)

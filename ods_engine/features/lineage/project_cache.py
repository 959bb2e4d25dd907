"""Loads a project for the dashboard and the MCP server, and decides when to load it again.

The rule is the same for both: the lineage stands until something that it was made from changes.
The MCP server asks before each answer. The dashboard asks once its inputs have held still.
"""

import os
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.context.planner_settings import find_freshness
from ods_engine.context.project_context import ProjectContext, artifact_project, existing_store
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
from ods_engine.store.database import Database
from ods_engine.utils.paths import typed_path


class ProjectCache:
    """The project, its lineage and its forecast, each read again only after a change.

    It changes no file. For one thread at a time, though any may call `context`.
    """

    def __init__(
        self, settings: Settings, sources: str | Path | None, lineage_options: Mapping[str, Any]
    ) -> None:
        self.settings = replace(settings, traceless=True)
        self.options = lineage_options
        self.vars: Mapping[str, Any] = lineage_options.get("vars") or {}
        self._sources = sources
        self._memory = MemoryFolder(settings.target_dir)
        self._lineage = self.new_lineage()
        self._cached = ReloadCache()

    def new_lineage(self, **changes: Any) -> Lineage:
        """Makes a `Lineage` that has read nothing yet, with some options changed."""
        return Lineage(self.settings, memory=self._memory, **{**self.options, **changes})

    def lineage(self) -> Lineage:
        """Gives the current lineage, with its graph read. The same object until it changes."""
        if not self._lineage.loader.is_current:
            lineage = self.new_lineage()
            _ = lineage.loader.graph
            self._lineage = lineage
        return self._lineage

    def project(self) -> Project:
        """Gives the current manifest's project, without analysing its SQL."""
        if self._lineage.loader.is_current:
            return self._lineage.loader.graph.project
        mark = file_mark(self.settings.target_dir / "manifest.json")
        return self._cached("project", lambda: artifact_project(self.settings), mark)

    def context(self, project: Project, database: Database | None) -> ProjectContext:
        """Joins a project to its stored state and its latest freshness results."""
        freshness = find_freshness(self.settings, self._sources, use_default=True)
        return ProjectContext(self.settings, project, database, self.vars, freshness)

    def artifact_marks(self) -> Hashable:
        """Gives a value that changes with dbt's artifacts, and with the files given as options."""
        here, target_dir = self.settings.working_dir, self.settings.target_dir
        paths = [target_dir / name for name in ("manifest.json", *LISTINGS)]
        paths.append(here / self._sources if self._sources else target_dir / "sources.json")
        if observed := self.options.get("observed"):
            paths.append(typed_path(here, observed))
        return tuple(map(file_mark, paths))

    def with_state(self, name: str, work: Callable[[ProjectContext], Value]) -> Value:
        """Calls `work` with the store open, and keeps its result briefly, while nothing changes."""

        def attempt() -> Value:
            project = self.project()
            with existing_store(self.settings) as database:
                return work(self.context(project, database))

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
        marks: list[Hashable] = [store_mark(settings.store.path), self.artifact_marks()]
        marks += (file_mark(settings.project_dir / name) for name in SETTINGS_FILES)
        for folder in code_folders(self.project()):
            for parent, _, names in os.walk(settings.project_dir / folder):
                for name in names:
                    with suppress(OSError):
                        marks.append(os.stat(f"{parent}/{name}").st_mtime_ns)  # noqa: PTH116
        return tuple(marks)

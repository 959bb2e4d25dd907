"""The project as it is on disk now, with its lineage and its plan, for a long-lived server.

A server calls `update` when it wants to catch up with the files, and then asks for `project`,
`lineage` or `forecast`. Each stands until something that it was made from changes.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ods_engine.config.settings import Settings
from ods_engine.context.current_context import CurrentContext
from ods_engine.context.file_watch import project_stamps
from ods_engine.context.parsed_project import DbtUnavailableError, ParsedProject
from ods_engine.context.planner_settings import find_freshness
from ods_engine.context.project_context import ProjectContext, artifact_project, existing_store
from ods_engine.context.project_sql import ProjectSql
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
from ods_engine.lineage.warehouse_columns import LISTINGS
from ods_engine.project.graph import Project
from ods_engine.store.database import Database
from ods_engine.utils.errors import OdsError
from ods_engine.utils.paths import typed_path

if TYPE_CHECKING:
    from ods_engine.runs.session import Session

ContextLoader = Callable[[Database | None], ProjectContext]


class ProjectCache:
    """The project, its lineage and its forecast, each read again only after a change.

    With a session, dbt parses the files. Without one, or where dbt can't be run, it reads dbt's
    artifacts. It changes no file of the project's. For one thread at a time.
    """

    def __init__(
        self,
        settings: Settings,
        sources: str | Path | None,
        lineage_options: Mapping[str, Any],
        session: "Session | None" = None,
    ) -> None:
        self.settings = replace(settings, traceless=True)
        self.options = lineage_options
        self.vars: Mapping[str, Any] = lineage_options.get("vars") or {}
        #: Why the files as they are now couldn't be parsed. The last project that could is kept.
        self.problem: OdsError | None = None
        self._sources, self._session = sources, session
        self._parsed: ParsedProject | None = None
        self._sql: ProjectSql | None = None
        self._memory = MemoryFolder(settings.target_dir)
        self._lineage = Lineage(self.settings, memory=self._memory, **lineage_options)
        self._cached = ReloadCache()

    @property
    def runs_dbt(self) -> bool:
        """Whether dbt parses the files, as of the last `update`."""
        return self._session is not None and not isinstance(self.problem, DbtUnavailableError)

    @property
    def parsed(self) -> ParsedProject | None:
        """dbt's last parse that succeeded, if dbt parses the files."""
        return self._parsed

    @property
    def is_empty(self) -> bool:
        """Whether the project has never parsed, and has no manifest. It then has no nodes."""
        if self._session is None or self._parsed or self.settings.manifest.exists():
            return False
        return (self.settings.project_dir / "dbt_project.yml").exists()

    def update(self) -> None:
        """Has dbt parse the project if a file has changed. A failure is left in `problem`."""
        if self._session is None:
            return
        try:
            self._parsed, self.problem = self._session.parse(self.vars), None
        except OdsError as error:
            self.problem = error
        if not self.runs_dbt and self.settings.manifest.exists():
            self._parsed = None

    def manifest_settings(self) -> Settings:
        """Gives the settings whose `manifest` is of the current project, with its compiled SQL."""
        settings = self.settings
        if self._session is None or not (self._parsed or self.is_empty):
            return settings
        self._sql = self._sql or ProjectSql(self._session.parser.folder / "manifest.json")
        if self._parsed is None:
            self._sql.write_empty(settings)
        elif self.problem is None or not self._sql.path.exists():
            self._sql.write(self._parsed)
        return replace(settings, session_manifest=self._sql.path)

    def new_lineage(self, **changes: Any) -> Lineage:
        """Makes a `Lineage` that has read nothing yet, with some options changed."""
        return Lineage(self.manifest_settings(), memory=self._memory, **{**self.options, **changes})

    def lineage(self) -> Lineage:
        """Gives the current lineage, with its graph read. The same object until it changes."""
        loader = self._lineage.loader
        if loader.settings.manifest != self.manifest_settings().manifest or not loader.is_current:
            lineage = self.new_lineage()
            _ = lineage.loader.graph
            self._lineage = lineage
        return self._lineage

    def project(self) -> Project:
        """Gives the current project, without analysing its SQL."""
        if self._parsed is not None:
            return self._parsed.project
        settings, loader = self.manifest_settings(), self._lineage.loader
        if loader.settings.manifest == settings.manifest and loader.is_current:
            return loader.graph.project
        mark = file_mark(settings.manifest)
        return self._cached("project", lambda: artifact_project(settings), mark)

    def context_loader(self) -> ContextLoader:
        """Gives a function, for any thread, that joins the project as it is now to a store."""
        settings, parsed, project = self.settings, self._parsed, self.project()

        def load(database: Database | None) -> ProjectContext:
            freshness = find_freshness(settings, self._sources, use_default=True)
            if parsed is not None:
                return CurrentContext(parsed, database, freshness)
            return ProjectContext(settings, project, database, self.vars, freshness)

        return load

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
            load = self.context_loader()
            with existing_store(self.settings) as database:
                return work(load(database))

        if self.settings.store.path is None:
            return attempt()  # Nothing here shows that another machine has written.
        return self._cached(name, lambda: self.consistently(attempt), self._marks(), PLAN_LIFE_SECS)

    def forecast(self) -> ProjectContext:
        """Gives the context with every node planned, and its store closed.

        It raises if the project doesn't parse, since there is then no plan.
        """
        if self.problem is not None and (self.runs_dbt or self.is_empty):
            raise self.problem.with_traceback(None)

        def planned(context: ProjectContext) -> ProjectContext:
            _ = context.node_plans
            return context

        return self.with_state("forecast", planned)

    def consistently(self, read: Callable[[], Value]) -> Value:
        """Calls `read` until no run has written to the store meanwhile."""
        return read_consistently(self.settings.store.path, read)

    def _marks(self) -> Hashable:
        files = self._parsed or frozenset(project_stamps(self.settings).items())
        return store_mark(self.settings.store.path), self.artifact_marks(), files

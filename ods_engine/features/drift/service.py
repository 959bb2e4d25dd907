"""The public API for source drift, behind `ods metadata`."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from ods_engine.config.settings import Settings
from ods_engine.context.dbt_session import DbtSession, dbt_session
from ods_engine.context.project_context import artifact_project
from ods_engine.dbt.invocation import usage_error
from ods_engine.features.drift import export, source_history
from ods_engine.features.drift.locations import configured_locations
from ods_engine.features.drift.refresh import refresh_location, refresh_sources
from ods_engine.project.graph import Project
from ods_engine.project.project_files import newer_file
from ods_engine.results.events import RunEvent
from ods_engine.results.metadata import (
    ExportFormat,
    GeneratedSources,
    MetadataExportReport,
    MetadataStatus,
    PropagationReport,
    RefreshReport,
    SourceConnection,
)
from ods_engine.runs.listener import ListenerFactory
from ods_engine.store.database import Database
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.paths import typed_path


class Metadata:
    """The shapes of a project's sources, and how they have changed.

    A connection is a dbt source, or a file location in ods.toml.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        listeners: ListenerFactory,
        vars: Mapping[str, Any] | None = None,
        on_event: Callable[[RunEvent], None] | None = None,
    ) -> None:
        self._settings = settings
        self._listeners = listeners
        self._vars = vars or {}
        self._on_event = on_event or (lambda event: None)

    def connections(self) -> list[SourceConnection]:
        """Lists the project's dbt sources and file locations."""
        project = self._current_project()
        kinds = dict.fromkeys(_source_names(project), project.adapter)
        kinds |= {name: each.kind for name, each in configured_locations(self._settings).items()}
        return [SourceConnection(name=name, kind=kinds[name]) for name in sorted(kinds)]

    def refresh(self, connection: str | None = None, *, probe: int | None = None) -> RefreshReport:
        """Records the shapes of one connection, or of all. It opens `probe` files in a location."""
        settings, locations = self._settings, configured_locations(self._settings)
        if probe is None:
            probe = settings.values.metadata.probe_budget
        if probe < 0:
            raise usage_error("the number of files to inspect can't be negative", "use 0 or more")
        reports, warnings = [], []
        if connection not in locations:
            with self._dbt() as dbt:
                names = _source_names(dbt.project)
                if connection is not None and connection not in names:
                    raise source_history.unknown_connection(connection, {*names, *locations})
                for name in sorted(names & locations.keys()):
                    dbt.warn(f"a source and a file location are both named `{name}`")
                sources = dbt.project.of_kind("source")
                chosen = [each for each in sources if connection in (None, each.source_name)]
                with closing(Database.open(settings.store)) as database:
                    reports += refresh_sources(dbt, database, chosen)
                warnings = dbt.warnings
        for location in (each for each in locations.values() if connection in (None, each.name)):
            project = source_history.project_name(settings)
            with closing(Database.open(settings.store)) as database:
                reports.append(refresh_location(settings, database, project, location, probe))
        status = self.status(connection)
        return RefreshReport(
            connections=reports,
            pending=status.pending,
            leftovers=status.leftovers,
            warnings=warnings,
        )

    def status(self, connection: str | None = None) -> MetadataStatus:
        """Reports the tracked sources and their pending changes, from the store alone."""
        return source_history.status(self._settings, connection)

    def propagate(
        self,
        connection: str | None = None,
        *,
        select: Sequence[str] = (),
        include_unread: bool = False,
        consent: Callable[[PropagationReport], bool] | None = None,
    ) -> PropagationReport:
        """Plans, and carries the plan out if `consent` accepts it. Without that, it only plans."""
        from ods_engine.features.drift.propagate import Propagation  # Lineage is slow to import.

        return Propagation(
            self._settings,
            self._vars,
            self._on_event,
            connection,
            _listed(select),
            include_unread,
            self._listeners,
        ).run(consent)

    def generate_sources(
        self,
        schema: str,
        *,
        database: str | None = None,
        name: str | None = None,
        columns: bool = False,
        output_file: str | Path | None = None,
    ) -> GeneratedSources:
        """Writes source YAML for the schema's undeclared tables. `output_file` must be new."""
        from ods_engine.features.drift.generate_sources import generate_sources

        if not all(text is None or text.strip() for text in (schema, database, name)):
            raise usage_error("a name can't be empty", "name a schema, such as raw")
        path = None
        if output_file is not None:
            path = typed_path(self._settings.working_dir, output_file)
            if os.path.lexists(path):
                message = f"`{output_file}` already exists; nothing was changed"
                raise OdsError(ErrorCode.STATE_INPUT, message, "name a new file with --output-file")
        with self._dbt() as dbt:
            return generate_sources(dbt, schema, database, name, columns, path)

    def export(
        self,
        format: ExportFormat = "csv",
        output_file: str | Path | None = None,
        *,
        connection: str | None = None,
        tables: Sequence[str] = (),
        from_version: int | None = None,
        to_version: int | None = None,
        since: str | datetime | None = None,
    ) -> MetadataExportReport:
        """Exports the recorded schemas from the store. For `csv`, `output_file` is a folder."""
        if format not in get_args(ExportFormat):
            raise usage_error(f"`{format}` is not an export format", "use csv, xlsx or json")
        moment = export.parse_since(since)
        scope = export.ExportScope(connection, _listed(tables), from_version, to_version, moment)
        return export.export(self._settings, format, output_file, scope)

    def _dbt(self) -> AbstractContextManager[DbtSession]:
        return dbt_session(self._settings, self._vars, self._on_event)

    def _current_project(self) -> Project:
        settings = self._settings
        with suppress(OdsError):
            project = artifact_project(settings)
            if not newer_file(project, settings.project_dir, settings.target_dir / "manifest.json"):
                return project
        with self._dbt() as dbt:
            return dbt.project


def _source_names(project: Project) -> set[str]:
    return {source.source_name for source in project.of_kind("source")}


def _listed(patterns: Sequence[str]) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) else patterns

"""The public API for usage, behind `ods usage`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.dbt.invocation import usage_error
from ods_engine.features.usage import importer
from ods_engine.features.usage.column_readers import who_report
from ods_engine.features.usage.history import sync_history
from ods_engine.features.usage.pg_stat_statements import sync_postgres
from ods_engine.features.usage.readers import DEFAULT_DAYS, load_window
from ods_engine.features.usage.relations import Relations
from ods_engine.features.usage.unused import unused_report
from ods_engine.lineage.graph import LineageGraph
from ods_engine.lineage.loader import LineageLoader
from ods_engine.results.events import RunEvent
from ods_engine.results.usage import UnusedReport, UsageImportReport, WhoReport
from ods_engine.sql.columns.model import TableColumns
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.paths import typed_path
from ods_engine.warehouses.registry import warehouse_for

MAX_DAYS = 36_500


class Usage:
    """Who reads the project's tables and columns. Only `sync` runs dbt.

    It keeps the lineage that it has read. Make a new one to see a later build.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        vars: Mapping[str, Any] | None = None,
        on_event: Callable[[RunEvent], None] | None = None,
    ) -> None:
        self._settings = settings
        self._vars = vars or {}
        self._on_event = on_event or (lambda event: None)

    def import_files(self, files: str | Path | Sequence[str | Path]) -> UsageImportReport:
        """Imports exports of a query history: all of them, or none if one has a bad row."""
        names = [files] if isinstance(files, str | Path) else files
        if not names:
            raise usage_error("there is no file to import", "name an export")
        paths = [typed_path(self._settings.working_dir, name) for name in names]
        relations = Relations(self._graph.project, self._columns())
        return importer.import_files(self._settings, relations, paths)

    def sync(self, days: int | None = None) -> UsageImportReport:
        """Reads the query history through dbt: since the last sync, or over the last `days`."""
        from ods_engine.context.dbt_session import dbt_session  # It brings all that a run needs.

        days = None if days is None else _checked(days)
        settings, columns = self._settings, {}
        # Without them, a column that two joined tables could have counts for both.
        with suppress(OdsError):
            columns = self._columns()
        with (
            dbt_session(settings, self._vars, self._on_event) as dbt,
            importer.open_importer(Relations(dbt.project, columns)) as taken,
        ):
            adapter, place = dbt.project.adapter, dbt.target.location_digest
            taken.warnings += dbt.warnings
            warehouse = warehouse_for(adapter)
            if warehouse.has_statement_counters:
                if days is not None:
                    taken.warnings.append("--days has no effect: PostgreSQL keeps no history")
                return taken.report(sync_postgres(settings, taken, dbt.connection, place))
            if history := warehouse.query_history:
                new = sync_history(settings, taken, dbt.connection, history, place, days)
                return taken.report(new)
            raise OdsError(
                ErrorCode.USAGE_UNAVAILABLE,
                f"ODS can't sync usage from {adapter}",
                "use a PostgreSQL, Snowflake, Databricks or BigQuery target, or `ods usage import`",
            )

    def who(self, name: str, days: int = DEFAULT_DAYS) -> WhoReport:
        """Reports who read `MODEL[.COLUMN]`, or anything derived from it, in the last `days`."""
        return who_report(self._settings, self._graph, name, _checked(days))

    def unused(self, days: int = DEFAULT_DAYS) -> UnusedReport:
        """Reports the nodes and columns that nobody read in the last `days`."""
        graph = self._graph
        window = load_window(self._settings, _checked(days), None, graph.project.name)
        return unused_report(graph, window)

    @cached_property
    def _graph(self) -> LineageGraph:
        return LineageLoader(self._settings, vars=self._vars).graph

    def _columns(self) -> dict[str, TableColumns | None]:
        return {key: dataset.columns for key, dataset in self._graph.datasets.items()}


def _checked(days: int) -> int:
    if not 1 <= days <= MAX_DAYS:
        raise usage_error("the number of days is out of range", f"use 1 to {MAX_DAYS}")
    return days

"""What the `ods metadata` commands return."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from ods_engine.results.base import Result
from ods_engine.results.drift import SourceDrift
from ods_engine.results.run import RunReport

ExportFormat = Literal["csv", "xlsx", "json"]


class SourceConnection(Result):
    """A place that holds sources: the warehouse, or a location of files."""

    name: str
    #: dbt's adapter, or a file location's protocol.
    kind: str


class TableNote(Result):
    """A table that was passed over, and why."""

    name: str
    why: str


class ConnectionRefresh(SourceConnection):
    """What one refresh found in one connection."""

    tables: int
    #: How many of them had their shape read.
    inspected: int
    #: For a file location, how many files it was allowed to open.
    budget: int | None = None
    first_captures: list[str] = []
    #: Each with what changed since the version before.
    new_versions: list[SourceDrift] = []
    #: Declared, and never seen in the warehouse.
    missing: list[str] = []
    not_inspected: list[TableNote] = []
    #: Known by name only, since nothing tried to read their shape.
    not_opened: list[TableNote] = []
    #: Why the location couldn't be listed.
    problem: str | None = None


class RefreshReport(Result):
    """What reading the sources' schemas again found."""

    connections: list[ConnectionRefresh]
    #: Of these connections, whenever it was found.
    pending: list[SourceDrift]
    leftovers: list[str]
    warnings: list[str] = Field(default=[], exclude=True)

    @property
    def is_complete(self) -> bool:
        """Whether every connection was listed, and no inspection failed."""
        return not any(each.problem or each.not_inspected for each in self.connections)


class ConnectionStatus(SourceConnection):
    """What the store knows about one connection's tables."""

    #: The dbt target. None for a file location.
    target: str | None
    tables: int
    #: How many of them have no recorded shape.
    name_only: int
    versions: int
    #: The last refresh, or the last run that found a change.
    recorded_at: datetime


class MetadataStatus(Result):
    """What is tracked, and the schema changes that the project has yet to incorporate."""

    state_db: str
    connections: list[ConnectionStatus]
    pending: list[SourceDrift]
    not_inspected: list[TableNote]
    #: Relations with the names that dbt uses while it replaces one.
    leftovers: list[str]
    warnings: list[str] = Field(default=[], exclude=True)


class DeclarationEdit(Result):
    """An edit to the columns that one source declares in YAML."""

    source: str
    name: str
    file: str
    added: list[str] = []
    removed: list[str] = []
    retyped: list[str] = []
    #: Why ODS can't make this edit, so that it is yours to make.
    manual: str | None = None


class AffectedModel(Result):
    """What a propagation does with one model, and why."""

    node: str
    name: str
    action: Literal["rebuild", "full_refresh", "refused"]
    reasons: list[str]


class PendingSource(Result):
    """A source whose changes a propagation leaves pending, and why."""

    source: str
    name: str
    why: str


class PropagationReport(Result):
    """The plan that carries schema changes through the project, and how it went."""

    outcome: Literal["nothing_to_do", "planned", "declined", "succeeded", "failed"]
    changes: list[SourceDrift] = []
    edits: list[DeclarationEdit] = []
    #: Unique ids, parents first. `rebuild` includes `full_refresh`.
    rebuild: list[str] = []
    full_refresh: list[str] = []
    refused: list[str] = []
    models: list[AffectedModel] = []
    #: The sources whose changes the plan carries through. They are incorporated if it succeeds.
    incorporate: list[str] = []
    left_pending: list[PendingSource] = []
    #: Each file that was edited, with its backup.
    backups: dict[str, str] = {}
    runs: list[RunReport] = []
    problem: str | None = None
    warnings: list[str] = Field(default=[], exclude=True)


class GeneratedSources(Result):
    """YAML that declares the tables that the project doesn't declare yet."""

    source: str
    tables: list[str]
    skipped: list[TableNote]
    #: None when there is no table left to declare.
    yaml: str | None
    output_file: str | None
    warnings: list[str] = Field(default=[], exclude=True)


class MetadataExportReport(Result):
    """The files that the recorded schemas were exported to."""

    format: ExportFormat
    files: list[str]
    #: By dataset.
    rows: dict[str, int]
    scope: str
    warnings: list[str] = Field(default=[], exclude=True)

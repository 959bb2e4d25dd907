"""The questions that a warehouse with a readable catalog can answer."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from ods_engine.models.observations import Function, WarehouseSession
from ods_engine.planning.relation_properties import PropertyKind
from ods_engine.sql.names import TableName
from ods_engine.sql.reads import Reads, query_reads
from ods_engine.warehouses.probes import Row

#: (name, type), in order.
Columns = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class CatalogEntry:
    name: TableName
    #: `other` can change with no statement that names it, as an external table does.
    kind: Literal["table", "view", "other"]
    columns: Columns = ()
    #: The name as the catalog spells it, where that can differ from `name`.
    spelling: TableName | None = None
    #: Moves when a column is dropped and added again, which rewrites no row.
    layout: str | None = None
    #: (column, what decides how its values compare), which the column's type doesn't show.
    collations: tuple[tuple[str, str], ...] = ()
    binding: str | None = None
    storage: str | None = None
    #: Whether `storage`, with the answer to `version_sql`, moves on every change to its rows.
    is_versioned: bool = False
    #: Why the warehouse's metadata can't vouch for its rows.
    why: str | None = None
    estimated_rows: int = 0
    #: How many rows have ever been inserted, and deleted or truncated away. Both may lag.
    row_counters: tuple[int, int] | None = None
    #: For a view: something that moves with its definition, and its SQL if that was asked for.
    definition: str | None = None
    sql: str | None = None
    comment: str | None = None
    #: Each grant, index and the like, with a text that moves when it does.
    relation_properties: tuple[tuple[PropertyKind, str], ...] = ()


class Warehouse(ABC):
    """A member named `…_probe` is a template from `probes`; one named `…_sql` is plain SQL."""

    dialect: str
    text_type = "varchar"
    #: If so, no table is scanned unless the user asks for that.
    bills_scans = True
    #: Whether dropping a table takes the views over it along.
    binds_views = False
    #: Whether its catalog entries have grants among their fittings, or it has no grants at all.
    lists_grants = False
    names_per_probe = 500
    session_probe: str
    functions_probe: str | None = None

    @abstractmethod
    def read_session(self, rows: Sequence[Row]) -> WarehouseSession: ...

    def read_functions(self, rows: Sequence[Row]) -> Iterable[tuple[str, Function]]:
        """Each overload, with its lower-case name. A cast calls its type, so types count too."""
        return ()

    def reaches(self, name: TableName, session: WarehouseSession) -> bool:
        """False if the catalog never shows `name`, so that dbt has to describe it."""
        return True

    def place(self, name: TableName) -> TableName:
        """Names of one place share a probe, and its failure."""
        return ()

    @abstractmethod
    def catalog_probe(self, names: Collection[TableName], with_sql: Collection[TableName]) -> str:
        """May return namesakes from other schemas too. `with_sql` are views to get the SQL of."""

    @abstractmethod
    def read_catalog(self, rows: Sequence[Row]) -> Iterable[CatalogEntry]: ...

    def view_reads(self, sql: str) -> Reads:
        return query_reads(sql, self.dialect)

    def version_sql(self, entry: CatalogEntry) -> str | None:
        """For a versioned table, a query of metadata whose one value completes `storage`."""
        return None

    @abstractmethod
    def values_hash(self, entry: CatalogEntry, columns: Columns) -> str | None:
        """An expression that hashes `columns` of one row to a number that is safe to sum.

        None if different values could hash alike other than by chance.
        """

    def change_hash(self, entry: CatalogEntry) -> str | None:
        """Like `values_hash`, but it need not be equal for equal rows."""
        return self.values_hash(entry, entry.columns)

    def oversize_sql(self, entry: CatalogEntry) -> str | None:
        """A cheap query whose one value strengthens `storage` for a table too large to scan."""
        return None

    def writes_sql(self, entry: CatalogEntry) -> str | None:
        """A query of one row: the table's row count, and whether its creation wrote every row."""
        return None

    def mark_sql(self, entry: CatalogEntry, token: str) -> str | None:
        """A statement that makes a table too large to scan recognisable, where that takes one."""
        return None

    def identifier(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def relation(self, entry: CatalogEntry) -> str:
        return ".".join(map(self.identifier, entry.spelling or entry.name))

    def text(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.dialect)

    def text_list(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.text, sorted(set(texts)))) or "null"

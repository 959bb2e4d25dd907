"""Gives each table its signal, a value that moves whenever its rows do.

It comes from metadata or from a scan. The same scan can hash the table's contents.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ods_engine.sql.names import TableName
from ods_engine.utils.digests import digest
from ods_engine.warehouses import probes
from ods_engine.warehouses.catalog import CatalogEntry, CatalogWarehouse
from ods_engine.warehouses.one_row_queries import OneRowQueries
from ods_engine.warehouses.probe_context import NO_LOAD_TIME, ProbeContext
from ods_engine.warehouses.probes import ProbeFailure, Row
from ods_engine.warehouses.schemas import Columns


@dataclass(frozen=True)
class Scan:
    """One pass over a table. Each hash is an expression to sum, or None if it isn't wanted."""

    entry: CatalogEntry
    change_hash: str | None
    values_hash: str | None
    #: Columns of which `values_hash` is to show only where they are null.
    stamps: Sequence[str] = ()


class TableSignals:
    """Plans the queries behind signals and content hashes, and records their answers."""

    def __init__(
        self,
        context: ProbeContext,
        warehouse: CatalogWarehouse,
        budget: int,
        hashes_contents: bool | None,
    ) -> None:
        self._context, self._warehouse, self._budget = context, warehouse, budget
        self._may_scan = hashes_contents is True or not warehouse.bills_scans
        self._may_hash = self._may_scan and hashes_contents is not False
        #: For the tables being built, the columns that hold nothing but stamps.
        self.stamps: dict[TableName, Collection[str]] = {}

    def read_versions(self, entries: Sequence[CatalogEntry]) -> None:
        """Sets the signal of each table that the warehouse's metadata can vouch for."""
        context = self._context
        versioned = [entry for entry in entries if entry.is_versioned]
        queries = {e.name: sql for e in versioned if (sql := self._warehouse.version_sql(e))}
        tokens = OneRowQueries(context.connection, queries).ask()
        for entry in versioned:
            token = tokens.get(entry.name, ())
            if isinstance(token, ProbeFailure):
                self._fail(entry, token, "read a table's version", "reading its version failed")
            elif all(token):
                signal = context.digest("metadata", entry.storage, token, entry.columns)
                context.update(entry.name, signal=signal, is_from_metadata=True)
            else:
                why = f"the warehouse gave no version for it; {NO_LOAD_TIME}"
                context.update(entry.name, why=why)

    def plan_scans(
        self, entries: Sequence[CatalogEntry], just_built: Collection[TableName]
    ) -> list[Scan]:
        """Chooses the tables to scan, within the budget. Only those just built are hashed."""
        scans = []
        for entry in entries:
            seen = self._context.seen(entry.name)
            if self._may_scan and seen.kind == "table" and entry.estimated_rows <= self._budget:
                change = None if seen.signal else self._warehouse.change_hash(entry)
                scan = Scan(entry, change, None)
                if self._may_hash and entry.name in just_built:
                    scan = replace(self._hashing(entry, entry.columns), change_hash=change)
                scans += [scan] if change or scan.values_hash else []
        return scans

    def _hashing(self, entry: CatalogEntry, columns: Columns) -> Scan:
        wanted = {name.lower() for name in self.stamps.get(entry.name, ())}
        stamps = [name for name, _ in columns if name.lower() in wanted]
        values = tuple(column for column in columns if column[0] not in stamps)
        return Scan(entry, None, self._warehouse.values_hash(entry, values), stamps)

    def queries(self, scans: Sequence[Scan]) -> OneRowQueries:
        """Batches the SQL of these scans."""
        queries = {scan.entry.name: self._sql(scan) for scan in scans}
        return OneRowQueries(self._context.connection, queries)

    def read_scans(
        self, scans: Sequence[Scan], rows: Mapping[TableName, Row | ProbeFailure]
    ) -> None:
        """Records the scans' results. One that failed is tried again without its content hash."""
        context, again = self._context, []
        for scan in scans:
            entry, row = scan.entry, rows[scan.entry.name]
            if not isinstance(row, ProbeFailure):
                self._read_scan(scan, row)
            elif scan.change_hash is None:
                context.rows(row, "hash a table's contents")
            elif scan.values_hash not in (None, scan.change_hash):
                # A type that can't be hashed must not cost the signal too.
                again.append(replace(scan, values_hash=None, stamps=()))
            else:
                self._fail(entry, row, "scan a table", "scanning it failed")
        if again:
            self.read_scans(again, self.queries(again).ask())

    def recognise_the_rest(self, entries: Sequence[CatalogEntry]) -> None:
        """Identifies each table with no signal by what the catalog shows of its storage."""
        context, queries = self._context, {}
        for entry in entries:
            seen = context.seen(entry.name)
            if seen.kind != "table" or seen.signal:
                continue
            if sql := self._warehouse.oversize_sql(entry):
                queries[entry] = probes.query(sql)
            budget = f"it is larger than state.scan_budget_rows ({self._budget:,}); {NO_LOAD_TIME}"
            context.update(
                entry.name, storage=None if sql else entry.storage, why=seen.why or budget
            )
        answers = context.connection.ask([*queries.values()])
        for entry, answer in zip(queries, answers, strict=True):
            if rows := context.rows(answer, "count a table's rows"):
                context.update(entry.name, storage=digest(entry.storage, rows))

    def hash_columns(self, entry: CatalogEntry, names: Sequence[str]) -> str | None:
        """Hashes some columns of a table. None if that isn't allowed or possible."""
        types = dict(entry.columns)
        if not self._may_hash or entry.estimated_rows > self._budget or set(names) - set(types):
            return None
        columns = tuple((name, types[name]) for name in names)
        scan = self._hashing(entry, columns)
        if scan.values_hash is None:
            return None
        row = self.queries([scan]).ask()[entry.name]
        if isinstance(row, ProbeFailure) or int(str(row[0])) > self._budget:
            return None
        return self._contents(entry, columns, row)

    def _read_scan(self, scan: Scan, row: Row) -> None:
        context, entry = self._context, scan.entry
        count, change_sum, _ = row
        if int(str(count)) > self._budget:
            return
        if scan.change_hash:
            signal = context.digest(count, change_sum, entry.columns, entry.layout)
            context.update(
                entry.name,
                signal=signal,
                why=None,
                rows=int(str(count)),
                row_counters=entry.row_counters,
            )
        if scan.values_hash:
            context.update(entry.name, contents=self._contents(entry, entry.columns, row))

    def _contents(self, entry: CatalogEntry, columns: Columns, row: Row) -> str:
        count, _, values_sum = row
        collations = [dict(entry.collations).get(name) for name, _ in columns]
        return self._context.digest("contents", count, values_sum, columns, collations)

    def _sql(self, scan: Scan) -> str:
        """One row: the count of the rows within the budget, and the sum of each hash."""
        text, table = self._warehouse.text_type, self._warehouse.relation(scan.entry)
        hashes = [*dict.fromkeys(filter(None, [scan.change_hash, scan.values_hash]))]
        change, values = (
            f"sum(hash_{hashes.index(each)})" if each else "null"
            for each in (scan.change_hash, scan.values_hash)
        )
        columns = ", ".join(f"{each} as hash_{index}" for index, each in enumerate(hashes))
        values = f"cast({values} as {text})"
        for index, name in enumerate(scan.stamps if scan.values_hash else ()):
            columns += f", {self._warehouse.identifier(name)} as stamp_{index}"
            nulls = f"sum(case when stamp_{index} is null then hash_{len(hashes) - 1} else 0 end)"
            values += f" || ':' || cast({nulls} as {text})"
        return (
            f"select cast(count(*) as {text}) as row_count, "
            f"cast({change} as {text}) as change_sum, {values} as values_sum "
            f"from (select {columns} from {table} limit {self._budget + 1}) as hashed"
        )

    def _fail(self, entry: CatalogEntry, failure: ProbeFailure, purpose: str, why: str) -> None:
        self._context.rows(failure, purpose)
        self._context.update(entry.name, kind="other", why=why)

"""Polls the store for a long-lived reader. It never creates, migrates or writes one."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from ods_engine.config.store_address import Address
from ods_engine.context.reload_cache import file_mark, log_mark, store_mark
from ods_engine.store import tables
from ods_engine.store.database import Database, newer_schema
from ods_engine.store.leases import live_runs
from ods_engine.store.read_only_sqlite import outdated
from ods_engine.utils.errors import OdsError

_POSTGRES_IDENTITY = "select to_regclass('ods_settings')::oid"
_POSTGRES_WRITES = (
    "select sum(n_tup_ins + n_tup_upd + n_tup_del) from pg_stat_user_tables "
    "where starts_with(relname, 'ods_') and schemaname = any(current_schemas(false))"
)


@dataclass(frozen=True)
class StoreState:
    """How the store stood at one moment."""

    #: None when nothing has been stored, or with `error`.
    database: Database | None = None
    error: OdsError | None = None
    #: Changes whenever something is written.
    writes: Hashable = None
    #: The scope's newest snapshot, which changes when a run ends.
    head: int | None = None
    #: Whether a run of the scope is going on.
    is_busy: bool = False
    #: Whether a run of another scope is.
    is_busy_elsewhere: bool = False


class _UnheldFile(Database):
    """A SQLite store that is open only while it is read.

    A connection that stayed open would keep each run from folding its log into the file. A copy
    of the file would then lack those runs, and a file put in its place would meet their log.
    """

    def __init__(self, address: Address, path: Path) -> None:
        super().__init__(replace(address, traceless=False), read_only=True)
        self._path = path
        self._at_rest = Database(replace(address, traceless=True), read_only=True)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        # Beside a run it takes SQLite's locks. With no log, taking them would make one.
        has_log = log_mark(self._path) is not None
        with super().reading() if has_log else self._at_rest.reading() as connection:
            connection.detach()
            yield connection


class StoreWatch:
    """Follows one store. `database` stays the same object until the store is reset or replaced."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._database: Database | None = None
        self._identity: Hashable = None

    def poll(self, scope: str | None) -> StoreState:
        """Reads how the store stands now, for a scope. An error is returned, not raised."""
        try:
            database = self._current()
            # Each time, since a newer ODS can migrate it, and a file can be copied over it.
            version = database.schema_version()
            if version is None:
                return StoreState()
            if version > tables.SCHEMA_VERSION:
                raise newer_schema(self._address, version)
            if version < tables.SCHEMA_VERSION:
                raise outdated(self._address.display)
            return self._read(database, scope)
        except OdsError as error:
            return StoreState(error=error)

    def close(self) -> None:
        """Closes the connection."""
        if self._database is not None:
            self._database.close()

    def _open(self) -> Database:
        address = self._address
        if address.path is not None:
            return _UnheldFile(address, address.path)
        return Database(address, read_only=True)

    def _current(self) -> Database:
        self._database = self._database or self._open()
        identity: Hashable
        if self._address.path is not None:
            mark = file_mark(self._address.path)
            identity = mark and mark[0]
        else:
            with self._database.reading() as connection:
                identity = connection.exec_driver_sql(_POSTGRES_IDENTITY).scalar()
        if identity != self._identity:
            self._database.close()
            self._database, self._identity = self._open(), identity
        return self._database

    def _read(self, database: Database, scope: str | None) -> StoreState:
        runs, snapshots, path = tables.runs, tables.snapshots, self._address.path
        with database.reading() as connection:
            head = connection.scalar(
                sa.select(sa.func.max(snapshots.c.id)).where(snapshots.c.scope == scope)
            )
            # A run that is starting has a lease but no scope yet, and may be writing our artifacts.
            others: set[str] = set()
            if live := live_runs(database, connection):
                is_other = runs.c.scope != scope, runs.c.run_id.in_(live)
                others = set(connection.scalars(sa.select(runs.c.run_id).where(*is_other)))
            writes: Hashable
            if path is not None:
                writes = store_mark(path)
            else:
                writes = connection.exec_driver_sql(_POSTGRES_WRITES).scalar()
        return StoreState(
            database,
            writes=writes,
            head=head,
            is_busy=bool(live - others),
            is_busy_elsewhere=bool(others),
        )

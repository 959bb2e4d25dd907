"""Opens the state database, checks that it is ours, migrates it, and hands out transactions."""

import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel

from ods_engine.config.store_address import Address
from ods_engine.store import tables
from ods_engine.store.read_only_sqlite import outdated, traceless_query
from ods_engine.store.tables import SCHEMA_VERSION, VERSION_TABLE
from ods_engine.utils.atomic_writes import OWNER_ONLY, OWNER_ONLY_FOLDER, restrict_to_owner
from ods_engine.utils.errors import ErrorCode, OdsError

#: How the names of a SQLite database and of its side files end.
FILE_ENDINGS = ("", "-wal", "-shm", "-journal")
_WRITE_LOCK = 0x0D5_57A7E
_BUSY_TIMEOUT_SECS = 60
# Alembic keeps its context in module globals.
_ALEMBIC = threading.Lock()
_DAMAGE_SIGNS = ("malformed", "not a database", "no such table", "no such column", "decode")
_RECOVERY = "run `ods state doctor`; `ods state reset --yes` sets it aside and deletes nothing"

Document = TypeVar("Document", bound=BaseModel)


class Database:
    """A pool of connections to the store. Any failure of it becomes an `OdsError`."""

    def __init__(self, address: Address, *, read_only: bool = False) -> None:
        self.address = address
        self._engine = _engine(address, read_only)
        self._is_restricted = False

    @classmethod
    def open(cls, address: Address) -> Self:
        """Opens the store for writing, creating or migrating it. It leaves a foreign file alone."""
        if (existing := cls.open_existing(address, read_only=False)) is not None:
            return existing
        database = cls(address)
        with database._errors():
            if address.path is not None:
                address.path.parent.mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
                # SQLite gives its side files the mode of this one.
                with suppress(FileExistsError):
                    address.path.touch(OWNER_ONLY, exist_ok=False)
            database._migrate()
        return database

    @classmethod
    def open_existing(cls, address: Address, *, read_only: bool = True) -> Self | None:
        """Opens the store, migrating it if needed. None when there is none yet."""
        with closing(cls(address, read_only=True)) as reader:
            version = reader.schema_version()
        if version is None:
            return None
        if version > SCHEMA_VERSION:
            raise newer_schema(address, version)
        if version < SCHEMA_VERSION:
            if address.traceless:
                raise outdated(address.display)
            with closing(cls(address)) as older:
                older._migrate_from(version)
        return cls(address, read_only=read_only)

    def close(self) -> None:
        """Drops the pooled connections. Using the database again makes new ones."""
        self._engine.dispose()

    def schema_version(self) -> int | None:
        """Reads the schema version, or None for an empty store. Raises for a foreign database."""
        path = self.address.path
        if path is not None and not os.path.lexists(path):
            return None
        with self.reading() as connection:
            names = sa.inspect(connection).get_table_names()
            if VERSION_TABLE in names:
                stored = connection.scalar(sa.text(f"select version_num from {VERSION_TABLE}"))
                if not str(stored).isdecimal():
                    raise self.damaged("has no readable schema version")
                return int(stored)
        # A PostgreSQL database may be shared with other tables; a SQLite file is ours alone.
        if (names and path is not None) or set(names) & set(tables.metadata.tables):
            raise OdsError(
                ErrorCode.STORE_DAMAGED,
                f"`{self.address.display}` is another tool's database; nothing was changed",
                "name another place with --state-db, or set it aside with `ods state reset --yes`",
            )
        return None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Lends a connection for queries."""
        with self._errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Opens a write transaction. Keep it short: they run one at a time, across all machines."""
        with self._errors(), self._engine.begin() as connection:
            if self.address.path is not None:
                self._restrict_files(self.address.path)
                connection.exec_driver_sql("begin immediate")
            else:
                connection.exec_driver_sql(f"select pg_advisory_xact_lock({_WRITE_LOCK})")
            yield connection

    def rows(self, query: sa.Executable) -> Sequence[Any]:
        """Runs one query on a connection of its own, and returns its rows."""
        with self.reading() as connection:
            return connection.execute(query).all()

    def value(self, query: sa.Executable) -> Any:
        """Runs one query, and returns its first cell, or None if it has no row."""
        with self.reading() as connection:
            return connection.scalar(query)

    def now(self, connection: sa.Connection) -> float:
        """Reads the database's clock, which every machine shares."""
        query = "select extract(epoch from clock_timestamp())"
        if self.address.path is not None:
            query = "select (julianday('now') - 2440587.5) * 86400"
        return float(connection.exec_driver_sql(query).scalar_one())

    def digest_key(self) -> bytes:
        """Reads the store's secret key for `keyed_digest`."""
        value = self.value(sa.select(tables.settings.c.value).filter_by(name="digest_key"))
        if not value:
            raise self.damaged("has lost its digest key")
        return str(value).encode()

    def decode(self, model: type[Document], text: str) -> Document:
        """Parses a stored document, and reports the store as damaged if that fails."""
        try:
            return model.model_validate_json(text)
        except ValueError as error:
            raise self.damaged("holds an entry that can't be decoded") from error

    def damaged(self, how: str) -> OdsError:
        """Makes the error for a damaged store. `how` completes the sentence."""
        message = f"the state database `{self.address.display}` {how}; nothing was changed"
        return OdsError(ErrorCode.STORE_DAMAGED, message, _RECOVERY)

    def copy_to(self, destination: Path) -> None:
        """Makes a consistent copy of a SQLite store, even while runs use it."""
        with self.reading() as connection:
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.touch(OWNER_ONLY, exist_ok=False)
            with closing(sqlite3.connect(destination)) as copy:
                connection.connection.backup(copy)

    def _restrict_files(self, path: Path) -> None:
        if not self._is_restricted:
            self._is_restricted = True
            for ending in FILE_ENDINGS:
                restrict_to_owner(Path(f"{path.resolve()}{ending}"))

    def _migrate_from(self, version: int) -> None:
        hint = "report it, and use the older ODS meanwhile"
        if self.address.path is not None:
            copy = Path(f"{self.address.path}.v{version}-{unique_suffix()}.bak")
            self.copy_to(copy)
            hint += f"; a copy from before is at `{copy}`"
        try:
            self._migrate()
        except Exception as error:
            message = f"couldn't migrate `{self.address.display}`; nothing was changed"
            raise OdsError(ErrorCode.STORE_UNAVAILABLE, message, hint) from error

    def _migrate(self) -> None:
        from alembic import command, config  # Slow to import, and seldom needed.

        if self.address.path is not None:
            # Fails only while another process is making the same switch.
            with suppress(OdsError), self.reading() as connection:
                connection.exec_driver_sql("pragma journal_mode = wal")
        with self.writing() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "ods_engine.store:migrations")
            with _ALEMBIC:
                command.upgrade(settings, "head")
            if not connection.scalar(sa.select(sa.func.count()).select_from(tables.settings)):
                key = {"name": "digest_key", "value": secrets.token_hex(32)}
                connection.execute(tables.settings.insert(), key)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", None) or error
            detail = getattr(cause, "strerror", None) or str(cause).partition("\n")[0]
            url = self.address.url
            if url is not None and "@" in (url.host or ""):
                detail = "write an @ in its password as %40"
            is_missing_table = getattr(cause, "sqlstate", None) in ("42P01", "42703")
            if is_missing_table or any(sign in detail for sign in _DAMAGE_SIGNS):
                raise self.damaged(f"can't be read ({detail})") from error
            raise OdsError(
                ErrorCode.STORE_UNAVAILABLE,
                f"can't use the state database `{self.address.display}`: {detail}",
                "check its path and permissions, or name another with --state-db",
            ) from error


def newer_schema(address: Address, version: int) -> OdsError:
    """Makes the error for a store that a newer ODS wrote."""
    return OdsError(
        ErrorCode.STORE_UNAVAILABLE,
        f"a newer ODS wrote `{address.display}` (schema {version}; this one reads "
        f"{SCHEMA_VERSION}); nothing was changed",
        "upgrade ODS, or restore the copy that was kept when it was migrated",
    )


def unique_suffix() -> str:
    """Makes a suffix for the name of a backup, from the time and the process id."""
    return f"{int(time.time())}-{os.getpid()}"


def _engine(address: Address, read_only: bool) -> sa.Engine:
    if address.url is not None:
        try:
            return sa.create_engine(
                address.url,
                hide_parameters=True,
                pool_pre_ping=True,
                connect_args={"connect_timeout": address.url.query.get("connect_timeout", 15)},
            )
        except ImportError as error:
            raise OdsError(
                ErrorCode.STORE_UNAVAILABLE,
                "a PostgreSQL state database needs the psycopg driver",
                "pip install 'ods-engine[postgres]'",
            ) from error
    assert address.path is not None
    path, mode = address.path.absolute(), "mode=ro" if read_only else "mode=rwc"

    def connect() -> sqlite3.Connection:
        # With no isolation level, a transaction starts only where `writing` says so.
        return sqlite3.connect(
            f"{path.as_uri()}?{traceless_query(path) if address.traceless else mode}",
            uri=True,
            timeout=_BUSY_TIMEOUT_SECS,
            isolation_level=None,
            check_same_thread=False,
        )

    return sa.create_engine(
        "sqlite://", creator=connect, poolclass=sa.QueuePool, hide_parameters=True
    )

"""Checks, copies and sets aside a store. Nothing here deletes anything."""

import glob
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from ods_engine.config.store_address import Address
from ods_engine.models.records import NodeRecord
from ods_engine.models.table_schemas import SchemaVersionRecord, SourceGroup, TrackedSource
from ods_engine.models.usage import Coverage, Cursor, Tallies
from ods_engine.results.history import (
    BackupReport,
    DoctorReport,
    ResetReport,
    ScopeSummary,
    StoreProblem,
    StoreSchema,
)
from ods_engine.store import tables
from ods_engine.store.database import FILE_ENDINGS, Database, newer_schema, unique_suffix
from ods_engine.store.leases import has_live_runs
from ods_engine.store.runs import JournalEntry, NodeSet, RunRow
from ods_engine.store.tables import SCHEMA_VERSION, node_sets, runs, snapshots
from ods_engine.utils.atomic_writes import restrict_to_owner
from ods_engine.utils.errors import ErrorCode, OdsError

_DOCUMENTS: list[tuple[sa.Table, type[BaseModel], str]] = [
    (tables.records, NodeRecord, "unreadable_record"),
    (tables.results, NodeRecord, "unreadable_snapshot"),
    (tables.node_sets, NodeSet, "unreadable_snapshot"),
    (tables.runs, RunRow, "unreadable_run"),
    (tables.events, JournalEntry, "unreadable_run"),
    (tables.source_spaces, SourceGroup, "unreadable_record"),
    (tables.sources, TrackedSource, "unreadable_record"),
    (tables.source_versions, SchemaVersionRecord, "unreadable_record"),
    (tables.usage_reads, Tallies, "unreadable_record"),
    (tables.usage_coverage, Coverage, "unreadable_record"),
    (tables.usage_cursors, Cursor, "unreadable_record"),
]


def doctor(address: Address) -> DoctorReport:
    """Checks a store for damage, without changing it."""
    version = None
    scopes: list[ScopeSummary] = []
    unsettled: list[str] = []
    problems: list[StoreProblem] = []
    with closing(Database(address, read_only=True)) as database:
        try:
            version = database.schema_version()
            if version is not None and version > SCHEMA_VERSION:
                message = newer_schema(address, version).message
                problems.append(StoreProblem(kind="newer_schema", message=message))
            elif version == SCHEMA_VERSION:
                database.digest_key()
                with database.reading() as connection:
                    problems += _problems(connection)
                    scopes, unsettled = _scopes(connection), _unsettled(connection)
        except OdsError as error:
            if error.code is not ErrorCode.STORE_DAMAGED:
                raise
            problems.append(StoreProblem(kind="damaged", message=error.message))
    copies = _copies(address)
    exists = version is not None or bool(problems)
    return DoctorReport(
        state_db=address.display,
        exists=exists,
        store_schema=StoreSchema(version=version, latest=SCHEMA_VERSION) if exists else None,
        scopes=scopes,
        problems=problems,
        unsettled=unsettled,
        copies=copies,
        advice=_advice(address, problems, copies),
    )


def backup(address: Address, destination: Path | None, base_dir: Path) -> BackupReport:
    """Copies a SQLite store to `destination`, or to a new file beside it."""
    _require_file(address, "copy it with pg_dump")
    database = Database.open_existing(address)
    if database is None:
        raise _nothing_there(address)
    with closing(database):
        shown = str(destination or f"{address.display}.{time.time_ns() // 1_000_000}.bak")
        path = base_dir / destination if destination else _beside(address, shown)
        if path.exists():
            raise OdsError(
                ErrorCode.STATE_INPUT, f"`{shown}` already exists", "name a new file with --to"
            )
        database.copy_to(path)
    return BackupReport(state_db=address.display, copy_path=shown)


def reset(address: Address) -> ResetReport:
    """Sets a store aside under another name, so that the next run starts afresh."""
    suffix = unique_suffix()
    if _is_in_use(address):
        raise OdsError(
            ErrorCode.STATE_CONFLICT,
            f"a run is using `{address.display}`; nothing was changed",
            "wait for it to end, or stop it",
        )
    if address.path is None:
        return ResetReport(state_db=address.display, set_aside=_move_tables(address, suffix))
    moved = []
    # SQLite finds a database's log by its name, so the log moves with it.
    for ending in FILE_ENDINGS:
        path, shown = Path(f"{address.path}{ending}"), f"{address.display}-{suffix}.set-aside"
        try:
            if path.is_file():
                restrict_to_owner(path)
                path.rename(_beside(address, shown + ending))
                moved.append(shown + ending)
        except OSError as error:
            raise OdsError(
                ErrorCode.STORE_UNAVAILABLE,
                f"can't move `{address.display}{ending}`: {error.strerror}",
                "check the permissions of its folder",
            ) from error
    return ResetReport(state_db=address.display, set_aside=moved)


def _move_tables(address: Address, suffix: str) -> list[str]:
    schema = f"ods_set_aside_{suffix.replace('-', '_')}"
    with closing(Database(address)) as database, database.writing() as connection:
        names = {*tables.metadata.tables, tables.VERSION_TABLE}
        present = names & set(sa.inspect(connection).get_table_names())
        if present:
            connection.exec_driver_sql(f"create schema {schema}")
        for name in present:
            connection.exec_driver_sql(f"alter table {name} set schema {schema}")
    return [f"schema {schema}"] if present else []


def _is_in_use(address: Address) -> bool:
    try:
        with closing(Database(address, read_only=True)) as database:
            if database.schema_version() != SCHEMA_VERSION:
                return False
            with database.reading() as connection:
                return has_live_runs(database, connection)
    except OdsError:
        return False


def _problems(connection: sa.Connection) -> Iterator[StoreProblem]:
    if connection.dialect.name == "sqlite":
        verdict = connection.exec_driver_sql("pragma integrity_check(1)").scalar()
        if verdict != "ok":
            yield StoreProblem(kind="damaged", message=f"SQLite's integrity check says: {verdict}")
    for table in tables.metadata.sorted_tables:
        connection.execute(sa.select(table).limit(1)).all()
    for table, model, kind in _DOCUMENTS:
        docs: Iterable[str] = connection.scalars(sa.select(table.c.doc))
        bad = sum(not _decodes(model, doc) for doc in docs)
        if bad:
            message = f"{bad} of the entries in {table.name} can't be decoded"
            yield StoreProblem.model_validate({"kind": kind, "message": message})
    orphans = sa.select(snapshots.c.id).where(
        snapshots.c.parent.not_in(sa.select(snapshots.alias().c.id))
        | snapshots.c.node_set.not_in(sa.select(tables.node_sets.c.digest))
    )
    for (snapshot,) in connection.execute(orphans):
        message = f"snapshot {snapshot} points at a parent or node list that is missing"
        yield StoreProblem(kind="broken_chain", message=message)
    yield from _disagreements(connection)


def _decodes(model: type[BaseModel], doc: str) -> bool:
    try:
        model.model_validate_json(doc)
    except ValueError:
        return False
    return True


def _scopes(connection: sa.Connection) -> list[ScopeSummary]:
    column = tables.snapshots.c
    query = sa.select(column.scope, sa.func.max(column.id), sa.func.count()).group_by(column.scope)
    return [
        ScopeSummary(scope=scope, head=head, snapshots=count)
        for scope, head, count in connection.execute(query.order_by(column.scope))
    ]


def _unsettled(connection: sa.Connection) -> list[str]:
    column = tables.records.c
    query = sa.select(column.node).where(column.status == "unsettled").order_by(column.node)
    nodes: Iterable[str] = connection.scalars(query)
    return [node for node in nodes if not node.startswith("check-")]


def _copies(address: Address) -> list[str]:
    if address.path is None:
        return []
    name = glob.escape(address.path.name)
    found = [
        *address.path.parent.glob(f"{name}.*bak"),
        *address.path.parent.glob(f"{name}-*.set-aside"),
    ]
    return sorted(str(Path(address.display).with_name(path.name)) for path in found)


def _advice(address: Address, problems: list[StoreProblem], copies: list[str]) -> list[str]:
    if not problems:
        return []
    if all(problem.kind == "newer_schema" for problem in problems):
        return ["upgrade ODS, or restore the copy that was kept when it was migrated"]
    advice = ["set it aside with `ods state reset --yes`; the next run then builds everything"]
    if all(problem.kind == "unreadable_run" for problem in problems):
        advice.insert(0, "builds are unaffected; only commands that read those runs fail")
    if any(copy.endswith(".bak") for copy in copies):
        advice.append(f"or, after that, copy a backup to {address.display} and check it again")
    return advice


def _beside(address: Address, shown: str) -> Path:
    assert address.path is not None
    return address.path.with_name(Path(shown).name)


def _require_file(address: Address, hint: str) -> None:
    if address.path is None:
        raise OdsError(ErrorCode.STATE_INPUT, f"`{address.display}` is not a file", hint)


def _nothing_there(address: Address) -> OdsError:
    message = f"there is no state database at `{address.display}`"
    return OdsError(ErrorCode.STORE_UNAVAILABLE, message, "build first, or name it with --state-db")


def _disagreements(connection: sa.Connection) -> Iterator[StoreProblem]:
    """Yields each snapshot that contradicts its node list or its run, or is missing.

    An entry that can't be decoded is another problem, and is passed over here.
    """
    sizes, finished = {}, {}
    documents: Sequence[Any] = connection.execute(sa.select(node_sets)).all()
    for row in documents:
        with suppress(ValueError):
            sizes[row.digest] = len(NodeSet.model_validate_json(row.doc).root)
    # Runs are read before snapshots, so that one which ends meanwhile is not missed.
    for row in connection.execute(sa.select(runs.c.doc).order_by(runs.c.id)).all():
        with suppress(ValueError):
            run = RunRow.model_validate_json(row.doc)
            if run.totals is not None and not run.abandoned:
                finished[run.scope] = run.run_id
    is_orphan = snapshots.c.run_id.not_in(sa.select(runs.c.run_id)).label("is_orphan")
    taken: Sequence[Any] = connection.execute(sa.select(snapshots, is_orphan)).all()
    for row in taken:
        size = sizes.get(row.node_set, row.node_count)
        if size != row.node_count:
            message = (
                f"history lists {row.node_count} nodes for snapshot {row.id}, which has {size}"
            )
            yield StoreProblem(kind="inconsistent_snapshot", message=message)
        elif row.is_orphan:
            message = f"snapshot {row.id} belongs to a run that is missing"
            yield StoreProblem(kind="inconsistent_snapshot", message=message)
    with_snapshot = {row.run_id for row in taken}
    for scope, run_id in finished.items():
        if run_id not in with_snapshot:
            message = f"the newest snapshot of {scope}, from run {run_id}, is missing"
            yield StoreProblem(kind="dangling_head", message=message)

"""Syncs pg_stat_statements, which has counters and no times: a read is a counter that has risen."""

import time
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

from ods_engine.config.settings import Settings
from ods_engine.features.usage.export_rows import Record
from ods_engine.features.usage.history import fetched
from ods_engine.features.usage.importer import ImportCounts, UsageImporter, cover
from ods_engine.features.usage.readers import add_tally
from ods_engine.features.usage.relations import Relations
from ods_engine.features.usage.statements import HIDDEN, SKIPPED, Statements
from ods_engine.models.usage import ANYWHERE, DAY, DAYS_KEPT, Cursor, Tally, is_node
from ods_engine.sql.names import TableName
from ods_engine.store.database import Database
from ods_engine.store.usage import DayOfReads, ReadKey, UsageStore
from ods_engine.utils.digests import digest
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Connection

_NAME = "pg_stat_statements"
_SETUP = (
    f"add {_NAME} to shared_preload_libraries, restart the server, "
    f"and run `create extension {_NAME}` in this database"
)
_EXTENSION = f"""
    select quote_ident(n.nspname), current_setting('{_NAME}.track', true),
        to_regclass(quote_ident(n.nspname) || '.{_NAME}_info')::text
    from pg_extension e join pg_namespace n on n.oid = e.extnamespace where extname = '{_NAME}'"""
# Another role's entries have neither an id nor a text, so they make one row.
_ENTRIES = f"""
    select pg_get_userbyid(userid)::text, queryid::text, sum(calls)::text,
        min(query) filter (where queryid is not null)
    from {{schema}}.{_NAME}
    where dbid = (select oid from pg_database where datname = current_database()) and calls > 0
    group by userid, queryid"""
# As when probing, this query must lose a deadlock with a build.
_VIEWS = """
    set lock_timeout = '800ms';
    select current_database()::text, n.nspname::text, c.relname::text, pg_get_viewdef(c.oid)
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where c.relkind in ('v', 'm') and n.nspname not in ('pg_catalog', 'information_schema')"""


class StatementCounter(NamedTuple):
    """One role's calls of one statement. `sql` is None where the server hides it."""

    reader: str
    calls: int
    sql: str | None


class Counters(NamedTuple):
    """One reading of pg_stat_statements, with the SQL of the views outside the project."""

    #: When they were last reset, in seconds. Unknown before PostgreSQL 14.
    reset: str | None
    evictions: int
    entries: dict[str, StatementCounter]
    views: dict[TableName, str]


def sync_postgres(
    settings: Settings, importer: UsageImporter, connection: Connection, place: str
) -> int:
    """Stores the rise of each counter since the last sync as today's reads, and counts them."""
    project = importer.relations.project.name
    with closing(Database.open(settings.store)) as database:
        with database.reading() as reading:
            last = UsageStore(database, reading, project).cursor(place)
        counters, now = _counters(connection, importer.relations), int(time.time())
        before = last if last is not None and last.reset == counters.reset else None
        account = _account(importer, counters, last, before, now)
        risen = _risen(account, counters, before, now)
        with database.writing() as writing:
            store = UsageStore(database, writing, project)
            if store.cursor(place) != last:
                message = "another sync has just counted the same queries; nothing was changed"
                raise OdsError(ErrorCode.STATE_CONFLICT, message, "run one sync at a time")
            sees_all = all(entry.sql is not None for entry in counters.entries.values())
            if sees_all and counters.reset and not counters.evictions:
                # What was hidden is still in the counters, and has now been counted.
                store.forget_node(ANYWHERE, "postgres", int(float(counters.reset)) // DAY)
            new = sum(t.queries for k, ts in risen.items() if is_node(k.node) for t in ts.values())
            for key, stored in store.reads(risen).items():
                for tally in stored.tallies:
                    add_tally(risen[key], tally)
            store.put_reads({k: DayOfReads(sorted(ts.values()), b"") for k, ts in risen.items()})
            cover(store, [account])
            calls = {key: entry.calls for key, entry in counters.entries.items()}
            cursor = Cursor(at=now, reset=counters.reset, evictions=counters.evictions, calls=calls)
            store.put_cursor(place, cursor)
    return new


def _counters(connection: Connection, relations: Relations) -> Counters:
    def rows(sql: str, hint: str = _SETUP) -> list[probes.Row]:
        return fetched(connection, probes.query(sql), _NAME, hint)

    found = rows(_EXTENSION, "check the connection with `dbt debug`")
    if not found or found[0][1] is None:
        message = f"{_NAME} is not {'loaded' if found else 'installed in this database'}"
        raise OdsError(ErrorCode.USAGE_UNAVAILABLE, message, _SETUP)
    schema, track, info = found[0]
    if track == "none":
        message = f"{_NAME} is recording nothing"
        raise OdsError(ErrorCode.USAGE_UNAVAILABLE, message, f"set {_NAME}.track to top or all")
    reset = evictions = None
    if info is not None:
        sql = f"select extract(epoch from stats_reset)::text, dealloc::text from {info}"
        reset, evictions = rows(sql)[0]
    entries = {
        digest(reader, query)[:16]: StatementCounter(str(reader), int(calls or 0), sql)
        for reader, query, calls, sql in rows(_ENTRIES.format(schema=schema))
    }
    views = {
        name: row[3]
        for row in rows(_VIEWS, "sync again when no build is running")
        if row[3] and not relations.find(name := tuple(str(part).lower() for part in row[:3]))
    }
    return Counters(reset, int(evictions or 0), entries, views)


def _account(
    importer: UsageImporter,
    counters: Counters,
    last: Cursor | None,
    before: Cursor | None,
    now: int,
) -> ImportCounts:
    """`before` is the last sync, unless the counters have been reset since."""
    start = before.at if before else int(float(counters.reset or now))
    start = min(max(start, now - DAYS_KEPT * DAY), now)
    account = ImportCounts(_NAME, "postgres", importer.relations, can_tell=True)
    importer.accounts.append(account)
    account.reach(start)
    account.reach(now)
    account.days.update(range(start // DAY, now // DAY))
    if last is not None and before is None:
        importer.warnings.append(
            f"{_NAME} was reset, so reads between the last sync and then are lost"
        )
    if counters.evictions > (before.evictions if before else 0):
        account.lossy_days = set(account.days)
        importer.warnings.append(
            f"{_NAME} has dropped its rarest queries to make room, so these days don't count as "
            f"covered; raise {_NAME}.max, or reset it after each sync"
        )
    return account


def _risen(
    account: ImportCounts, counters: Counters, before: Cursor | None, now: int
) -> dict[ReadKey, dict[tuple[str, ...], Tally]]:
    statements = Statements(account.relations, "postgres", counters.views)
    risen: defaultdict[ReadKey, dict[tuple[str, ...], Tally]] = defaultdict(dict)
    for key, (reader, calls, sql) in counters.entries.items():
        known = before.calls.get(key, 0) if before else 0
        # A counter that has fallen was dropped, and has started again.
        calls -= known if calls >= known else 0
        reading = SKIPPED if not calls else HIDDEN if sql is None else statements.read(sql)
        account.note(Record(key, now, reader, reading))
        for node, columns in reading.nodes.items():
            tally = Tally(tuple(sorted(columns)), calls, now)
            add_tally(risen[ReadKey(node, now // DAY, reader, "postgres")], tally)
    if account.is_elsewhere:
        account.days.clear()
    return risen

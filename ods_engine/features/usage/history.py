"""Syncs a warehouse that keeps a history of its queries."""

import re
import time
from collections.abc import Iterator
from contextlib import closing

from ods_engine.config.settings import Settings
from ods_engine.features.usage.export_rows import BadRowError, Record
from ods_engine.features.usage.importer import ImportCounts, UsageImporter
from ods_engine.features.usage.readers import DEFAULT_DAYS
from ods_engine.models.usage import DAY, Cursor
from ods_engine.store.database import Database
from ods_engine.store.usage import UsageStore
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Connection, ProbeFailure, Row
from ods_engine.warehouses.query_history import QueryHistory

PAGE_ROWS = 20_000


def fetched(connection: Connection, probe: str, what: str, hint: str) -> list[Row]:
    """Runs one probe and returns its rows. A failure is an error that names `what`."""
    (answer,) = connection.ask([probe])
    if isinstance(answer, ProbeFailure):
        reason = " ".join(answer.message.split())[:300]
        message = f"can't read {what}: {reason}; nothing was changed"
        raise OdsError(ErrorCode.USAGE_UNAVAILABLE, message, hint)
    return answer


def sync_history(
    settings: Settings,
    importer: UsageImporter,
    connection: Connection,
    history: QueryHistory,
    place: str,
    days: int | None,
) -> int:
    """Imports the history since the last sync, or of the last `days`. Counts the new reads."""
    now, project = int(time.time()), importer.relations.project.name
    with closing(Database.open(settings.store)) as database:
        with database.reading() as reading:
            cursor = UsageStore(database, reading, project).cursor(place)
        first_day = now // DAY - (days or DEFAULT_DAYS) + 1
        if cursor is not None and days is None:
            # Rows arrive hours late, and reading one again costs nothing.
            first_day = cursor.at // DAY - 1
        account = ImportCounts(history.name, history.source, importer.relations)
        importer.accounts.append(account)
        for record in _records(importer, connection, history, first_day * DAY * 1000):
            importer.take(account, record)
        if account.is_elsewhere:
            account.days.clear()
        elif account.days:
            account.days.update(range(min(account.days), max(account.days)))
        new = importer.save(settings)
        # A shorter look back than the gap since the last sync leaves that gap for the next.
        if cursor is None or first_day * DAY <= cursor.at:
            with database.writing() as writing:
                UsageStore(database, writing, project).put_cursor(place, Cursor(at=now))
    return new


def _records(
    importer: UsageImporter, connection: Connection, history: QueryHistory, since: int
) -> Iterator[Record]:
    region, limit = "", PAGE_ROWS
    if history.region_probe:
        hint = "set it in profiles.yml"
        rows = fetched(connection, history.region_probe, "the target's location", hint)
        region = re.sub(r"[^a-z0-9-]", "", str(rows[0][0]).lower())
    while True:
        probe = probes.query(history.sql(since, limit, region))
        rows = fetched(connection, probe, history.name, history.hint)
        is_last = len(rows) < limit
        # The page may end among the rows of one millisecond, so those go with the next.
        end = None if is_last else rows[-1][0]
        for row in rows:
            if is_last or row[0] != end:
                try:
                    yield importer.records.read(
                        history, dict(zip(history.columns, row, strict=True))
                    )
                except BadRowError as error:
                    message = f"{history.name} gave a bad row: {error}; nothing was changed"
                    hint = "report it, and use `ods usage import` meanwhile"
                    raise OdsError(ErrorCode.USAGE_UNREADABLE, message, hint) from None
        if is_last:
            return
        limit = limit * 2 if rows[0][0] == end else PAGE_ROWS
        since = int(float(str(end)))

"""Syncs a warehouse that keeps a history of its queries. This SQL has never run against one."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from ods_engine.config.settings import Settings
from ods_engine.features.usage.export_rows import BadRowError, Record
from ods_engine.features.usage.importer import ImportCounts, UsageImporter
from ods_engine.features.usage.readers import DEFAULT_DAYS
from ods_engine.models.usage import DAY, Cursor
from ods_engine.results.usage import UsageSource
from ods_engine.store.database import Database
from ods_engine.store.usage import UsageStore
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Connection, ProbeFailure, Row

PAGE_ROWS = 20_000
_REGION = "{{ tojson([[target.get('location') or 'US']]) }}"


class History(NamedTuple):
    name: str
    #: Expressions by heading. The first is the time in milliseconds.
    columns: Mapping[str, str]
    #: From `from` on, for the rows since `{since}`, in milliseconds.
    rest: str
    hint: str

    def sql(self, since: int, limit: int, region: str) -> str:
        columns = ", ".join(f"{value} as {name}" for name, value in self.columns.items())
        rest = self.rest.format(since=since, region=region)
        return f"select {columns} {rest} order by 1 limit {limit}"


def _plain(table: str, names: str) -> dict[str, str]:
    return {name: f"{table}.{name}" for name in names.split()}


def _as_json(function: str, table: str, names: str) -> dict[str, str]:
    return {name: f"{function}({value})" for name, value in _plain(table, names).items()}


_UNITY = "created_by statement_id entity_run_id source_table_full_name target_table_full_name"
_UNITY_COLUMNS = f"event_time, event_date, {_UNITY.replace(' ', ', ')}"
HISTORIES: dict[UsageSource, History] = {
    "snowflake": History(
        "ACCESS_HISTORY",
        {
            "query_start_time": "date_part(epoch_millisecond, a.query_start_time)",
            **_plain("a", "query_id user_name"),
            **_as_json("to_json", "a", "direct_objects_accessed base_objects_accessed"),
            **_as_json("to_json", "a", "objects_modified object_modified_by_ddl"),
            **_plain("q", "query_tag query_text"),
        },
        "from snowflake.account_usage.access_history a "
        "left join snowflake.account_usage.query_history q on q.query_id = a.query_id "
        "and q.start_time >= dateadd(day, -1, to_timestamp_ltz({since}, 3)) "
        "where a.query_start_time >= to_timestamp_ltz({since}, 3)",
        "it needs Enterprise edition, and the database role SNOWFLAKE.GOVERNANCE_VIEWER",
    ),
    "databricks": History(
        "system.access lineage",
        {
            "event_time": "unix_millis(l.event_time)",
            **_plain("l", f"{_UNITY} source_column_name"),
            **_plain("q", "statement_text client_application"),
        },
        f"from (select {_UNITY_COLUMNS}, source_column_name from system.access.column_lineage "
        f"union all select {_UNITY_COLUMNS}, null from system.access.table_lineage) l "
        "left join system.query.history q on q.statement_id = l.statement_id "
        "where l.event_date >= date_sub(to_date(timestamp_millis({since})), 1) "
        "and l.event_time >= timestamp_millis({since})",
        "it needs USE SCHEMA and SELECT on system.access and system.query",
    ),
    "bigquery": History(
        "INFORMATION_SCHEMA.JOBS",
        {
            "creation_time": "unix_millis(j.creation_time)",
            **_plain("j", "job_id user_email job_type statement_type state cache_hit query"),
            "error_result_reason": "j.error_result.reason",
            **_as_json("to_json_string", "j", "labels destination_table referenced_tables"),
        },
        "from `region-{region}`.INFORMATION_SCHEMA.JOBS j "
        "where j.creation_time >= timestamp_millis({since})",
        "it needs the permission bigquery.jobs.listAll on the project",
    ),
}


def fetched(connection: Connection, probe: str, what: str, hint: str) -> list[Row]:
    (answer,) = connection.ask([probe])
    if isinstance(answer, ProbeFailure):
        reason = " ".join(answer.message.split())[:300]
        message = f"can't read {what}: {reason}; nothing was changed"
        raise OdsError(ErrorCode.USAGE_UNAVAILABLE, message, hint)
    return answer


def sync_history(
    settings: Settings,
    intake: UsageImporter,
    connection: Connection,
    source: UsageSource,
    place: str,
    days: int | None,
) -> int:
    now, project = int(time.time()), intake.relations.project.name
    with closing(Database.open(settings.store)) as database:
        with database.reading() as reading:
            cursor = UsageStore(database, reading, project).cursor(place)
        first_day = now // DAY - (days or DEFAULT_DAYS) + 1
        if cursor is not None and days is None:
            # Rows arrive hours late, and reading one again costs nothing.
            first_day = cursor.at // DAY - 1
        account = ImportCounts(HISTORIES[source].name, source, intake.relations)
        intake.accounts.append(account)
        for record in _records(intake, connection, source, first_day * DAY * 1000):
            intake.take(account, record)
        if account.is_elsewhere:
            account.days.clear()
        elif account.days:
            account.days.update(range(min(account.days), max(account.days)))
        new = intake.save(settings)
        # A shorter look back than the gap since the last sync leaves that gap for the next.
        if cursor is None or first_day * DAY <= cursor.at:
            with database.writing() as writing:
                UsageStore(database, writing, project).put_cursor(place, Cursor(at=now))
    return new


def _records(
    intake: UsageImporter, connection: Connection, source: UsageSource, since: int
) -> Iterator[Record]:
    history, region, limit = HISTORIES[source], "", PAGE_ROWS
    if source == "bigquery":
        rows = fetched(connection, _REGION, "the target's location", "set it in profiles.yml")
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
                    yield intake.records.read(source, dict(zip(history.columns, row, strict=True)))
                except BadRowError as error:
                    message = f"{history.name} gave a bad row: {error}; nothing was changed"
                    hint = "report it, and use `ods usage import` meanwhile"
                    raise OdsError(ErrorCode.USAGE_UNREADABLE, message, hint) from None
        if is_last:
            return
        limit = limit * 2 if rows[0][0] == end else PAGE_ROWS
        since = int(float(str(end)))

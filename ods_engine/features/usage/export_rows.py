"""Reads the rows of each warehouse's usage view, from an export or from a sync."""

import json
import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, NamedTuple

from ods_engine.features.usage.relations import Relations
from ods_engine.features.usage.statements import HIDDEN, OWN, SKIPPED, QueryReads, Statements
from ods_engine.models.usage import EVERY_COLUMN, UNTOLD
from ods_engine.sql.names import TableName
from ods_engine.utils.table_reader import Row, cell, name_parts, unity_table
from ods_engine.warehouses.query_history import QueryHistory
from ods_engine.warehouses.registry import known_warehouses, warehouse_for

_ACCESSED = ("direct_objects_accessed", "base_objects_accessed")
_ZONE = re.compile(r"\s*(?:UTC|GMT|Z)$|\s+(?=[+-]\d\d(?::?\d\d)?$)", re.IGNORECASE)
_EPOCH = re.compile(r"\d{10,19}(\.\d*)?|\d\.\d{8,}[eE]\+?\d\d?")
_REASON = re.compile(r"""reason["']?\s*[:=]\s*["']?(?!null|None)\w""")
_STORED_DOMAINS = ("table", "stage")
_UNITY_SIGNS = ("statement_text", "query_tags", "client_application")
_TABLE_FIELDS = ("project_id", "dataset_id", "table_id")
_LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_MAX_CACHED_CHARS = 4000
_MAX_READER_CHARS = 320


class BadRowError(Exception):
    """A row can't be read. The message names a column, and never quotes a value."""


class Record(NamedTuple):
    """One query: who ran it, when, and what it read."""

    query_id: str
    at: int
    reader: str
    reading: QueryReads
    #: Whether the row has a text, tag or labels by which a query of dbt's would show.
    can_tell: bool = True


def query_histories() -> list[QueryHistory]:
    """Lists the query logs that an export can be of, the one with the most headings first."""
    known = (each.query_history for each in known_warehouses() if each.query_history)
    return sorted(known, key=lambda history: -len(history.headings))


def history_with(headings: Collection[str]) -> QueryHistory | None:
    """Recognises an export by its headings."""
    for history in query_histories():
        if all(any(name in headings for name in names) for names in history.headings):
            return history
    return None


class RowReader:
    """Turns rows of a query history into records about the project's nodes."""

    def __init__(self, relations: Relations) -> None:
        self._relations = relations
        self._own = relations.own_queries
        self._statements = cache(
            lambda adapter: Statements(relations, warehouse_for(adapter).dialect)
        )
        self._cached_access = lru_cache(maxsize=2048)(self._access)

    def read(self, history: QueryHistory, row: Row) -> Record:
        """Reads one row. Raises BadRowError if it lacks a time or an id, or holds broken JSON."""
        if history.row_format == "jobs":
            return self._job_row(row, history.source)
        is_lineage = history.row_format == "lineage"
        return self._lineage_row(row) if is_lineage else self._accessed_objects_row(row)

    def _accessed_objects_row(self, row: Row) -> Record:
        text, tag = row.get("query_text"), _tag(row.get("query_tag"))
        cells = [row.get(name) for name in (*_ACCESSED, "objects_modified")]
        cells.append(row.get("object_modified_by_ddl"))
        if self._own.has(text, tag):
            reading = OWN
        elif all(isinstance(each, str | None) for each in cells) and (
            sum(len(each or "") for each in cells) < _MAX_CACHED_CHARS
        ):
            reading = self._cached_access(*cells)
        else:
            reading = self._access(*cells)
        at, reader = _time(row, "query_start_time"), _reader(row, "user_name")
        can_tell = "query_text" in row or "query_tag" in row
        return Record(_required(row, "query_id"), at, reader, reading, can_tell)

    def _access(self, direct: Any, base: Any, modified: Any, defined: Any) -> QueryReads:
        relations, reading = self._relations, QueryReads()
        written = [*_objects(modified, "objects_modified"), *_objects(defined, "its DDL")]
        if any(relations.is_built(_object_name(each)) for each in written):
            return OWN
        named, bases = _objects(direct, _ACCESSED[0]), _objects(base, _ACCESSED[1])
        is_indirect = not named
        for each in named if named == bases else (*named, *bases):
            name = _object_name(each)
            if not each or name == ("truncated",):
                reading.include(HIDDEN)
            elif nodes := relations.find(name):
                listed = _objects(each.get("columns"), "list of columns")
                columns = [cell(column.get("columnName")) for column in listed]
                is_cut = "columns" not in each or not all(columns) or "TRUNCATED" in columns
                reading.add(nodes, EVERY_COLUMN if is_cut else frozenset(columns))
            elif name:
                reading.others.add(name)
                is_indirect |= cell(each.get("objectDomain")).lower() not in _STORED_DOMAINS
        # The views between a view, function or stream and its tables are not recorded.
        if is_indirect:
            reading.suspect(relations.views_over(reading.nodes))
        return reading

    def _lineage_row(self, row: Row) -> Record:
        at = _time(row, "event_time" if "event_time" in row else "event_date")
        reader, reading = _reader(row, "created_by"), QueryReads()
        source, target = unity_table(row, "source"), unity_table(row, "target")
        text, *tags = (row.get(name) for name in _UNITY_SIGNS)
        if self._relations.is_built(target) or self._own.has(text, *map(_tag, tags)):
            reading = OWN
        elif nodes := self._relations.find(source):
            column = cell(row.get("source_column_name")).strip("`")
            reading.add(nodes, frozenset([column]) if column else UNTOLD)
            # A write's lineage has the columns that it copies, not those that it filters by.
            reading.suspect(nodes if target and column else ())
        elif source:
            reading.others.add(source)
        # The table's row and the columns' rows of one event must get one id.
        query_id = cell(row.get("statement_id")) or f"{at} {cell(row.get('entity_run_id'))}"
        return Record(query_id, at, reader, reading, not row.keys().isdisjoint(_UNITY_SIGNS))

    def _job_row(self, row: Row, adapter: str) -> Record:
        at, reader = _time(row, "creation_time"), _reader(row, "user_email")
        can_tell = not row.keys().isdisjoint(("query", "labels", "labels_key"))
        return Record(_required(row, "job_id"), at, reader, self._job(row, adapter), can_tell)

    def _job(self, row: Row, adapter: str) -> QueryReads:
        if (
            _has_failed(row.get("error_result"))
            or cell(row.get("error_result_reason"))
            or cell(row.get("state")).upper() in ("PENDING", "RUNNING")
            or cell(row.get("statement_type")).upper() == "SCRIPT"
            or cell(row.get("job_type")).upper() == "LOAD"
        ):
            return SKIPPED
        relations, sql = self._relations, row.get("query")
        has_label = "dbt_invocation_id" in _tag(row.get("labels")) + cell(row.get("labels_key"))
        written = set(_job_tables(row, "destination_table"))
        if (has_label and self._own.has(sql, "dbt")) or any(map(relations.is_built, written)):
            return OWN
        has_sql = isinstance(sql, str) and bool(cell(sql[:200]))
        named = (
            self._statements(adapter).read(str(sql)) if has_sql else QueryReads(is_unanalysed=True)
        )
        if named.kind != "query":
            return named
        referenced = set(_job_tables(row, "referenced_tables")) - (written if has_sql else set())
        if not has_sql and not referenced:
            # An answer from the cache repeats a query of the last day, which has its own row.
            is_query = cell(row.get("job_type")).upper() in ("", "QUERY")
            if not is_query or cell(row.get("cache_hit")).lower() == "true":
                return SKIPPED
            lists_tables = "referenced_tables" in row or "referenced_tables_table_id" in row
            return QueryReads() if lists_tables else HIDDEN
        reading = QueryReads()
        reading.include(named)
        reading.others.update(name for name in referenced if not relations.find(name))
        # It lists the tables under views, so one that the text doesn't explain was read through
        # a view or a function outside the project.
        tables = {node for name in referenced for node in relations.find(name)}
        unexplained = tables - relations.bases(named.nodes) - named.nodes.keys()
        reading.add(unexplained, EVERY_COLUMN)
        has_view = any(all(each[-len(n) :] != n for each in referenced) for n in named.others)
        if unexplained or has_view:
            reading.suspect([*tables, *relations.views_over(tables)])
        return reading


def _has_failed(error_result: object) -> bool:
    """A job that succeeded can have the record too, with nothing in it."""
    return bool(error_result and _REASON.search(_tag(error_result)))


def _required(row: Row, column: str) -> str:
    if text := cell(row.get(column)):
        return text
    raise BadRowError(f"it has no {column}")


def _reader(row: Row, column: str) -> str:
    return cell(row.get(column))[:_MAX_READER_CHARS] or "(unknown)"


def _time(row: Row, column: str) -> int:
    """ISO 8601, in UTC unless it has a zone, or a count of seconds or their fractions from 1970."""
    text = _required(row, column)
    try:
        if _EPOCH.fullmatch(text):
            seconds = float(text)
            while seconds > _LATEST:
                seconds /= 1000
        else:
            found = datetime.fromisoformat(_ZONE.sub("", text))
            seconds = (found if found.tzinfo else found.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        seconds = -1
    if not 0 <= seconds <= _LATEST:
        raise BadRowError(f"its {column} is not a time such as 2026-01-31 09:00:00+00:00")
    return int(seconds)


def _tag(value: object) -> str:
    return json.dumps(value) if isinstance(value, dict | list) else cell(value)


def _objects(value: Any, column: str) -> list[dict[str, Any]]:
    """A value that Snowflake has cut short gives an empty object."""
    if isinstance(value, str):
        if value.strip() == "TRUNCATED":
            return [{}]
        try:
            value = json.loads(value) if cell(value[:200]) else None
        except (ValueError, RecursionError):
            raise BadRowError(f"its {column} is not JSON") from None
    # BigQuery's console wraps a value in its column's name.
    if isinstance(value, dict) and column in value:
        value = value[column]
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [each if isinstance(each, dict) else {} for each in items]


def _object_name(item: dict[str, Any]) -> TableName:
    return _parts(str(item.get("objectName") or "")[:1000])


_parts = lru_cache(maxsize=1 << 14)(name_parts)


def _job_tables(row: Row, column: str) -> Iterator[TableName]:
    flattened = {name: row.get(f"{column}_{name}") for name in _TABLE_FIELDS}
    for each in _objects(row.get(column), column) or [flattened]:
        project, dataset, table = (cell(each.get(name)).lower() for name in _TABLE_FIELDS)
        if table:
            yield project, dataset, table.partition("$")[0]

"""Stores the newest reports of `ods health check`."""

import sqlalchemy as sa

from ods_engine.results.health import HealthReport
from ods_engine.store.database import Database
from ods_engine.store.tables import health_records

RECORDS_KEPT = 20
_column = health_records.c


def keep_record(database: Database, report: HealthReport) -> None:
    """Stores a report, and forgets the oldest of its scope."""
    ours = _column.scope == report.scope
    newest = sa.select(_column.id).where(ours).order_by(_column.id.desc()).limit(RECORDS_KEPT)
    row = {"scope": report.scope, "doc": report.model_dump_json()}
    with database.writing() as connection:
        connection.execute(health_records.insert(), row)
        connection.execute(health_records.delete().where(ours, _column.id.not_in(newest)))


def kept_records(database: Database, scope: str, limit: int) -> list[HealthReport]:
    """Reads a scope's reports, newest first."""
    query = sa.select(_column.doc).where(_column.scope == scope).order_by(_column.id.desc())
    with database.reading() as connection:
        docs: list[str] = list(connection.scalars(query.limit(limit)))
    return [database.decode(HealthReport, doc) for doc in docs]

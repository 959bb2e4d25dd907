"""Reads the events of past runs, skipping any that are damaged."""

from collections.abc import Collection
from contextlib import suppress

import sqlalchemy as sa

from ods_engine.results.events import RunEvent
from ods_engine.store.database import Database
from ods_engine.store.runs import JournalEntry
from ods_engine.store.tables import events, runs


def readable_events(
    database: Database, run_ids: Collection[str], holding: str | None = None
) -> tuple[list[RunEvent], int]:
    """Returns the events whose JSON contains `holding`, and how many couldn't be decoded."""
    query = sa.select(events.c.doc).where(events.c.run_id.in_(run_ids))
    if holding is not None:
        query = query.where(events.c.doc.contains(holding, autoescape=True))
    with database.reading() as connection:
        docs: list[str] = list(connection.scalars(query.order_by(events.c.position)))
    found = []
    for doc in docs:
        with suppress(ValueError):
            found.append(JournalEntry.model_validate_json(doc).root)
    return found, len(docs) - len(found)


def has_journal() -> sa.ColumnElement[bool]:
    """Makes the condition that a run still has its events."""
    return sa.exists().where(events.c.run_id == runs.c.run_id)

"""OpenLineage events that have not been delivered yet, oldest first."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from ods_engine.store.database import Database
from ods_engine.store.delivery_queue import DeliveryQueue
from ods_engine.store.tables import outbox

WAITING = "waiting"
#: The ABORT that goes out if the process dies before it writes the real ending.
STANDBY = "standby"
REFUSED = "refused"
_column = outbox.c


class OutboxEvent(NamedTuple):
    """An OpenLineage event to queue."""

    #: The OpenLineage run that the event is about.
    subject: str
    doc: str
    #: Only for a START.
    standby_doc: str | None = None


class Queued(NamedTuple):
    """An event as it waits in the queue."""

    id: int
    subject: str
    attempts: int
    doc: str


class Backlog(NamedTuple):
    """Counts of the events that have not been delivered."""

    waiting: int
    refused: int
    #: Queued under another transport configuration.
    elsewhere: int


class Outbox(DeliveryQueue):
    """One backend's view of the queue. Runs that share a store may have different backends."""

    def __init__(self, database: Database, destination: str) -> None:
        super().__init__(database, outbox)
        self._destination = destination
        self._is_ours = _column.destination == destination
        self._is_waiting = sa.and_(self._is_ours, _column.status == WAITING)

    def add(self, run_id: str, events: Iterable[OutboxEvent]) -> None:
        """Queues events.

        A START comes with its standby, which its ending replaces: exactly one is ever sent.
        """
        with self.database.writing() as connection:
            for subject, doc, standby_doc in events:
                connection.execute(
                    outbox.delete().where(_column.subject == subject, _column.status == STANDBY)
                )
                for status, text in ((WAITING, doc), (STANDBY, standby_doc)):
                    if text is not None:
                        row = {"run_id": run_id, "subject": subject, "status": status, "doc": text}
                        row["destination"] = self._destination
                        connection.execute(
                            outbox.insert(), {**row, "attempts": 0, "size": len(text)}
                        )

    def first(self) -> Queued | None:
        """Returns the oldest event that waits for this backend."""
        with self.database.reading() as connection:
            return _queued(self.oldest(connection, 1, self._is_waiting))

    def first_of_another_subject(self, subject: str) -> Queued | None:
        """Returns the least tried event that can overtake without passing its own START."""
        leaders = (
            sa.select(sa.func.min(_column.id))
            .where(self._is_waiting, _column.subject != subject)
            .group_by(_column.subject)
        )
        query = sa.select(outbox).where(_column.id.in_(leaders)).limit(1)
        return _queued(self.database.rows(query.order_by(_column.attempts, _column.id)))

    def remove(self, event: Queued) -> None:
        """Removes a delivered event.

        A refused START goes with its delivered ending: sent later, it would reopen the run.
        """
        earlier = sa.and_(_column.subject == event.subject, _column.id < event.id)
        self.delete((_column.id == event.id) | (earlier & (_column.status == REFUSED)))

    def count_attempt(self, event: Queued) -> None:
        """Notes one more failed attempt to send an event."""
        self.update(_column.id == event.id, attempts=_column.attempts + 1)

    def set_aside(self, event: Queued) -> None:
        """Marks an event as refused, so that the queue can go on without it."""
        self.update(_column.id == event.id, status=REFUSED)

    def adopt_all(self) -> None:
        """Queues the refused events again, and those that were meant for another backend."""
        is_final = _column.status != STANDBY
        self.update(is_final, status=WAITING, destination=self._destination, attempts=0)

    def open_runs(self) -> list[str]:
        """Lists the runs that have started something and not ended it."""
        query = sa.select(_column.run_id).where(_column.status == STANDBY).distinct()
        with self.database.reading() as connection:
            return list(connection.scalars(query))

    def release_standbys(self, run_id: str) -> None:
        """Queues a dead run's ABORT events, last begun first, so that nodes end before the run."""
        theirs = sa.and_(_column.run_id == run_id, _column.status == STANDBY)
        with self.database.writing() as connection:
            rows = connection.execute(sa.select(outbox).where(theirs).order_by(_column.id.desc()))
            copies = [{**row, "status": WAITING} for row in rows.mappings().all()]
            connection.execute(outbox.delete().where(theirs))
            for copy in copies:
                del copy["id"]
                connection.execute(outbox.insert(), copy)

    def backlog(self) -> Backlog:
        """Counts the undelivered events."""
        query = sa.select(_column.destination, _column.status, sa.func.count())
        query = query.where(_column.status != STANDBY).group_by(_column.destination, _column.status)
        rows = self.database.rows(query)
        counts = {(place, status): count for place, status, count in rows}
        waiting = counts.pop((self._destination, WAITING), 0)
        refused = counts.pop((self._destination, REFUSED), 0)
        return Backlog(waiting, refused, sum(counts.values()))

    def trim(self, max_bytes: int) -> int:
        """Drops refused events, then the oldest OpenLineage runs. Returns how many events went."""
        droppable = _column.status != STANDBY
        with self.database.reading() as connection:
            total = connection.scalar(sa.select(sa.func.sum(_column.size)).where(droppable)) or 0
            if total <= max_bytes:
                return 0
            has_waiting = sa.func.max(sa.case((_column.status == WAITING, 1), else_=0))
            subjects: Sequence[Any] = connection.execute(
                sa.select(_column.subject, sa.func.sum(_column.size))
                .where(droppable)
                .group_by(_column.subject)
                .order_by(has_waiting, sa.func.max(_column.id))
            ).all()
        dropped = 0
        with self.database.writing() as connection:
            for subject, size in subjects:
                if total <= max_bytes:
                    break
                rows = outbox.delete().where(droppable, _column.subject == subject)
                dropped += connection.execute(rows).rowcount
                total -= size
        return dropped


def _queued(rows: Sequence[Any]) -> Queued | None:
    return next((Queued(row.id, row.subject, row.attempts, row.doc) for row in rows), None)

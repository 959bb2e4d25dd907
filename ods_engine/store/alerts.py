"""Open incidents, and the alerts that have not been delivered yet."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from ods_engine.models.records import StoredModel
from ods_engine.results.base import RunOrigin
from ods_engine.store.database import Database
from ods_engine.store.delivery_queue import DeliveryQueue
from ods_engine.store.tables import alerts, incidents

ALERTS_KEPT = 5000
#: Longer than a sender can take, so a claim lapses only when its process died.
CLAIM_SECS = 30
Level = Literal["error", "warning"]
_column = alerts.c


class Alert(StoredModel):
    """One entry of a webhook's plain JSON."""

    #: The same if it is delivered twice.
    id: str
    #: Shared by an alert, its escalation and its recovery.
    incident: str
    status: Literal["firing", "resolved"]
    level: Level
    scope: str
    #: `run`, `build`, `test`, or the id of a health check.
    check: str
    #: dbt's id, or a test's handle. None for a whole run.
    node: str | None
    name: str
    summary: str
    command: str | None
    run_id: str | None
    origin: RunOrigin | None
    opened_at: datetime
    at: datetime


class Incident(StoredModel):
    """A problem that has been announced and not yet resolved."""

    location: str
    #: Where the project put its node when it opened.
    placement: str | None = None
    #: What was announced: a warning, an error, or a warning and then an error.
    announced: tuple[Alert, ...]


class AlertStore(DeliveryQueue):
    """The open incidents and the queued alerts of one scope."""

    def __init__(self, database: Database, scope: str) -> None:
        super().__init__(database, alerts)
        self._scope = scope
        self._ours = _column.scope == scope

    def open_incidents(self, connection: sa.Connection) -> dict[str, Incident]:
        """Reads the open incidents, by key."""
        query = sa.select(incidents.c.key, incidents.c.doc).filter_by(scope=self._scope)
        rows = connection.execute(query)
        return {row.key: self.database.decode(Incident, row.doc) for row in rows}

    def set_incident(self, connection: sa.Connection, key: str, incident: Incident | None) -> None:
        """Stores an incident, or closes it if `incident` is None."""
        row = {"scope": self._scope, "key": key}
        connection.execute(incidents.delete().filter_by(**row))
        if incident is not None:
            connection.execute(incidents.insert(), row | {"doc": incident.model_dump_json()})

    def queue(self, connection: sa.Connection, batch: Sequence[Alert]) -> int:
        """Queues alerts, and returns how many of the oldest had to make room."""
        if not batch:
            return 0
        row = {"scope": self._scope, "claimed_until": 0}
        rows = [row | {"level": alert.level, "doc": alert.model_dump_json()} for alert in batch]
        connection.execute(alerts.insert(), rows)
        # Each level has its own room, so that unheard warnings never push out an error.
        dropped = 0
        for level in {alert.level for alert in batch}:
            same = (self._ours, _column.level == level)
            newest = sa.select(_column.id).where(*same).order_by(_column.id.desc())
            too_old = alerts.delete().where(*same, _column.id.not_in(newest.limit(ALERTS_KEPT)))
            dropped += connection.execute(too_old).rowcount
        return dropped

    def waiting(self, levels: Collection[Level]) -> int:
        """Counts the queued alerts of these levels."""
        return self.count(self._ours, _column.level.in_(levels))

    def claim(self, levels: Collection[Level], limit: int) -> dict[int, Alert]:
        """Reserves the oldest alerts for one sender, and returns them by id.

        It returns none while another sender has some, or a recovery could overtake its alert.
        """
        with self.database.writing() as connection:
            now = self.database.now(connection)
            rows = self.oldest(connection, limit, self._ours, _column.level.in_(levels))
            if any(row.claimed_until > now for row in rows):
                return {}
            claimed = {row.id: self.database.decode(Alert, row.doc) for row in rows}
            update = alerts.update().where(_column.id.in_(claimed))
            connection.execute(update.values(claimed_until=now + CLAIM_SECS))
        return claimed

    def settle(self, ids: Collection[int], *, is_delivered: bool) -> None:
        """Removes claimed alerts if they were delivered, or else gives the claim back."""
        if is_delivered:
            self.delete(_column.id.in_(ids))
        else:
            self.update(_column.id.in_(ids), claimed_until=0)

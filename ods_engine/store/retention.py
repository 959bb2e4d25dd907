"""Forgets old history. The records that decisions rest on are never touched."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from ods_engine.config.settings import Settings
from ods_engine.store.tables import events, node_sets, origins, results, runs, snapshots

JOURNALS_KEPT = 50
#: A sensor's idle runs must not push out the journal of last night's failure.
IDLE_JOURNALS_KEPT = 3


@dataclass(frozen=True)
class Retention:
    """How much history the store keeps."""

    #: How many runs that were not idle keep their snapshot, whatever their age.
    runs: int
    #: How long every other run keeps its summary.
    days: int

    @classmethod
    def of(cls, settings: Settings) -> "Retention":
        """Reads the limits from the settings."""
        return cls(settings.values.state.retention_runs, settings.values.state.retention_days)

    def apply(self, connection: sa.Connection, scope: str) -> None:
        """Deletes a scope's expired runs, journals and snapshots. The newest run always stays."""
        in_scope = runs.c.scope == scope
        for is_idle, kept in ((0, min(JOURNALS_KEPT, self.runs)), (1, IDLE_JOURNALS_KEPT)):
            last = _nth_newest(connection, scope, is_idle, kept)
            aged = in_scope & (runs.c.is_idle == is_idle) & (runs.c.has_journal == 1)
            aged &= runs.c.id < last
            connection.execute(events.delete().where(events.c.run_id.in_(_ids(aged))))
            connection.execute(runs.update().where(aged), {"has_journal": 0})

        floor = _nth_newest(connection, scope, 0, self.runs)
        cutoff = datetime.now(UTC) - timedelta(days=self.days)
        newest = connection.scalar(sa.select(sa.func.max(runs.c.id)).where(in_scope))
        expired = in_scope & (runs.c.finished_at < cutoff.isoformat()) & (runs.c.id < newest)
        expired &= (runs.c.id < floor) | (runs.c.is_idle == 1)
        floor_snapshot = sa.select(snapshots.c.id).where(
            snapshots.c.run_id.in_(_ids(runs.c.id == floor))
        )
        ours = snapshots.c.scope == scope
        head = connection.scalar(sa.select(sa.func.max(snapshots.c.id)).where(ours)) or 0
        below = min(connection.scalar(floor_snapshot) or 0, head)
        gone = sum(
            connection.execute(snapshots.delete().where(condition)).rowcount
            for condition in (
                ours & (snapshots.c.id < below),
                snapshots.c.run_id.in_(_ids(expired)) & (snapshots.c.id != head),
            )
        )
        connection.execute(events.delete().where(events.c.run_id.in_(_ids(expired))))
        if connection.execute(runs.delete().where(expired)).rowcount:
            in_use = sa.exists().where(runs.c.origin == origins.c.origin)
            connection.execute(
                origins.delete().where(origins.c.ended_at < cutoff.timestamp(), ~in_use)
            )
        if gone:
            _drop_what_no_snapshot_needs(connection, scope)


def _nth_newest(connection: sa.Connection, scope: str, is_idle: int, n: int) -> int:
    """0 while there are fewer."""
    query = sa.select(runs.c.id).where(runs.c.scope == scope, runs.c.is_idle == is_idle)
    return connection.scalar(query.order_by(runs.c.id.desc()).offset(n - 1).limit(1)) or 0


def _ids(condition: sa.ColumnElement[bool]) -> sa.Select[tuple[str]]:
    return sa.select(runs.c.run_id).where(condition)


def _drop_what_no_snapshot_needs(connection: sa.Connection, scope: str) -> None:
    ours, other = snapshots.c.scope == scope, snapshots.alias()
    previous = sa.select(sa.func.max(other.c.id)).where(
        other.c.scope == scope, other.c.id < snapshots.c.id
    )
    is_orphan = snapshots.c.parent.is_not(None) & ~sa.exists().where(
        other.c.id == snapshots.c.parent
    )
    connection.execute(
        snapshots.update().where(ours, is_orphan).values(parent=previous.scalar_subquery())
    )
    oldest = sa.select(snapshots.c.last_result).where(ours).order_by(snapshots.c.id).limit(1)
    early = (results.c.scope == scope, results.c.id <= (connection.scalar(oldest) or 0))
    standing = sa.select(sa.func.max(results.c.id)).where(*early).group_by(results.c.node)
    connection.execute(results.delete().where(*early, results.c.id.not_in(standing)))
    in_use = sa.select(snapshots.c.node_set).distinct()
    connection.execute(node_sets.delete().where(node_sets.c.digest.not_in(in_use)))

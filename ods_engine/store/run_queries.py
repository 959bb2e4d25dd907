"""What the dashboard asks about runs. It only reads."""

from collections.abc import Collection

import sqlalchemy as sa

from ods_engine.store.database import Database
from ods_engine.store.journals import has_journal
from ods_engine.store.leases import live_runs
from ods_engine.store.runs import RunRow, Runs, Snapshot
from ods_engine.store.tables import events, results, runs, snapshots


class RunQueries:
    """Read-only queries about runs."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def alive(self) -> set[str]:
        """Returns the ids of the runs that can still write.

        Ask this before reading a run: one that ends in between is then never taken for dead.
        """
        with self._database.reading() as connection:
            return live_runs(self._database, connection)

    def open_among(self, scope: str, run_ids: Collection[str]) -> list[RunRow]:
        """Returns those of these runs that have not finished."""
        is_open = runs.c.finished_at.is_(None) & runs.c.run_id.in_(run_ids)
        return Runs(self._database).newest(runs.c.scope == scope, is_open, limit=None)

    def before(self, run: RunRow, limit: int) -> list[RunRow]:
        """Returns the runs of the same scope that came before `run`, newest first."""
        own = sa.select(runs.c.id).where(runs.c.run_id == run.run_id).correlate(None)
        is_earlier = runs.c.id < own.scalar_subquery()
        return Runs(self._database).newest(runs.c.scope == run.scope, is_earlier, limit=limit)

    def count_by_scope(self, project: str) -> dict[str, int]:
        """Counts a project's runs in each scope."""
        query = sa.select(runs.c.scope, sa.func.count()).where(runs.c.project == project)
        return {row[0]: row[1] for row in self._database.rows(query.group_by(runs.c.scope))}

    def with_journal(self, run_ids: Collection[str]) -> set[str]:
        """Returns those of these runs that still have their events."""
        query = sa.select(runs.c.run_id).where(runs.c.run_id.in_(run_ids), has_journal())
        with self._database.reading() as connection:
            return set(connection.scalars(query))

    def lines(self, run_id: str, first_position: int) -> list[tuple[int, str]]:
        """Reads a journal's (position, JSON) pairs from `first_position` on."""
        query = sa.select(events.c.position, events.c.doc).where(
            events.c.run_id == run_id, events.c.position >= first_position
        )
        rows = self._database.rows(query.order_by(events.c.position))
        return [(row.position, row.doc) for row in rows]

    def snapshots_of(self, run_ids: Collection[str]) -> dict[str, Snapshot]:
        """Returns the snapshot that each of these runs ended in, by run id."""
        query = sa.select(snapshots).where(snapshots.c.run_id.in_(run_ids))
        return {row.run_id: Snapshot(**row._asdict()) for row in self._database.rows(query)}

    def builders(self, scope: str, snapshot: Snapshot | None) -> dict[str, str]:
        """Maps each node to the run behind its newest result: at that snapshot, or else now."""
        newest = sa.select(sa.func.max(results.c.id)).where(results.c.scope == scope)
        if snapshot is not None:
            newest = newest.where(results.c.id <= snapshot.last_result)
        is_newest = results.c.id.in_(newest.group_by(results.c.node))
        query = sa.select(results.c.node, results.c.run_id).where(is_newest)
        return {row.node: row.run_id for row in self._database.rows(query)}

"""Leases: locks in the store that keep runs out of each other's way.

Leases keep two runs from writing one relation, or from reading one that is being written.
"""

import json
import logging
import os
import socket
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from ods_engine.store.database import Database
from ods_engine.store.tables import holders, leases
from ods_engine.utils.errors import OdsError

LEASE_SECS = 60.0
_log = logging.getLogger(__name__)


class LeaseManager:
    """One run's leases. They last while its heartbeat does, or its processes on this host do."""

    def __init__(self, database: Database, run_id: str, lease_secs: float = LEASE_SECS) -> None:
        self._database = database
        self._lease_secs = lease_secs
        self._processes = [_process_id(os.getpid())]
        with database.writing() as connection:
            self.token: int = connection.scalar(
                holders.insert().returning(holders.c.token),
                {
                    "run_id": run_id,
                    "host": this_host(),
                    "processes": json.dumps(self._processes),
                    "expires_at": database.now(connection) + lease_secs,
                },
            )
        self._closed = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, name="ods-heartbeat", daemon=True)
        self._heartbeat.start()

    def watch(self, pid: int) -> None:
        """Keeps the leases for as long as the process `pid` runs too, since it may still write."""
        self._processes = [self._processes[0], _process_id(pid)]
        with self._database.writing() as connection:
            connection.execute(self._own_row(), {"processes": json.dumps(self._processes)})

    def acquire(
        self, name: str, space: str, writes: Collection[str], reads: Collection[str]
    ) -> str | None:
        """Tries once to take a lease. Returns the id of the run in the way, or None on success.

        It takes all of the resources or none, so runs can't deadlock.
        """
        writes, reads = set(writes), set(reads)
        others = (
            sa.select(holders, leases.c.writes, leases.c.reads)
            .join(leases, leases.c.token == holders.c.token)
            .where(leases.c.space == space, leases.c.token != self.token)
        )
        with self._database.writing() as connection:
            for other in connection.execute(others).all():
                their_writes, their_reads = json.loads(other.writes), json.loads(other.reads)
                if writes.isdisjoint(their_reads) and (writes | reads).isdisjoint(their_writes):
                    continue
                if _is_alive(other, self._database.now(connection)):
                    return str(other.run_id)
                _remove(connection, other.token)
            self.release(connection, name)
            connection.execute(
                leases.insert(),
                {
                    "token": self.token,
                    "name": name,
                    "space": space,
                    "writes": json.dumps(sorted(writes)),
                    "reads": json.dumps(sorted(reads)),
                },
            )
        return None

    def release(self, connection: sa.Connection, name: str) -> None:
        """Gives up the lease with this name."""
        connection.execute(
            leases.delete().where(leases.c.token == self.token, leases.c.name == name)
        )

    def is_held(self, connection: sa.Connection) -> bool:
        """Tells whether the leases still stand. Once another run has taken over, they never do."""
        query = sa.select(holders.c.token).where(holders.c.token == self.token)
        return connection.scalar(query) is not None

    def close(self) -> None:
        """Stops the heartbeat and gives up every lease."""
        self._closed.set()
        self._heartbeat.join()
        with self._database.writing() as connection:
            _remove(connection, self.token)

    def _own_row(self) -> sa.Update:
        return holders.update().where(holders.c.token == self.token)

    def _beat(self) -> None:
        while not self._closed.wait(self._lease_secs / 6):
            try:
                with self._database.writing() as connection:
                    expires_at = self._database.now(connection) + self._lease_secs
                    connection.execute(self._own_row(), {"expires_at": expires_at})
            except OdsError as error:
                _log.info("couldn't renew the lease: %s", error.message)


def live_runs(database: Database, connection: sa.Connection) -> set[str]:
    """Returns the ids of the runs that can still write."""
    rows, now = connection.execute(sa.select(holders)).all(), database.now(connection)
    return {row.run_id for row in rows if _is_alive(row, now)}


def has_live_runs(database: Database, connection: sa.Connection) -> bool:
    """Tells whether any run can still write."""
    return bool(live_runs(database, connection))


def evict_if_dead(database: Database, connection: sa.Connection, run_id: str) -> bool:
    """Takes a run's leases as a rival would: only if nothing of it can still write."""
    if run_id in live_runs(database, connection):
        return False
    for holder in connection.execute(sa.select(holders).filter_by(run_id=run_id)).all():
        _remove(connection, holder.token)
    return True


def _is_alive(holder: Any, now: float) -> bool:
    if holder.host == this_host():
        return any(
            process is not None and _process_id(process[0]) == process
            for process in json.loads(holder.processes)
        )
    return bool(holder.expires_at > now)


def this_host() -> str:
    """Identifies the space in which process ids are unique. Containers can share a host name."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
        parts.append(str(Path("/proc/self/ns/pid").stat().st_ino))
    return "/".join(parts)


def _process_id(pid: int) -> list[int] | None:
    """The pid with its start time, since pids are reused. None once the process has ended."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Measured from boot, so that setting the clock doesn't change it.
        return [pid, round((process.create_time() - psutil.boot_time()) * 10)]
    except psutil.NoSuchProcess:
        return None


def _remove(connection: sa.Connection, token: int) -> None:
    connection.execute(leases.delete().where(leases.c.token == token))
    connection.execute(holders.delete().where(holders.c.token == token))

"""Keeps a probe from waiting for another session's lock."""

from ods_engine.warehouses.probes import Connection
from ods_engine.warehouses.registry import warehouse_for


def without_lock_waits(connection: Connection, adapter: str) -> Connection:
    return warehouse_for(adapter).without_lock_waits(connection)

"""A table of messages that wait to be sent, which OpenLineage events and alerts both use.

A message is stored before it is sent and deleted only once it has been taken, so a crash can
repeat one but never lose one. The table's `id` gives the order.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ods_engine.store.database import Database

Condition = sa.ColumnElement[bool]


class DeliveryQueue:
    """Reads and changes queued messages. A subclass says how they are added and taken."""

    def __init__(self, database: Database, table: sa.Table) -> None:
        self.database = database
        self._table = table

    def oldest(self, connection: sa.Connection, limit: int, *where: Condition) -> Sequence[Any]:
        """Returns the first matching rows, in the order in which they must be sent."""
        query = sa.select(self._table).where(*where).order_by(self._table.c.id)
        return connection.execute(query.limit(limit)).all()

    def count(self, *where: Condition) -> int:
        """Counts the matching messages."""
        query = sa.select(sa.func.count()).select_from(self._table).where(*where)
        return self.database.value(query) or 0

    def update(self, where: Condition, **values: object) -> None:
        """Changes the matching messages, in a transaction of its own."""
        with self.database.writing() as connection:
            connection.execute(self._table.update().where(where).values(**values))

    def delete(self, where: Condition) -> None:
        """Removes the matching messages, in a transaction of its own."""
        with self.database.writing() as connection:
            connection.execute(self._table.delete().where(where))

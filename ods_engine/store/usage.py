"""Reads of the project's nodes, what the evidence covers, and where syncs stopped."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from ods_engine.models.usage import Coverage, Cursor, Tallies, Tally
from ods_engine.store import tables
from ods_engine.store.database import Database

_reads, _coverage, _cursors = tables.usage_reads, tables.usage_coverage, tables.usage_cursors
_KEYS_PER_QUERY = 5000


class ReadKey(NamedTuple):
    """Identifies one reader's reads of one node on one day, as one source of usage saw them."""

    node: str
    day: int
    reader: str
    source: str


class DayOfReads(NamedTuple):
    """The tallies under one `ReadKey`, and the packed ids of the queries counted in them."""

    tallies: list[Tally]
    queries: bytes


class UsageStore:
    """One transaction's view of one project's usage."""

    def __init__(self, database: Database, connection: sa.Connection, project: str) -> None:
        self._decode = database.decode
        self._connection = connection
        self._project = project

    def tallies(
        self, days: range, nodes: Collection[str] | None
    ) -> Iterator[tuple[str, str, Tally]]:
        """Yields (node, reader, tally) for these days, of every node unless some are named."""
        query = sa.select(_reads.c.node, _reads.c.reader, _reads.c.doc).where(
            _reads.c.project == self._project, _reads.c.day.between(days[0], days[-1])
        )
        if nodes is not None and len(nodes) <= _KEYS_PER_QUERY:
            query = query.where(_reads.c.node.in_(list(nodes)))
        for row in self._connection.execute(query):
            if nodes is None or row.node in nodes:
                for tally in self._decode(Tallies, row.doc).root:
                    yield row.node, row.reader, tally

    def reads(self, keys: Collection[ReadKey]) -> dict[ReadKey, DayOfReads]:
        """Reads what is stored under these keys. It is quick for keys that are close in order."""
        query = sa.select(_reads).where(
            _reads.c.project == self._project,
            _reads.c.node.in_({key.node for key in keys}),
            _reads.c.day.in_({key.day for key in keys}),
        )
        return {
            key: DayOfReads(self._decode(Tallies, row.doc).root, row.queries)
            for row in self._connection.execute(query)
            if (key := ReadKey(row.node, row.day, row.reader, row.source)) in keys
        }

    def put_reads(self, reads: Mapping[ReadKey, DayOfReads]) -> None:
        """Stores or replaces reads."""
        keys = [{"project": self._project, **key._asdict()} for key in reads]
        if not keys:
            return
        is_same = (_reads.c[name] == sa.bindparam(name) for name in keys[0])
        self._connection.execute(_reads.delete().where(*is_same), keys)
        rows = [
            key | {"doc": Tallies(day.tallies).model_dump_json(), "queries": day.queries}
            for key, day in zip(keys, reads.values(), strict=True)
        ]
        self._connection.execute(_reads.insert(), rows)

    def forget_reads(self, before_day: int) -> None:
        """Deletes the reads from before a day."""
        is_old = (_reads.c.project == self._project) & (_reads.c.day < before_day)
        self._connection.execute(_reads.delete().where(is_old))

    def forget_node(self, node: str, source: str, from_day: int) -> None:
        """Deletes one source's reads of a node, from a day on."""
        chosen = _reads.delete().filter_by(project=self._project, node=node, source=source)
        self._connection.execute(chosen.where(_reads.c.day >= from_day))

    def coverage(self) -> dict[str, Coverage]:
        """Reads what each source of usage covers."""
        rows = self._connection.execute(
            sa.select(_coverage).where(_coverage.c.project == self._project)
        )
        return {row.source: self._decode(Coverage, row.doc) for row in rows}

    def put_coverage(self, source: str, coverage: Coverage) -> None:
        """Replaces what one source of usage covers."""
        self._put(_coverage, {"source": source}, coverage)

    def cursor(self, place: str) -> Cursor | None:
        """Reads where the last sync of a warehouse stopped."""
        is_ours = (_cursors.c.project == self._project) & (_cursors.c.place == place)
        doc = self._connection.scalar(sa.select(_cursors.c.doc).where(is_ours))
        return None if doc is None else self._decode(Cursor, doc)

    def put_cursor(self, place: str, cursor: Cursor) -> None:
        """Stores where a sync of a warehouse stopped."""
        self._put(_cursors, {"place": place}, cursor)

    def _put(self, table: sa.Table, key: dict[str, str], document: Coverage | Cursor) -> None:
        key = key | {"project": self._project}
        self._connection.execute(table.delete().filter_by(**key))
        self._connection.execute(table.insert(), key | {"doc": document.model_dump_json()})

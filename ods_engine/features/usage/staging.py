"""Holds reads on disk until every input has been read, then adds those that the store lacks."""

import hashlib
import json
import sqlite3
import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from ods_engine.features.usage.export_rows import Record
from ods_engine.models.usage import DAY, Columns, Tally, is_node, joined
from ods_engine.store.database import Database
from ods_engine.store.usage import DayOfReads, ReadKey, UsageStore

#: A digest of the query's id, then the place of its columns' tally times DAY, plus its second.
_ENTRY = struct.Struct("<qq")
#: A build must not wait long for the store's write lock.
_KEYS_PER_WRITE, _QUERIES_PER_WRITE = 500, 50_000
_ROWS_PER_INSERT = 10_000


class Queries:
    """One reader's queries of one node on one day. Their order makes no difference."""

    def __init__(self) -> None:
        self._entries: dict[int, int] = {}
        self._columns: list[Columns] = []
        self._places: dict[Columns, int] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, query: int, columns: Columns, second: int) -> None:
        """Adds a query. If it is already known, its columns are united and its later time kept."""
        if (known := self._entries.get(query)) is not None:
            columns, second = joined(self._columns[known // DAY], columns), max(known % DAY, second)
        if columns not in self._places:
            self._places[columns] = len(self._columns)
            self._columns.append(columns)
        self._entries[query] = self._places[columns] * DAY + second

    def include(self, stored: DayOfReads) -> None:
        """Adds the queries that the store already has."""
        columns = [frozenset(tally.columns) for tally in stored.tallies]
        for query, entry in _ENTRY.iter_unpack(stored.queries):
            self.add(query, columns[entry // DAY], entry % DAY)

    def stored(self, day: int) -> DayOfReads:
        """Packs the queries into their stored form."""
        counts, last = [0] * len(self._columns), [0] * len(self._columns)
        for entry in self._entries.values():
            place, second = divmod(entry, DAY)
            counts[place] += 1
            last[place] = max(last[place], second)
        tallies = sorted(
            (Tally(tuple(sorted(columns)), counts[place], day * DAY + last[place]), place)
            for place, columns in enumerate(self._columns)
            if counts[place]
        )
        moved = {old: new for new, (_, old) in enumerate(tallies)}
        packed = bytearray()
        for query in sorted(self._entries):
            place, second = divmod(self._entries[query], DAY)
            packed += _ENTRY.pack(query, moved[place] * DAY + second)
        return DayOfReads([tally for tally, _ in tallies], bytes(packed))


class Staging:
    """A temporary database of the reads of one import."""

    def __init__(self) -> None:
        # SQLite keeps a database with no name in a temporary file that nothing else can open.
        self._disk = sqlite3.connect("")
        self._disk.execute("create table reads (node, day, reader, source, query, columns, second)")
        self._pending: list[tuple[str, int, str, str, int, str, int]] = []

    def close(self) -> None:
        """Deletes the temporary database."""
        self._disk.close()

    def add(self, source: str, record: Record) -> None:
        """Keeps one row for each node that a query read."""
        digest = hashlib.blake2b(record.query_id.encode(), digest_size=8).digest()
        query = int.from_bytes(digest, signed=True)
        day, second = divmod(record.at, DAY)
        for node, columns in record.reading.nodes.items():
            self._pending.append((node, day, record.reader, source, query, _text(columns), second))
        if len(self._pending) >= _ROWS_PER_INSERT:
            self._flush()

    def save(self, database: Database, project: str, first_day: int) -> int:
        """Merges the reads into the store, and counts the new ones. It is safe to repeat."""
        new = 0
        for batch in self._batches(first_day):
            with database.writing() as connection:
                store = UsageStore(database, connection, project)
                known, changed = store.reads(batch), {}
                for key, queries in batch.items():
                    before = known.get(key, DayOfReads([], b""))
                    queries.include(before)
                    if (after := queries.stored(key.day)) != before:
                        changed[key] = after
                    if is_node(key.node):
                        new += len(queries) - len(before.queries) // _ENTRY.size
                store.put_reads(changed)
        return new

    def _flush(self) -> None:
        self._disk.executemany("insert into reads values (?, ?, ?, ?, ?, ?, ?)", self._pending)
        self._pending.clear()

    def _batches(self, first_day: int) -> Iterator[dict[ReadKey, Queries]]:
        self._flush()
        rows = self._disk.execute(
            "select * from reads where day >= ? order by node, day, reader, source", [first_day]
        )
        batch: dict[ReadKey, Queries] = {}
        size = 0
        for key, group in groupby(rows, itemgetter(0, 1, 2, 3)):
            queries = batch[ReadKey(*key)] = Queries()
            for row in group:
                queries.add(row[4], _columns(row[5]), row[6])
            size += len(queries)
            if len(batch) >= _KEYS_PER_WRITE or size >= _QUERIES_PER_WRITE:
                yield batch
                batch, size = {}, 0
        if batch:
            yield batch


@lru_cache(maxsize=4096)
def _text(columns: Columns) -> str:
    return json.dumps(sorted(columns))


@lru_cache(maxsize=4096)
def _columns(text: str) -> Columns:
    return frozenset(json.loads(text))

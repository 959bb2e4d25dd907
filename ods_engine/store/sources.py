"""Stores the schemas of sources: each one's present state, and every version it has had."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from ods_engine.models.table_schemas import SchemaVersionRecord, SourceGroup, TrackedSource
from ods_engine.store import tables
from ods_engine.store.database import Database

_spaces, _sources, _versions = tables.source_spaces, tables.sources, tables.source_versions
_KEYS_PER_QUERY = 5000


class Sources:
    """Reads and writes tracked sources within one transaction. A `space` is a `SourceGroup`."""

    def __init__(self, database: Database, connection: sa.Connection) -> None:
        self._database = database
        self._connection = connection

    def spaces(self, project: str) -> list[SourceGroup]:
        """Reads a project's source groups."""
        query = sa.select(_spaces.c.doc).where(_spaces.c.project == project)
        return [
            self._database.decode(SourceGroup, row.doc) for row in self._connection.execute(query)
        ]

    def load(self, space: str) -> tuple[SourceGroup | None, dict[str, TrackedSource]]:
        """Reads a group and its sources by id, in one query, since every run makes it."""
        query = sa.union_all(
            sa.select(sa.literal("").label("id"), _spaces.c.doc).where(_spaces.c.id == space),
            sa.select(_sources.c.id, _sources.c.doc).where(_sources.c.space == space),
        )
        docs = {str(key): str(doc) for key, doc in self._connection.execute(query)}
        own, decode = docs.pop("", None), self._database.decode
        tracked = {key: decode(TrackedSource, docs[key]) for key in sorted(docs)}
        return decode(SourceGroup, own) if own else None, tracked

    def versions(self, space: str) -> dict[str, list[SchemaVersionRecord]]:
        """Reads the schema versions of a group's sources, by source and oldest first."""
        query = sa.select(_versions.c.id, _versions.c.doc).where(_versions.c.space == space)
        found = defaultdict(list)
        for key, doc in self._connection.execute(query.order_by(_versions.c.number)):
            found[str(key)].append(self._database.decode(SchemaVersionRecord, str(doc)))
        return dict(found)

    def put_space(self, space: SourceGroup) -> None:
        """Stores or replaces a group."""
        self._connection.execute(_spaces.delete().where(_spaces.c.id == space.id))
        row = {"id": space.id, "project": space.project, "doc": _dumped(space)}
        self._connection.execute(_spaces.insert(), row)

    def put(self, space: str, sources: Sequence[TrackedSource]) -> None:
        """Stores or replaces sources of a group."""
        self.remove(space, [each.id for each in sources])
        if rows := [{"space": space, "id": each.id, "doc": _dumped(each)} for each in sources]:
            self._connection.execute(_sources.insert(), rows)

    def put_versions(self, space: str, versions: Sequence[tuple[str, SchemaVersionRecord]]) -> None:
        """Stores (source id, version) pairs.

        Replaces a version of the same number, as when its constraints have been read since.
        """
        keys = [{"space": space, "id": key, "number": each.number} for key, each in versions]
        if not keys:
            return
        is_same = (_versions.c[name] == sa.bindparam(name) for name in keys[0])
        self._connection.execute(_versions.delete().where(*is_same), keys)
        docs = ({"doc": _dumped(version)} for _, version in versions)
        rows = [key | doc for key, doc in zip(keys, docs, strict=True)]
        self._connection.execute(_versions.insert(), rows)

    def remove(self, space: str, ids: Collection[str]) -> None:
        """Deletes sources of a group. Their versions stay."""
        ids = list(ids)
        for at in range(0, len(ids), _KEYS_PER_QUERY):
            among = _sources.c.id.in_(ids[at : at + _KEYS_PER_QUERY])
            self._connection.execute(_sources.delete().where(_sources.c.space == space, among))


def _dumped(document: SourceGroup | TrackedSource | SchemaVersionRecord) -> str:
    return document.model_dump_json(exclude_defaults=True)

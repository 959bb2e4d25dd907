"""Remembers each model's analysis in the target folder. Deleting it only costs time."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version

from pydantic import TypeAdapter

from ods_engine.lineage.cache_folder import CacheFolder
from ods_engine.lineage.pool import CRASHED, AnalysisPool, ExpectedTables
from ods_engine.sql.columns.model import (
    ANALYSIS_VERSION,
    Derivation,
    OutputColumn,
    QueryAnalysis,
    ResolvedTable,
    TableLookup,
)
from ods_engine.sql.names import TableName
from ods_engine.utils.digests import digest, keyed_digest
from ods_engine.version import __version__

ANALYZER = f"sqlglot-{version('sqlglot')}/{{dialect}}/{ANALYSIS_VERSION}"
_FILE_NAME = "ods-lineage.json"


@dataclass(frozen=True)
class _Entry:
    #: Each table that the analysis asked for, with a digest of the answer.
    lookups: tuple[tuple[TableName, str], ...]
    analysis: QueryAnalysis


_ENTRIES = TypeAdapter(dict[str, _Entry])


class AnalysisCache:
    """Answers from saved analyses where it can, and passes the rest to the pool."""

    def __init__(self, folder: CacheFolder, pool: AnalysisPool) -> None:
        self._folder = folder
        self._pool = pool
        self._entries: dict[str, _Entry] = {}
        self._used: dict[str, _Entry] = {}
        self._keys: dict[str, set[str]] = {}
        self._has_news = False
        with suppress(ValueError):
            self._entries = _ENTRIES.validate_json(folder.read(_FILE_NAME) or b"{}")

    def prefetch(
        self, sql: str, dialect: str, tables: ExpectedTables, boundaries: Collection[str]
    ) -> None:
        """Lets the pool start on a query, unless its analysis is saved."""
        if self._key(sql, dialect, boundaries) not in self._entries:
            self._pool.prefetch(sql, dialect, tables, boundaries)

    def analyse(
        self, sql: str, dialect: str, find_table: TableLookup, boundaries: Collection[str]
    ) -> QueryAnalysis:
        """Gives the saved analysis if its tables still have the same columns, or makes one."""
        key = self._key(sql, dialect, boundaries)
        self._keys.setdefault(sql, set()).add(key)
        entry = self._entries.get(key)
        if entry is None or any(_digest(find_table(name)) != seen for name, seen in entry.lookups):
            asked: dict[TableName, ResolvedTable] = {}

            def recording(name: TableName) -> ResolvedTable:
                return asked.setdefault(name, find_table(name))

            analysis = self._pool.analyse(sql, dialect, recording, boundaries)
            if analysis is CRASHED:
                return analysis
            lookups = tuple((name, _digest(table)) for name, table in asked.items())
            entry = self._entries[key] = _Entry(lookups, _without_digests(analysis))
            self._has_news = True
        self._used[key] = entry
        return entry.analysis

    def save(self, private_sql: Collection[str]) -> None:
        """Writes the cache file.

        Keeps only the entries that were used, and none for `private_sql`.
        """
        for sql in private_sql:
            for key in self._keys.pop(sql, ()):
                self._has_news |= self._used.pop(key, None) is not None
        if self._has_news:
            with suppress(ValueError):  # A name that isn't valid Unicode.
                content = _ENTRIES.dump_json(self._used, exclude_defaults=True)
                self._folder.write(_FILE_NAME, content)

    def _key(self, sql: str, dialect: str, boundaries: Collection[str]) -> str:
        parts = (__version__, ANALYZER, dialect, sql, sorted(boundaries))
        return keyed_digest(self._folder.key, *parts)


def _digest(table: ResolvedTable) -> str:
    return digest(table.id, list((table.columns or {}).items()))


def _without_digests(analysis: QueryAnalysis) -> QueryAnalysis:
    def bare(part: Derivation) -> Derivation:
        return Derivation(part.inputs, "", part.certainty, part.volatile)

    columns = (OutputColumn(c.name, bare(c.derivation), c.starred_from) for c in analysis.columns)
    return replace(analysis, columns=tuple(columns), rows=bare(analysis.rows))

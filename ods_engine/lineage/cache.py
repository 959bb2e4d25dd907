"""Remembers each model's analysis in the target folder. Deleting it only costs time."""

import logging
import os
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from ods_engine.digests import digest, keyed_digest
from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import ANALYSIS_VERSION, QueryAnalysis, Table, TableLookup
from ods_engine.sql.names import TableName
from ods_engine.version import __version__

log = logging.getLogger(__name__)

ANALYZER = f"sqlglot-{version('sqlglot')}/{{dialect}}/{ANALYSIS_VERSION}"


@dataclass(frozen=True)
class _Entry:
    #: Each table that the analysis asked for, with a digest of the answer.
    lookups: tuple[tuple[TableName, str], ...]
    analysis: QueryAnalysis


_ENTRIES = TypeAdapter(dict[str, _Entry])


class AnalysisCache:
    """An entry serves only for the same SQL and the same columns in every table that it reads.

    SQL can hold secrets. So entries are found by a keyed digest, and the digests of expressions,
    which a patient reader could guess a literal from, are left out.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "ods-lineage.json"
        self._key_path = folder / "ods-lineage.key"
        self._key = secrets.token_bytes(32)
        self._stored: dict[str, _Entry] = {}
        self._used: dict[str, _Entry] = {}
        self._has_news = False
        with suppress(OSError, ValueError):
            self._key = self._key_path.read_bytes() or self._key
            self._stored = _ENTRIES.validate_json(self._path.read_bytes())

    def analyse(
        self, sql: str, dialect: str, find_table: TableLookup, boundaries: Collection[str]
    ) -> QueryAnalysis:
        key = keyed_digest(self._key, __version__, ANALYZER, dialect, sql, sorted(boundaries))
        entry = self._stored.get(key)
        if entry is None or any(_digest(find_table(name)) != seen for name, seen in entry.lookups):
            asked: dict[TableName, Table] = {}

            def recording(name: TableName) -> Table:
                return asked.setdefault(name, find_table(name))

            analysis = _without_digests(analyse(sql, dialect, recording, boundaries))
            entry = _Entry(tuple((name, _digest(table)) for name, table in asked.items()), analysis)
            self._has_news = True
        self._used[key] = entry
        return entry.analysis

    def save(self) -> None:
        """Keeps only the entries that were used. A folder that can't be written is no error."""
        if not self._has_news:
            return
        try:
            _replace_file(self._key_path, self._key)
            _replace_file(self._path, _ENTRIES.dump_json(self._used, exclude_defaults=True))
        except (OSError, ValueError) as error:
            log.debug("the lineage cache was not saved: %s", type(error).__name__)


def _digest(table: Table) -> str:
    return digest(table.id, list((table.columns or {}).items()))


def _without_digests(analysis: QueryAnalysis) -> QueryAnalysis:
    columns = tuple(
        replace(column, derivation=replace(column.derivation, digest=""))
        for column in analysis.columns
    )
    return replace(analysis, columns=columns, rows=replace(analysis.rows, digest=""))


def _replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.{secrets.token_hex(4)}")
    try:
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

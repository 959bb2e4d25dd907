"""Ranks tables against a question in plain words."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ods_engine.features.agent.tables import JoinableTable
from ods_engine.results.agent import ColumnAbout, FoundData, FoundTable
from ods_engine.results.erd import EntityColumn

MAX_MATCHING_COLUMNS = 8
_FILLERS = (
    "a about all an and any are as at be by did do does each for from had has have how i in is it "
    "its many me most much of on or our per s show that the their there they this to us was we "
    "were what when where which who with"
)
#: What a word is worth in a table's name and description, and in a column's.
_NAME, _DESCRIPTION, _COLUMN_NAME, _COLUMN_DESCRIPTION = 4.0, 2.0, 2.5, 1.0
_ENDINGS = re.compile(r"(?<=\w\w\w)(ies|ied|ing|ed|es|(?<![su])s|y|e)$")


class _Indexed(NamedTuple):
    table: JoinableTable
    name: frozenset[str]
    #: Each stem that it holds anywhere, with what it is worth at best.
    worth: dict[str, float]


class DataIndex:
    """The words of each table's name, columns and descriptions."""

    def __init__(self, tables: Iterable[JoinableTable]) -> None:
        self._entries = [_indexed(table) for table in tables if table.relation]
        self._holders = Counter(stem for entry in self._entries for stem in entry.worth)

    def find(self, query: str, limit: int) -> FoundData:
        """Gives the tables that best fit a question, with the columns that match."""
        words = _words(query)
        meant = [word for word in words if word not in _FILLERS.split()] or words
        asked = {_stem(word): word for word in meant}
        # A word that few tables hold says more.
        rarity = {
            stem: math.log(1 + len(self._entries) / self._holders[stem])
            for stem in asked
            if stem in self._holders
        }

        def rank(entry: _Indexed) -> tuple[float, str]:
            score = sum(weight * entry.worth.get(stem, 0) for stem, weight in rarity.items())
            # Of tables that fit alike, prefer one with no other word in its name, and one that
            # someone has described or given a key: those are the ones meant for use.
            score *= 1 + 0.3 * len(entry.name & asked.keys()) / max(len(entry.name), 1)
            score *= 1 + 0.1 * (bool(entry.table.description) + bool(entry.table.keys))
            score *= 0.7 if entry.table.dataset.kind == "source" else 1
            return -score, entry.table.name

        found = sorted((e for e in self._entries if rarity.keys() & e.worth.keys()), key=rank)
        results = [
            FoundTable(
                **entry.table.about(),
                matching_columns=_matching_columns(entry.table, rarity),
                matched_words=[word for stem, word in asked.items() if stem in entry.worth],
            )
            for entry in found[:limit]
        ]
        return FoundData(query=query, results=results, total=len(found))


def _indexed(table: JoinableTable) -> _Indexed:
    worth: dict[str, float] = {}
    columns = table.columns.values()
    for value, texts in (
        (_COLUMN_DESCRIPTION, [column.description for column in columns]),
        (_DESCRIPTION, [table.description]),
        (_COLUMN_NAME, [column.name for column in columns]),
        (_NAME, [table.name]),
    ):
        for text in texts:
            worth |= dict.fromkeys(_stems(text), value)
    return _Indexed(table, _stems(table.name), worth)


def _matching_columns(table: JoinableTable, rarity: dict[str, float]) -> list[ColumnAbout]:
    def score(column: EntityColumn) -> float:
        name, description = _stems(column.name), _stems(column.description)
        return sum(
            weight * (_COLUMN_NAME if stem in name else _COLUMN_DESCRIPTION * (stem in description))
            for stem, weight in rarity.items()
        )

    best = sorted(filter(score, table.columns.values()), key=score, reverse=True)
    return [
        ColumnAbout(name=column.name, type=column.data_type, description=column.description)
        for column in best[:MAX_MATCHING_COLUMNS]
    ]


def _words(text: str) -> list[str]:
    """`OrderLines` and `order_lines` are the same two."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _stem(word: str) -> str:
    """Enough to match `delivery`, `deliveries` and `delivered`."""
    return _ENDINGS.sub("", word)


@lru_cache(maxsize=65536)
def _stems(text: str | None) -> frozenset[str]:
    return frozenset(map(_stem, _words(text or "")))

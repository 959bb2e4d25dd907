"""What is stored about usage: names, counts and times."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import NamedTuple, Self

from pydantic import RootModel

from ods_engine.results.base import Frozen

DAY = 86_400
#: Before the newest evidence. A year and a month keeps a yearly report's last run.
DAYS_KEPT = 400

#: Stands for a node, where the warehouse doesn't show what a query read.
ANYWHERE = "*"
#: Before a node's id: the query may have read it. That names no reader, but it is not unused.
MAYBE = "?"

#: Empty for a query such as `select count(*)`.
Columns = frozenset[str]
EVERY_COLUMN: Columns = frozenset({"*"})
#: Counts as every column, until another record of the same query names some.
UNTOLD: Columns = frozenset({""})


def joined(first: Columns, second: Columns) -> Columns:
    """Combines two accounts of the columns that one query read."""
    if UNTOLD in (first, second):
        return second if first == UNTOLD else first
    return EVERY_COLUMN if EVERY_COLUMN in (first, second) else first | second


def is_node(key: str) -> bool:
    """Tells a node's id from `ANYWHERE` and from an id that starts with `MAYBE`."""
    return not key.startswith((ANYWHERE, MAYBE))


def is_every(columns: Collection[str]) -> bool:
    """Tells whether a set of columns stands for all of them."""
    return "*" in columns or "" in columns


def moment(seconds: int) -> datetime:
    """Converts Unix time to a UTC datetime."""
    return datetime.fromtimestamp(seconds, UTC)


class Tally(NamedTuple):
    """The queries that read one set of columns."""

    columns: tuple[str, ...]
    queries: int
    last_at: int


class Tallies(RootModel[list[Tally]]):
    """The stored document of one reader's reads of one node on one day."""


class UsageWatch(Frozen):
    """Some nodes, and the days on which their reads were recorded."""

    nodes: tuple[str, ...]
    days: tuple[int, ...]


class Coverage(Frozen):
    """The days and nodes for which one source of usage has evidence.

    Only reads of the project are kept, so a day covers the nodes that it had at the import.
    """

    first_at: int
    last_at: int
    watches: tuple[UsageWatch, ...]
    #: Days from which the warehouse has lost queries.
    lossy_days: tuple[int, ...] = ()

    @property
    def days(self) -> set[int]:
        """The days that are covered for any node."""
        return {day for watch in self.watches for day in watch.days}

    @classmethod
    def merged(cls, parts: Collection[Self], first_day: int) -> Self:
        """Unites several coverages, and drops the days before `first_day`."""
        by_node: defaultdict[str, set[int]] = defaultdict(set)
        for watch in (watch for part in parts for watch in part.watches):
            for node in watch.nodes:
                by_node[node].update(watch.days)
        by_days = defaultdict(list)
        for node in sorted(by_node):
            by_days[_since(by_node[node], first_day)].append(node)
        return cls(
            first_at=max(min(part.first_at for part in parts), first_day * DAY),
            last_at=max(part.last_at for part in parts),
            watches=tuple(
                UsageWatch(nodes=tuple(nodes), days=days) for days, nodes in by_days.items() if days
            ),
            lossy_days=_since({day for part in parts for day in part.lossy_days}, first_day),
        )


def _since(days: Iterable[int], first_day: int) -> tuple[int, ...]:
    return tuple(sorted(day for day in days if day >= first_day))


class Cursor(Frozen):
    """Where a sync stopped."""

    at: int
    #: The rest is pg_stat_statements': its last reset, its evictions, and each entry's calls.
    reset: str | None = None
    evictions: int = 0
    calls: dict[str, int] = {}

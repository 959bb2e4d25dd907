"""Who has read nodes and columns lately. It only reads the store."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache

from ods_engine.config.settings import Settings
from ods_engine.models.usage import DAY, Coverage, Tally, is_every, moment
from ods_engine.results.usage import NodeReader, RecentReaders, UsageEvidence
from ods_engine.store.database import Database
from ods_engine.store.usage import UsageStore
from ods_engine.utils.errors import OdsError

DEFAULT_DAYS = 30
#: By node id: the columns that matter, or None for any read of it.
Wanted = Mapping[str, Collection[str] | None]


@dataclass
class Window:
    """The stored usage of the last days, without the readers that are ignored."""

    days: range
    coverage: dict[str, Coverage] = field(default_factory=dict)
    #: By node and reader.
    reads: dict[str, dict[str, list[Tally]]] = field(default_factory=dict)

    def covered_days(self) -> dict[str, set[int]]:
        """Returns, by node, the days of the window for which the evidence is complete."""
        found: dict[str, set[int]] = {}
        for coverage in self.coverage.values():
            for watch in coverage.watches:
                days = set(watch.days).difference(coverage.lossy_days).intersection(self.days)
                for node in watch.nodes:
                    found[node] = found[node] | days if node in found else days
        return found

    def evidence(self) -> UsageEvidence:
        """Summarises how much of the window is covered."""
        parts, size = self.coverage.values(), len(self.days)
        if not parts:
            return UsageEvidence(days=size, summary="there is no evidence of usage")
        covered = {d for part in parts for d in part.days - {*part.lossy_days} if d in self.days}
        lossy = {day for part in parts for day in part.lossy_days if day in self.days} - covered
        last_at = moment(max(part.last_at for part in parts))
        summary = f"the evidence covers {len(covered)} of the last {size} day(s)"
        summary += f", and part of {len(lossy)} more" if lossy else ""
        return UsageEvidence(
            days=size,
            covered_days=len(covered),
            incomplete_days=len(lossy),
            first_at=moment(min(part.first_at for part in parts)),
            last_at=last_at,
            sources=sorted(self.coverage),
            summary=f"{summary}; it ends at {last_at:%Y-%m-%d %H:%M} UTC",
        )

    def readers(self, wanted: Wanted) -> list[NodeReader]:
        """Lists the readers of the wanted nodes and columns, the busiest first."""
        found = (
            _reader(node, reader, tallies, columns)
            for node, columns in wanted.items()
            for reader, tallies in self.reads.get(node, {}).items()
        )
        return sorted(filter(None, found), key=lambda each: (-each.queries, each.reader, each.node))


def recent_readers(
    settings: Settings, days: int, wanted: Wanted, *, project: str | None = None
) -> RecentReaders:
    """Lists who read the wanted nodes and columns in the last `days`.

    Never raises for a store that is missing or unusable: `evidence.summary` then says so.

    Giving the dbt project's name saves looking it up.
    """
    try:
        window = load_window(settings, days, wanted, project)
    except OdsError as error:
        summary = f"there is no evidence of usage, since {error.message}"
        return RecentReaders(evidence=UsageEvidence(days=days, summary=summary))
    return RecentReaders(evidence=window.evidence(), readers=window.readers(wanted))


def load_window(
    settings: Settings, days: int, nodes: Collection[str] | None, project: str | None
) -> Window:
    """Loads the last `days` of reads of these nodes, or of all."""
    today = int(time.time()) // DAY
    window = Window(range(today - max(days, 1) + 1, today + 1))
    database = Database.open_existing(settings.store)
    if database is None:
        return window
    patterns = [each.lower() for each in settings.values.usage.ignore_readers]

    @cache
    def is_ignored(reader: str) -> bool:
        return any(fnmatchcase(reader.lower(), pattern) for pattern in patterns)

    with closing(database), database.reading() as connection:
        store = UsageStore(database, connection, project or _project_name(settings))
        window.coverage = store.coverage()
        totals: defaultdict[tuple[str, str], dict[tuple[str, ...], Tally]] = defaultdict(dict)
        for node, reader, tally in store.tallies(window.days, nodes):
            if not is_ignored(reader):
                add_tally(totals[node, reader], tally)
    for (node, reader), tallies in totals.items():
        window.reads.setdefault(node, {})[reader] = list(tallies.values())
    return window


def add_tally(totals: dict[tuple[str, ...], Tally], tally: Tally) -> None:
    """Adds a tally to the total for its set of columns."""
    if known := totals.get(tally.columns):
        tally = Tally(
            tally.columns, known.queries + tally.queries, max(known.last_at, tally.last_at)
        )
    totals[tally.columns] = tally


def _project_name(settings: Settings) -> str:
    from ods_engine.features.drift.source_history import project_name  # It brings the planner.

    return project_name(settings)


def _reader(
    node: str, reader: str, tallies: list[Tally], wanted: Collection[str] | None
) -> NodeReader | None:
    named = {name for each in tallies if not is_every(each.columns) for name in each.columns}
    if wanted is not None:
        lowered = {name.lower() for name in wanted}
        named = {name for name in named if name.lower() in lowered}
        tallies = [
            each
            for each in tallies
            if lowered and (is_every(each.columns) or not named.isdisjoint(each.columns))
        ]
    if not tallies:
        return None
    return NodeReader(
        node=node,
        reader=reader,
        queries=sum(each.queries for each in tallies),
        last_at=moment(max(each.last_at for each in tallies)),
        columns=sorted(named),
        every_column=any(is_every(each.columns) for each in tallies),
    )

"""Takes records in from files or a sync, and accounts for every one."""

import sqlite3
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ods_engine.config.settings import Settings
from ods_engine.features.usage.export_rows import (
    BadRowError,
    Record,
    RowReader,
    history_with,
    query_histories,
)
from ods_engine.features.usage.relations import Relations
from ods_engine.features.usage.staging import Staging
from ods_engine.models.usage import ANYWHERE, DAY, DAYS_KEPT, Coverage, UsageWatch, is_node, moment
from ods_engine.results.usage import UsageImportReport, UsageIntake, UsageSource
from ods_engine.store.database import Database
from ods_engine.store.usage import UsageStore
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.table_reader import TableFile
from ods_engine.utils.wording import listed
from ods_engine.warehouses.query_history import QueryHistory
from ods_engine.warehouses.registry import warehouse_for

_MAX_NAMES = 1000


@dataclass
class ImportCounts:
    """Counts what one file or one sync held, and which days it covers."""

    name: str
    source: UsageSource
    relations: Relations
    counts: Counter[str] = field(default_factory=Counter)
    unanalysed: int = 0
    #: The days that it covers, and those of them from which queries are lost.
    days: set[int] = field(default_factory=set)
    lossy_days: Collection[int] = ()
    span: tuple[int, int] | None = None
    #: Schemas in which tables with the project's names were read.
    namesakes: Counter[str] = field(default_factory=Counter)
    hidden_readers: set[str] = field(default_factory=set)
    #: Those who ran the project's own queries.
    builders: set[str] = field(default_factory=set)
    can_tell: bool = False

    def note(self, record: Record) -> None:
        """Counts one record under its kind."""
        reading = record.reading
        if reading.kind != "query":
            self.counts[reading.kind] += 1
            if reading.kind == "own" and len(self.builders) < _MAX_NAMES:
                self.builders.add(record.reader)
        elif ANYWHERE in reading.nodes:
            self.counts["hidden"] += 1
            if len(self.hidden_readers) < _MAX_NAMES:
                self.hidden_readers.add(record.reader)
        elif any(map(is_node, reading.nodes)):
            self.counts["reads"] += 1
            self.unanalysed += reading.is_unanalysed
        else:
            self.counts["outside"] += 1
            for name in filter(self.relations.has_namesake, reading.others):
                if len(self.namesakes) < _MAX_NAMES:
                    self.namesakes[".".join(name[:-1])] += 1
        self.can_tell |= record.can_tell
        self.reach(record.at)

    def reach(self, at: int) -> None:
        """Extends the covered time to include `at`."""
        self.days.add(at // DAY)
        first, last = self.span or (at, at)
        self.span = min(first, at), max(last, at)

    @property
    def is_elsewhere(self) -> bool:
        """Whether it seems to be about another target, so that its silence means nothing."""
        return not self.counts["reads"] and bool(self.namesakes)

    def coverage(self) -> Coverage | None:
        """Returns what it covers, or None if that is no day."""
        if self.span is None or not self.days:
            return None
        return Coverage(
            first_at=self.span[0],
            last_at=self.span[1],
            watches=(UsageWatch(nodes=self.relations.ids, days=tuple(self.days)),),
            lossy_days=tuple(self.lossy_days),
        )

    def result(self) -> UsageIntake:
        """Returns the counts as the report shows them."""
        kinds = ("reads", "own", "outside", "skipped", "hidden")
        return UsageIntake(
            name=self.name,
            source=self.source,
            rows=self.counts.total(),
            **{kind: self.counts[kind] for kind in kinds},
            unanalysed=self.unanalysed,
            first_at=self.span and moment(self.span[0]),
            last_at=self.span and moment(self.span[1]),
        )

    def warnings(self) -> Iterator[str]:
        """Yields the reasons why its evidence may mislead."""
        if self.namesakes.total() > self.counts["reads"]:
            schemas = listed([name for name, _ in self.namesakes.most_common()], 3)
            yield (
                f"{self.name} has more reads of tables with the project's names in {schemas} "
                "than of the project's own; if those are the ones you mean, use that target's "
                "artifacts (--target-dir), or sync that --target"
            )
        if self.counts["hidden"]:
            can_grant = warehouse_for(self.source).has_statement_counters
            fix = "grant pg_read_all_stats to dbt's role and sync again, or "
            yield (
                f"{self.name} doesn't show what {listed(sorted(self.hidden_readers), 5)} read, so "
                f"nothing can be called unused; {fix if can_grant else ''}"
                "list them in usage.ignore_readers"
            )
        if self.counts["reads"] and not self.can_tell:
            likely = f", probably {listed(sorted(self.builders), 3)}," if self.builders else ""
            yield (
                f"{self.name} has no query text or tags, so dbt's tests count as reads; "
                f"list dbt's user{likely} in usage.ignore_readers"
            )
        if self.days and self.counts["own"] and self.counts["own"] == self.counts.total():
            yield f"{self.name} has only dbt's own queries; check that it shows every user's"


class UsageImporter:
    """Collects the records of one import or sync, and saves them together."""

    def __init__(self, relations: Relations, staging: Staging) -> None:
        self.relations = relations
        self.records = RowReader(relations)
        self.accounts: list[ImportCounts] = []
        self.warnings: list[str] = []
        self._staging = staging

    def take(self, account: ImportCounts, record: Record) -> None:
        """Counts a record, and stages it if it read the project."""
        account.note(record)
        if record.reading.nodes:
            self._staging.add(account.source, record)

    def take_file(self, path: Path, shown: str) -> None:
        """Takes every row of an export. A bad row is an error."""
        error = partial(_unreadable, shown)
        found: list[QueryHistory] = []
        exports = ", or ".join(each.export_advice for each in query_histories())
        needed = f"export {exports}, with its headings"

        def has_headings(headings: Collection[str]) -> bool:
            found[:] = filter(None, [history_with(headings)])
            return bool(found)

        account = None
        latest = time.time() + 2 * DAY
        for line, row in TableFile(path, has_headings, needed, error, whole_rows=True).rows():
            if account is None:
                self.accounts.append(
                    account := ImportCounts(shown, found[0].source, self.relations)
                )
                self.warnings += (
                    f"{shown} has no {column}, so it misses {missed}"
                    for column, missed in found[0].missed_without.items()
                    if column not in row
                )
            try:
                record = self.records.read(found[0], row)
                if record.at > latest:
                    raise BadRowError("its time is in the future")
            except BadRowError as problem:
                hint = "mend or delete that row, or export the file again"
                raise error(f"has a bad row at line {line}: {problem}", hint) from None
            self.take(account, record)
        if account is None:
            self.warnings.append(f"{shown} has no rows")

    def save(self, settings: Settings) -> int:
        """Stores the staged reads and their coverage, and counts the new reads.

        The coverage goes in last, so an interrupted save claims nothing.
        """
        project = self.relations.project.name
        with closing(Database.open(settings.store)) as database:
            with database.reading() as connection:
                first_day = first_day_kept(UsageStore(database, connection, project), self.accounts)
            if any(each.span and each.span[0] < first_day * DAY for each in self.accounts):
                self.warnings.append(f"only the newest {DAYS_KEPT} days of evidence are kept")
            new = self._staging.save(database, project, first_day)
            with database.writing() as connection:
                cover(UsageStore(database, connection, project), self.accounts)
        return new

    def report(self, new_reads: int) -> UsageImportReport:
        """Makes the report of everything that was taken."""
        return UsageImportReport(
            inputs=[account.result() for account in self.accounts],
            new_reads=new_reads,
            warnings=[
                *self.warnings,
                *(text for each in self.accounts for text in each.warnings()),
            ],
        )


@contextmanager
def open_importer(relations: Relations) -> Iterator[UsageImporter]:
    """Lends an importer with a temporary database."""
    try:
        with closing(Staging()) as staging:
            yield UsageImporter(relations, staging)
    except sqlite3.Error as error:
        message = f"can't keep the reads in a temporary file: {error}"
        hint = "free some disk, or set TMPDIR, and run it again"
        raise OdsError(ErrorCode.USAGE_UNAVAILABLE, message, hint) from error


def import_files(
    settings: Settings, relations: Relations, paths: Sequence[Path]
) -> UsageImportReport:
    """Reads every file, and only then saves what they hold."""
    with open_importer(relations) as importer:
        for path in paths:
            importer.take_file(path, settings.show(path))
        for account in importer.accounts:
            if account.is_elsewhere or not (account.counts["reads"] or account.counts["own"]):
                account.days.clear()
                importer.warnings.append(
                    f"{account.name} has no read of the project's relations, so it covers no day"
                )
        return importer.report(importer.save(settings))


def first_day_kept(store: UsageStore, accounts: Iterable[ImportCounts]) -> int:
    """Returns the oldest day to keep, counting back from the newest evidence."""
    ends = [each.last_at // DAY for each in store.coverage().values()]
    ends += (max(each.days) for each in accounts if each.days)
    return max(ends, default=0) - DAYS_KEPT + 1


def cover(store: UsageStore, accounts: Collection[ImportCounts]) -> None:
    """Adds what they cover, and forgets what has grown too old."""
    first_day = first_day_kept(store, accounts)
    parts = {source: [coverage] for source, coverage in store.coverage().items()}
    for account in accounts:
        if coverage := account.coverage():
            parts.setdefault(account.source, []).append(coverage)
    for source, coverages in parts.items():
        store.put_coverage(source, Coverage.merged(coverages, first_day))
    store.forget_reads(first_day)


def _unreadable(shown: str, problem: str, hint: str) -> OdsError:
    return OdsError(ErrorCode.USAGE_UNREADABLE, f"`{shown}` {problem}; nothing was imported", hint)

"""Shares the analysis of a large project between this process and workers on the other cores.

The workers are plain subprocesses. multiprocessing would fork a process that has threads, or
import the user's script again, and it refuses to start under Airflow's daemon processes.
"""

import os
import pickle
import subprocess
import sys
import threading
from bisect import insort
from collections import deque
from collections.abc import Callable, Collection, MutableSequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from ods_engine.lineage.worker import READY, AnalysisRequest, Outcome, outcome_of
from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import QueryAnalysis, ResolvedTable, TableLookup
from ods_engine.sql.names import TableName

CRASHED = QueryAnalysis(notes=("the process that analysed it crashed",))

#: Work is counted in characters of SQL. A worker takes about as long to start as this much takes.
_WORK_PER_WORKER = 150_000
_WORK_PER_BATCH = 20_000
_WORK_PER_QUERY = 300
_MAX_WORKERS = 3
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; import ods_engine.lineage.worker as w; w.main()"

ExpectedTables = Callable[[], dict[TableName, ResolvedTable]]


class _Job(NamedTuple):
    query: AnalysisRequest
    #: None leaves the query to `AnalysisPool.analyse`.
    future: Future[Outcome | None]

    @property
    def work(self) -> int:
        return len(self.query.sql) + _WORK_PER_QUERY


class AnalysisPool:
    """Analyses queries on several cores, for one caller.

    The caller takes the oldest prefetched queries, and the workers take the longest.
    """

    def __init__(self) -> None:
        self.has_crashed = False
        self._jobs: dict[tuple[str, str, frozenset[str]], _Job] = {}
        self._work = 0
        self._feeders: list[threading.Thread] = []
        self._max_workers = _spare_cores()
        #: Guards the four after it.
        self._changed = threading.Condition()
        #: Each job is in both, and is passed over in one when the other has given it out.
        self._by_age: deque[_Job] = deque()
        self._by_work: list[_Job] = []
        self._workers: list[subprocess.Popen[bytes]] = []
        self._is_closed = False

    def prefetch(
        self, sql: str, dialect: str, tables: ExpectedTables, boundaries: Collection[str]
    ) -> None:
        """Queues a query that `analyse` will be asked for, and starts a worker if that pays."""
        key = (sql, dialect, frozenset(boundaries))
        if not self._max_workers or key in self._jobs:
            return
        request = AnalysisRequest(sql, dialect, tuple(boundaries), tables())
        job = self._jobs[key] = _Job(request, Future())
        with self._changed:
            self._by_age.appendleft(job)
            insort(self._by_work, job, key=lambda each: each.work)
            self._changed.notify()
        self._work += job.work
        if len(self._feeders) < min(self._max_workers, self._work // _WORK_PER_WORKER):
            feeder = threading.Thread(target=self._feed, name="ods-lineage", daemon=True)
            with suppress(RuntimeError):
                feeder.start()
                self._feeders.append(feeder)

    def analyse(
        self, sql: str, dialect: str, find_table: TableLookup, boundaries: Collection[str]
    ) -> QueryAnalysis:
        """Gives a query's analysis: a worker's if it has one, or else one made here."""
        job = self._jobs.pop((sql, dialect, frozenset(boundaries)), None)
        if job is not None and not job.future.cancel():
            while not job.future.done() and (other := self._take(self._by_age)):
                other.future.set_result(outcome_of(other.query))
            outcome = job.future.result()
            # Two models with one text can mean different nodes by a name.
            if outcome and all(_same(find_table(n), job.query.tables[n]) for n in outcome.asked):
                self.has_crashed |= outcome.analysis is CRASHED
                return outcome.analysis
        return analyse(sql, dialect, find_table, boundaries)

    def close(self) -> None:
        """Stops the workers."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
            for worker in self._workers:
                worker.kill()
        for feeder in self._feeders:
            feeder.join()

    def _take(self, queue: MutableSequence[_Job]) -> _Job | None:
        with self._changed:
            while queue:
                job = queue.pop()
                is_taken = job.future.running() or job.future.done()
                if not is_taken and job.future.set_running_or_notify_cancel():
                    return job
        return None

    def _feed(self) -> None:
        """Keeps one worker busy, and replaces it after a crash. One that won't start is no loss."""
        with suppress(OSError, ValueError):
            while worker := self._start_worker():
                with suppress(BrokenPipeError), worker:
                    try:
                        if not self._serve(worker):
                            return
                    finally:
                        worker.kill()

    def _start_worker(self) -> subprocess.Popen[bytes] | None:
        with self._changed:
            if self._is_closed:
                return None
            worker = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._workers.append(worker)
            return worker

    def _serve(self, worker: subprocess.Popen[bytes]) -> bool:
        """Whether it ended by crashing on a query."""
        assert worker.stdin and worker.stdout
        if worker.stdout.read(len(READY)) != READY:
            return False
        while batch := self._next_batch():
            try:
                worker.stdin.write(pickle.dumps([job.query for job in batch]))
                worker.stdin.flush()
                if not all(_receive(job, worker.stdout) for job in batch):
                    return True
            except OSError:  # It was killed while it had no work.
                return False
            finally:
                for job in batch:
                    if not job.future.done():
                        job.future.set_result(None)
        return False

    def _next_batch(self) -> list[_Job]:
        """Empty once the pool is closed."""
        batch: list[_Job] = []
        with self._changed:
            while not batch and not self._is_closed:
                self._changed.wait_for(lambda: self._by_work or self._is_closed)
                work = 0
                while work < _WORK_PER_BATCH and (job := self._take(self._by_work)):
                    batch.append(job)
                    work += job.work
        return batch


def _receive(job: _Job, replies: IO[bytes]) -> bool:
    try:
        job.future.set_result(pickle.load(replies))
    except (EOFError, pickle.UnpicklingError):
        job.future.set_result(Outcome(CRASHED, []))
        return False
    return True


def _same(one: ResolvedTable, other: ResolvedTable) -> bool:
    """The order of the columns counts."""
    ours, theirs = (list((table.columns or {}).items()) for table in (one, other))
    return one.id == other.id and ours == theirs


def _spare_cores() -> int:
    # A program that embeds Python can give itself as the executable.
    if not Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((cores or 1) - 1, _MAX_WORKERS)

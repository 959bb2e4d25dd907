import json
import sys
from concurrent.futures import wait

import psutil
import pytest

from ods_engine.lineage import pool
from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import ResolvedTable
from tests.lineage.reading import opaque_models, with_sql
from tests.support.commands import TIMEOUT_SECS, run

CACHES = ["ods-lineage*"]
CRASHING = (
    pool._PROGRAM.removesuffix("w.main()")
    + """import os
real = w.analyse
w.analyse = lambda sql, *rest: os.kill(os.getpid(), 9) if "poison" in sql else real(sql, *rest)
w.main()
"""
)
UNGUARDED_SCRIPT = """
import multiprocessing, sys, threading
from concurrent.futures import wait
from ods_engine.lineage import pool

def work():
    shared = pool.AnalysisPool()
    shared.prefetch("select 1 as one", "duckdb", dict, [])
    (job,) = shared._jobs.values()
    print(job.future.result(timeout=600).analysis.columns[0].name, flush=True)
    shared.close()

def in_a_thread():
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()

print("started", flush=True)
pool._WORK_PER_WORKER, pool._spare_cores = 1, lambda: 1
daemon = multiprocessing.get_context("fork").Process(target=in_a_thread, daemon=True)
daemon.start()
daemon.join()
"""


@pytest.fixture
def eager(monkeypatch):
    """A worker for any project, on any machine. None may outlive the test."""
    monkeypatch.setattr(pool, "_WORK_PER_WORKER", 1)
    monkeypatch.setattr(pool, "_spare_cores", lambda: 1)
    before = psutil.Process().children()
    yield
    assert set(psutil.Process().children()) <= set(before)


@pytest.fixture
def by_worker(eager, monkeypatch):
    """Leaves every prefetch to the worker. Gives the SQL that was still analysed here."""
    prefetch, here = pool.AnalysisPool.prefetch, []

    def prefetch_and_wait(self, *query):
        prefetch(self, *query)
        assert not wait([job.future for job in self._jobs.values()], TIMEOUT_SECS).not_done

    monkeypatch.setattr(pool.AnalysisPool, "prefetch", prefetch_and_wait)
    monkeypatch.setattr(pool, "analyse", lambda sql, *rest: here.append(sql) or analyse(sql, *rest))
    return here


@pytest.fixture(scope="module")
def expected(lineage):
    return lineage.columns().models


def test_a_worker_gives_the_same_lineage(expected, builds, altered, by_worker):
    assert builds.lineage(altered(without=CACHES)).columns().models == expected
    # Only this one reads a table that it doesn't declare.
    assert by_worker == ["select body from raw.notes"]


def test_a_worker_gives_the_same_digests(builds, request):
    alone = builds.lineage(builds.edited).impact(base=builds.first)
    request.getfixturevalue("by_worker")
    shared = builds.lineage(builds.edited).impact(base=builds.first)
    assert (shared.changes, shared.impact) == (alone.changes, alone.impact)


def test_a_crash_makes_one_model_opaque_and_is_not_remembered(
    builds, altered, by_worker, monkeypatch
):
    target = altered(with_sql("done", "select 1 as poison"), without=CACHES)
    with monkeypatch.context() as patch:
        patch.setattr(pool, "_PROGRAM", CRASHING)
        lineage = builds.lineage(target)
        (done,) = json.loads(lineage.columns_json("done"))["models"]
    assert done["diagnostics"] == ["the process that analysed it crashed"]
    assert opaque_models(lineage) == {"scored", "done"}
    assert not json.loads(builds.lineage(target).columns_json("done"))["models"][0]["opaque"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ods_engine.lineage.pool._PROGRAM", "raise SystemExit(1)"),
        ("ods_engine.lineage.pool._PROGRAM", "print('a banner');" + pool._PROGRAM),
        ("ods_engine.lineage.pool._PROGRAM", "import signal; signal.pause()"),
        ("sys.executable", "/no/such/python"),
    ],
    ids=["exits", "prints", "hangs", "missing"],
)
def test_a_worker_that_wont_start_changes_nothing(
    expected, builds, altered, eager, monkeypatch, name, value
):
    monkeypatch.setattr(name, value)
    assert builds.lineage(altered(without=CACHES)).columns().models == expected


def test_an_prefetch_serves_only_for_the_same_tables(by_worker):
    shared, sql = pool.AnalysisPool(), "select * from t"
    shared.prefetch(sql, "duckdb", lambda: {("t",): ResolvedTable("t", {"a": None, "b": None})}, [])
    analysis = shared.analyse(
        sql, "duckdb", lambda _: ResolvedTable("t", {"b": None, "a": None}), []
    )
    shared.close()
    assert [column.name for column in analysis.columns] == ["b", "a"]


def test_it_works_in_a_thread_of_a_daemon_of_a_script_with_no_guard(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    assert run(sys.executable, "script.py", cwd=tmp_path).stdout == "started\none\n"

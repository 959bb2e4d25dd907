from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from ods_engine.config.store_address import Address
from ods_engine.models.records import NodeRecord
from ods_engine.results.events import RunFinished
from ods_engine.store import maintenance, tables
from ods_engine.store.database import Database
from ods_engine.store.records import Records
from ods_engine.store.retention import IDLE_JOURNALS_KEPT, JOURNALS_KEPT, Retention
from ods_engine.store.runs import RunRow, Runs

SCOPE = "demo/default"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    place = "state.db"
    if request.param == "postgres":
        place = request.getfixturevalue("postgres_database")().url
    with closing(Database.open(Address.parse(place, tmp_path))) as database:
        yield database


def play(database, retention, run_id, *built, age=0, scope=SCOPE):
    at, runs = datetime.now(UTC) - timedelta(days=age), Runs(database)
    outcome = "succeeded" if built else "nothing_to_build"
    place = {"project": "demo", "scope": scope, "command": "build", "location": scope}
    run = RunRow(run_id=run_id, started_at=at, finished_at=at, outcome=outcome, **place)
    runs.append(run_id, 0, [RunFinished(run_id=run_id, scope=scope, at=at, outcome=outcome)])
    with database.writing() as connection:
        runs.begin(connection, run)
        for node in built:
            record = NodeRecord(node=node, kind="model", status="built", run_id=run_id, at=at)
            Records(database, scope).settle(connection, scope, node, record)
        runs.finish(connection, run, ["a", "b", run_id])
        retention.apply(connection, scope)


def sizes(database):
    with database.reading() as connection:
        return {
            name: connection.scalar(sa.select(sa.func.count()).select_from(table))
            for name, table in tables.metadata.tables.items()
        }


def test_idle_runs_push_out_no_journal_of_a_run_that_built(database):
    working = [f"built-{n}" for n in range(JOURNALS_KEPT + 2)]
    idle = [f"idle-{n}" for n in range(10)]
    for run_id in (*working, *idle):
        play(database, Retention(runs=200, days=90), run_id, *(["a"] if run_id in working else []))
    kept = [run_id for run_id in (*working, *idle) if Runs(database).journal(run_id)]
    assert kept == [*working[2:], *idle[-IDLE_JOURNALS_KEPT:]]


def test_the_store_stops_growing_and_kept_snapshots_stay_whole(database):
    retention, runs, seen = Retention(runs=3, days=0), Runs(database), []
    play(database, retention, "elsewhere", "a", scope="demo/prod")
    play(database, retention, "first", "a", "b")
    for n in range(20):
        play(database, retention, f"built-{n}", "a")
        play(database, retention, f"idle-{n}")
        seen.append(sizes(database))
    assert seen[5] == seen[-1]
    snapshots = runs.snapshots(SCOPE)
    assert [each.run_id for each in snapshots] == ["idle-19", "built-19", "built-18", "built-17"]
    assert [each.parent for each in snapshots] == [*(each.id for each in snapshots[1:]), None]
    oldest = runs.records_at(snapshots[-1])
    assert {node: record.run_id for node, record in oldest.items()} == {
        "a": "built-17",
        "b": "first",
    }
    assert runs.records_at(runs.snapshots("demo/prod")[0]).keys() == {"a"}
    assert Records(database, SCOPE).load(["a", "b"]) == {"a", "b"}
    assert maintenance.doctor(database.address).problems == []


def test_a_summary_outlives_its_snapshot_for_the_days_that_are_set(database):
    retention = Retention(runs=1, days=30)
    for age in (40, 20, 10):
        play(database, retention, f"built-{age}", "a", age=age)
    assert [run.run_id for run in Runs(database).in_scope(SCOPE)] == ["built-10", "built-20"]
    assert [each.run_id for each in Runs(database).snapshots(SCOPE)] == ["built-10"]

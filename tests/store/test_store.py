"""The store, on SQLite and on PostgreSQL."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import duckdb
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from ods_engine import Engine, OdsError
from ods_engine.config.store_address import Address
from ods_engine.models.records import NodeRecord
from ods_engine.store import tables
from ods_engine.store.database import Database
from ods_engine.store.leases import LeaseManager
from ods_engine.store.records import Records
from ods_engine.store.runs import RunRow, Runs
from tests.support.projects import write_project
from tests.support.warehouses import DuckDB

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "a folder?#" / "state.db")
    return request.getfixturevalue("postgres_database")().url


@pytest.fixture
def database(place, tmp_path):
    with closing(Database.open(Address.parse(place, tmp_path))) as opened:
        yield opened


@pytest.fixture
def engine(place, tmp_path):
    return Engine(write_project(tmp_path, DuckDB(tmp_path / "demo.duckdb"), {}), state_db=place)


def execute(database, sql):
    with database.writing() as connection:
        connection.exec_driver_sql(sql)


def finish_run(database, run_id, node="model.demo.a"):
    run = RunRow(
        run_id=run_id,
        project="demo",
        scope="demo/default",
        command="build",
        started_at=NOW,
        location="w",
        finished_at=NOW,
    )
    record = NodeRecord(node=node, kind="model", status="built", run_id=run_id, at=NOW)
    with database.writing() as connection:
        Runs(database).begin(connection, run)
        Records(database, "w").settle(connection, run.scope, node, record)
        return Runs(database).finish(connection, run, ["model.demo.a", node])


def test_the_migrations_give_the_declared_tables(database):
    with database.reading() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": tables.VERSION_TABLE}
        )
        assert compare_metadata(context, tables.metadata) == []


def test_processes_that_create_a_store_at_once_agree_on_its_key(place):
    script = (
        "import sys, pathlib; from ods_engine.store.database import Address, Database;"
        "print(Database.open(Address.parse(sys.argv[1], pathlib.Path())).digest_key())"
    )
    with ThreadPoolExecutor() as pool:
        keys = pool.map(subprocess.check_output, [[sys.executable, "-c", script, place]] * 3)
    assert len(set(keys)) == 1


def test_a_snapshot_never_changes(database):
    runs = Runs(database)
    finish_run(database, "one")
    finish_run(database, "two")
    finish_run(database, "three", node="model.demo.b")
    states = [runs.records_at(snapshot) for snapshot in runs.snapshots("demo/default")]
    assert [[r.run_id for _, r in sorted(state.items())] for state in states] == [
        ["two", "three"],
        ["two"],
        ["one"],
    ]


def test_a_cache_of_records_sees_what_another_run_wrote(database):
    ours = Records(database, "w")
    finish_run(database, "one")
    assert [ours.load(["model.demo.a"]) for _ in range(2)] == [{"model.demo.a"}, set()]
    finish_run(database, "two")
    assert ours.load(["model.demo.a"]) and ours.by_key["model.demo.a"].run_id == "two"
    assert Records(database, "another warehouse").load(["model.demo.a"]) == set()


def test_readers_share_a_relation_and_a_writer_has_it_alone(database):
    with (
        closing(LeaseManager(database, "one")) as one,
        closing(LeaseManager(database, "two")) as two,
    ):
        assert one.acquire("a", "w", writes=["a"], reads=["raw"]) is None
        assert two.acquire("b", "w", writes=["b"], reads=["raw"]) is None
        assert two.acquire("a", "other", writes=["a"], reads=[]) is None
        for writes, reads in ((["a"], []), (["c"], ["a"]), (["raw"], [])):
            assert two.acquire("x", "w", writes, reads) == "one"
        with database.writing() as connection:
            one.release(connection, "a")
        assert two.acquire("x", "w", ["a"], []) is None


def test_a_silent_run_on_another_host_is_fenced_off_once_its_lease_expires(database):
    with (
        closing(LeaseManager(database, "silent")) as silent,
        closing(LeaseManager(database, "new")) as new,
    ):
        silent.acquire("a", "w", ["a"], [])
        execute(database, "update ods_holders set host = 'far' where run_id = 'silent'")
        assert new.acquire("a", "w", ["a"], []) == "silent"
        execute(database, "update ods_holders set expires_at = 0 where run_id = 'silent'")
        assert new.acquire("a", "w", ["a"], []) is None
        with database.reading() as connection:
            assert (silent.is_held(connection), new.is_held(connection)) == (False, True)


def test_a_dead_run_on_this_host_holds_on_until_its_dbt_has_gone(database):
    with (
        closing(LeaseManager(database, "dead")) as dead,
        closing(LeaseManager(database, "new")) as new,
    ):
        dead.acquire("a", "w", ["a"], [])
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as dbt:
            dead._processes = [None]
            dead.watch(dbt.pid)
            assert new.acquire("a", "w", ["a"], []) == "dead"
        assert new.acquire("a", "w", ["a"], []) is None


@pytest.mark.parametrize(
    ("damage", "code", "kind"),
    [
        ("update ods_schema_version set version_num = '99'", "ODS-E0401", "newer_schema"),
        ("update ods_runs set doc = '{'", "ODS-E0405", "unreadable_run"),
        ("drop table ods_snapshots", "ODS-E0405", "damaged"),
    ],
)
def test_a_newer_or_damaged_store_is_refused_and_can_be_set_aside(
    database, engine, damage, code, kind
):
    finish_run(database, "one")
    execute(database, damage)
    database.close()
    with pytest.raises(OdsError, match=code):
        engine.history()
    assert [problem.kind for problem in engine.doctor().problems] == [kind]
    assert engine.reset().set_aside
    assert not engine.doctor().exists and engine.history().snapshots == []


def test_reset_refuses_while_a_run_is_alive(database, engine):
    with closing(LeaseManager(database, "one")), pytest.raises(OdsError, match="ODS-E0402"):
        engine.reset()


def other_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("create table snapshots (id)")


@pytest.mark.parametrize(
    "make",
    [
        other_sqlite,
        lambda path: duckdb.connect(path).close(),
        lambda path: path.write_text("x" * 999),
    ],
    ids=["sqlite", "duckdb", "text"],
)
def test_another_tools_file_is_left_as_it_is(make, tmp_path):
    path = tmp_path / ".ods" / "state.db"
    path.parent.mkdir()
    make(path)
    before = path.read_bytes()
    engine = Engine(write_project(tmp_path, DuckDB(tmp_path / "demo.duckdb"), {}))
    for use in (lambda: engine.run().result(), engine.history, engine.backup):
        with pytest.raises(OdsError, match="ODS-E0405"):
            use()
    assert engine.doctor().problems[0].kind == "damaged"
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_backup_opens_and_never_overwrites(tmp_path):
    engine = Engine(write_project(tmp_path, DuckDB(tmp_path / "demo.duckdb"), {}))
    with closing(Database.open(Address.parse(".ods/state.db", tmp_path))) as database:
        finish_run(database, "one")
        copy = engine.backup().copy_path
    assert engine.doctor().copies == [copy]
    assert [s.run_id for s in Engine(tmp_path, state_db=copy).history().snapshots] == ["one"]
    with pytest.raises(OdsError, match="already exists"):
        engine.backup(copy)


def test_a_password_in_a_url_is_never_shown(postgres_server, tmp_path):
    url = f"postgresql://nobody:hunter2@{postgres_server.host}:{postgres_server.port}/none"
    with pytest.raises(OdsError, match="ODS-E0401") as raised:
        Engine(tmp_path, state_db=url).doctor()
    assert "hunter2" not in str(raised.value)

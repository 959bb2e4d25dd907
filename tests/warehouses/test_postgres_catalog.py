"""What Postgres's catalog tells of the writes to a table."""

import time

import duckdb
import pytest

from ods_engine.warehouses.registry import warehouse_for
from tests.support.observers import Database, Watch

PARTITIONED = """
    create table one.t (n int) partition by list (n);
    create table one.part partition of one.t default;"""


@pytest.fixture
def database(postgres_database):
    with postgres_database().connect() as connection:
        connection.prepare_threshold = None
        yield Database("postgres", connection)


def entry(database):
    warehouse = warehouse_for("postgres")
    probe = warehouse.catalog_probe([(database.name, "one", "t")], [])
    [rows] = Watch("postgres", database.run).connection.ask([probe])
    [found] = warehouse.read_catalog(rows)
    return found


def test_the_session_has_the_clock(database):
    with duckdb.connect() as connection:
        for each in (database, Database("duckdb", connection)):
            start = int(time.time())
            assert (
                start
                <= Watch(each.kind, each.run).open().warehouse_state.session.epoch
                <= time.time()
            )


def test_tables_with_triggers_rules_or_cascades_are_listed(database):
    database.run(f"""{PARTITIONED}
        create function noop() returns trigger language plpgsql as 'begin return new; end';
        create trigger a after insert on one.part execute function noop();
        create table "Ruled" (n int); create rule r as on insert to "Ruled" do instead nothing;
        create table paused (n int primary key); create view plain as table paused;
        create trigger a after insert on paused execute function noop();
        alter table paused disable trigger a;
        create table parent (n int primary key);
        create table child (n int references parent on delete cascade, m int references paused)""")
    session = Watch("postgres", database.run).open().warehouse_state.session
    assert set(session.triggered_tables) == {"t", "part", "ruled", "parent"}


def test_counters_cover_partitions_and_only_truncate_moves_the_storage(database):
    database.run(PARTITIONED)
    first = entry(database)
    database.run("insert into one.t values (1), (2); delete from one.t where n = 1")
    database.run("select pg_stat_force_next_flush()")
    written = entry(database)
    assert (first.row_counters, written.row_counters) == ((0, 0), (2, 1))
    assert (written.layout, written.storage) == (first.layout, first.storage)
    database.run("truncate one.part")
    assert entry(database).layout != first.layout


@pytest.mark.parametrize(
    ("later", "answer"),
    [
        ("grant select on one.t to public; analyze one.t", ("2", "true")),
        ("alter table one.t owner to pg_monitor; create index on one.t (n)", ("2", "true")),
        ("vacuum freeze one.t", ("2", "true")),
        ("update one.t set n = n where n = 1", ("2", "false")),
        ("insert into one.t values (3)", ("3", "false")),
        ("delete from one.t", ("0", "true")),
        ("drop table one.t; create table one.t (n int)", ("0", "false")),
    ],
)
def test_rows_written_after_the_creation_are_told_apart(database, later, answer):
    database.run("""
        begin; create table one.t__dbt_tmp as select generate_series(1, 2) as n;
        alter table one.t__dbt_tmp rename to t; commit""")
    sql = warehouse_for("postgres").writes_sql(entry(database))
    database.run(later)
    assert database.run(sql) == [answer]


def test_default_privileges_count_as_a_grant_where_they_apply(database):
    database.run("create table one.t (n int)")
    first = set(entry(database).relation_properties)
    database.run("alter default privileges in schema two grant select on tables to public")
    assert set(entry(database).relation_properties) == first
    database.run("alter default privileges in schema one grant select on tables to public")
    assert [kind for kind, _ in first - set(entry(database).relation_properties)] == ["grant"]

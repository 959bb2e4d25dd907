"""Redshift's probes, run on Postgres with stand-ins for the few functions that it lacks."""

from pathlib import Path

import pytest
import sqlglot

from tests.support.observers import Watch

SETUP = """
    create schema raw;
    create table raw.orders as
        select 1 as n, 'a'::varchar(9) as note, 0.3::float8 as share, now() as at, true as paid;
    create table raw.shapes as select point(1, 2) as spot, now() as at;
    create table raw.twin (n int);
    create table raw."Twin" (n int);
    create view raw.paid as select n from raw.orders where paid;
    create view raw.late as select n from raw.orders;
    create view raw.sums as select 1 as n;
    create function f_double(int) returns int language sql as 'select $1 * 2';"""
#: As Redshift prints the two kinds of view that Postgres doesn't have.
DEFINITIONS = {
    "late": "create view raw.late as select n from raw.orders with no schema binding;",
    "sums": "CREATE MATERIALIZED VIEW raw.sums AS select sum(n) from raw.orders;",
}


@pytest.fixture
def database(postgres_database):
    database = postgres_database()
    database.execute(Path(__file__).with_name("redshift_stand_ins.sql").read_text() + SETUP)
    return database


def watching(database, *tables, **options):
    def run(sql):
        assert isinstance(sqlglot.parse_one(sql, "redshift"), sqlglot.exp.Query)
        rows = database.query(sql)
        if "'relation'" in sql:
            return [(*row[:7], DEFINITIONS.get(row[2], row[7])) for row in rows]
        return [row for row in rows if "attnum" not in sql or row[2] != "late"]

    names = [f"{database.dbname}.{table}" for table in tables]
    return Watch("redshift", run, **options).open(*names), names


def test_the_catalog_gives_identity_and_columns_but_no_version(database):
    tables = ("raw.orders", "raw.late", "raw.sums", "raw.twin", "lake.files", "raw.absent")
    watch, names = watching(database, *tables)
    seen = dict(zip(tables, map(watch.seen, names), strict=True))
    kinds = ["table", "view", "other", "other", "other", "missing"]
    assert ([each.kind for each in seen.values()], watch.warnings) == (kinds, [])
    assert not any(map(watch.version, names))
    assert seen["raw.orders"].columns[:2] == (("n", "integer"), ("note", "character varying(9)"))
    assert seen["raw.late"].columns == (("n", "integer"),)
    assert seen["raw.late"].reads.tables == (("raw", "orders"),)
    assert watch.warehouse_state.session.functions["f_double"].reads.unknown is None
    assert not any("count(*)" in sql for sql in watch.connection.statements)

    database.execute("drop table raw.orders cascade; create table raw.orders (n int)")
    watch, [orders] = watching(database, "raw.orders")
    assert watch.seen(orders).identity not in (None, seen["raw.orders"].identity)
    assert not any("svv_" in sql or "late_binding" in sql for sql in watch.connection.statements)


def test_a_namesake_in_another_database_is_not_taken_for_this_one(database):
    watch, _ = watching(database, hashes_contents=True)
    assert watch.open("shared.raw.orders").seen("shared.raw.orders").kind == "other"
    assert watch.version("shared.raw.orders") is None


def test_a_scan_that_the_user_asks_for_versions_tables_and_the_views_over_them(database):
    def versions():
        tables = ("raw.orders", "raw.paid", "raw.late", "raw.shapes")
        watch, names = watching(database, *tables, hashes_contents=True)
        assert watch.warnings == []
        *known, unhashable = map(watch.version, names)
        assert all(known) and unhashable is None
        return known

    found = [versions()]
    assert versions() == found[0]
    for change in ("note = 'a '", "note = ''", "note = null", "share = 0.1::float8 + 0.2"):
        database.execute(f"update raw.orders set {change}")
        found.append(versions())
    assert len({version for each in found for version in each}) == 3 * len(found)

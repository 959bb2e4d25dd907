import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
import sqlglot

from ods_engine import ErrorCode, OdsError
from ods_engine.features.usage import history
from ods_engine.features.usage.export_rows import query_histories
from ods_engine.features.usage.importer import open_importer
from ods_engine.features.usage.pg_stat_statements import sync_postgres
from ods_engine.features.usage.relations import Relations
from ods_engine.project.manifest import load_project
from ods_engine.warehouses.registry import warehouse_for
from tests.usage.exports import ago, readers, unused


class Direct:
    """Runs a sync's SQL as one role, which saves starting dbt for each step."""

    def __init__(self, warehouse, user):
        self.warehouse = replace(warehouse, user=user)

    def ask(self, probes):
        with self.warehouse.connect() as connection:
            cursor = connection.execute(probes[0].statements[0])
            while cursor.nextset():
                pass
            return [cursor.fetchall()]


def sync_as(shop, store, user="postgres"):
    relations = Relations(load_project(shop.root / "target/manifest.json"), {})
    with open_importer(relations) as intake:
        connection = Direct(shop.warehouse, user)
        return intake.report(sync_postgres(shop.engine(store)._settings, intake, connection, "db"))


def read_as(shop, user, *queries):
    for sql in queries:
        replace(shop.warehouse, user=user).execute(sql)


@pytest.fixture(scope="module")
def played(shop, tmp_path_factory):
    """Through dbt: a sync with no extension, then one after people have read."""
    store = tmp_path_factory.mktemp("sync") / "state.db"
    usage = shop.engine(store).usage()
    with pytest.raises(OdsError) as missing:
        usage.sync()
    shop.warehouse.execute("""
        create schema "Odd Place"; create extension pg_stat_statements schema "Odd Place";
        create view public.inner_view as select coupon from main.coupons;
        create view public.outer_view as select * from public.inner_view;
        create role usage_ann login in role pg_read_all_data;
        create role usage_bob login in role pg_read_all_data""")
    read_as(
        shop,
        "usage_ann",
        *(f"select amount from main.sales where name = 'hunter{n}'" for n in range(3)),
        "select country from countries where current_date > date '2020-01-01' - interval '1 day'",
        "select * from outer_view",
    )
    read_as(shop, "usage_bob", "select * from main.big_sales")
    return SimpleNamespace(store=store, usage=usage, missing=missing.value, report=usage.sync())


def test_a_missing_extension_is_explained(played):
    assert played.missing.code is ErrorCode.USAGE_UNAVAILABLE
    assert "create extension pg_stat_statements" in played.missing.hint


def test_a_sync_finds_people_and_not_dbt_or_ods(played):
    names = ("sales", "countries", "coupons", "big_sales", "raw.orders", "raw.people")
    assert {name: readers(played.usage.who(name)) for name in names} == {
        "sales": {"usage_ann": (3, "amount name")},
        "countries": {"usage_ann": (1, "country")},
        "coupons": {"usage_ann": (1, "coupon")},
        "big_sales": {"usage_bob": (1, "*")},
        "raw.orders": {},
        "raw.people": {},
    }
    assert played.report.inputs[0].own > 5
    assert not any(b"hunter" in path.read_bytes() for path in played.store.parent.iterdir())


def test_only_a_counter_s_rise_is_a_read(shop, played, store, usage):
    sql = "select id from raw.forgotten"
    reset = """select "Odd Place".pg_stat_statements_reset({})"""
    sync_as(shop, store)
    assert sync_as(shop, store).new_reads == 0
    read_as(shop, "usage_bob", sql, sql, sql)
    assert sync_as(shop, store).new_reads == 3
    shop.warehouse.execute(reset.format("'usage_bob'::regrole"))
    read_as(shop, "usage_bob", sql)
    assert sync_as(shop, store).new_reads == 1
    shop.warehouse.execute(reset.format(""))
    read_as(shop, "usage_bob", sql, sql)
    report = sync_as(shop, store)
    assert (report.new_reads, "was reset" in report.warnings[0]) == (2, True)
    assert readers(usage.who("raw.forgotten")) == {"usage_bob": (6, "id")}


def test_hidden_text_stops_every_claim_until_it_is_seen(shop, played, store, usage):
    shop.warehouse.execute('select "Odd Place".pg_stat_statements_reset()')
    read_as(shop, "usage_bob", "select id from main.sales")
    assert "pg_read_all_stats" in sync_as(shop, store, "usage_ann").warnings[0]
    assert not unused(usage.unused())
    shop.warehouse.execute("grant pg_read_all_stats to usage_ann")
    assert sync_as(shop, store, "usage_ann").new_reads == 1
    assert unused(usage.unused())["sales"] == "amount note name"


def test_evictions_leave_the_day_uncovered(shop, played, store, usage):
    sync_as(shop, store)
    shop.warehouse.execute("".join(f"set ods.setting_{n} = 1;" for n in range(5100)))
    report = sync_as(shop, store)
    shop.warehouse.execute('select "Odd Place".pg_stat_statements_reset()')
    assert "dropped its rarest queries" in report.warnings[0]
    found = usage.unused(1)
    assert (found.evidence.covered_days, found.evidence.incomplete_days) == (0, 1)
    assert not unused(found)


@pytest.mark.parametrize("log", query_histories(), ids=lambda log: log.source)
def test_the_cloud_sql_parses_in_its_dialect(log):
    query = sqlglot.parse_one(log.sql(1, 2, "us"), log.source)
    assert query.named_selects == list(log.columns)


def test_pages_lose_no_row_and_a_later_sync_starts_near_the_last(shop, store, usage, monkeypatch):
    table = f"{shop.warehouse.dbname}.main.sales"
    times = [int(ago(days).timestamp()) * 1000 for days in (9, 5, 5, 5, 5, 5, 1)]
    rows = [[str(at), "ann", str(n), None, table, None, "id", "", ""] for n, at in enumerate(times)]

    def ask(probes):
        since, limit = re.search(
            r"(\d+)\) order by 1 limit (\d+)", probes[0].statements[0]
        ).groups()
        return [[row for row in rows if int(row[0]) >= int(since)][: int(limit)]]

    def sync():
        relations = Relations(load_project(shop.root / "target/manifest.json"), {})
        with open_importer(relations) as intake:
            settings, connection = shop.engine(store)._settings, SimpleNamespace(ask=ask)
            log = warehouse_for("databricks").query_history
            new = history.sync_history(settings, intake, connection, log, "db", None)
            return intake.report(new).inputs[0].rows, new

    monkeypatch.setattr(history, "PAGE_ROWS", 2)
    assert [sync(), sync()] == [(7, 7), (1, 0)]
    assert usage.who("sales").evidence.covered_days == 9

"""Clones and deferral between two schemas of one database, with one store."""

import json
from types import SimpleNamespace

import pytest

from ods_engine import Engine, NodeFinished, RunOptions
from ods_engine.dbt.profiles import allows_clones
from ods_engine.runs.cloner import Cloner
from tests.support.commands import run_dbt
from tests.support.projects import PROJECT_NAME, write_files, write_project
from tests.support.warehouses import DuckDB

pytestmark = pytest.mark.usefixtures("quick_start")

GRANTS = "{'select': ['reader_' ~ target.name]} if target.type == 'postgres' else {}"
EVENTS = """{{ config(materialized='incremental',
    state={'lag_tolerance': '0s', %s}) }}
    select id, '{{ %s }}' as mark from {{ source('raw', 'orders') }}
    {%% if is_incremental() %%} where id > (select max(id) from {{ this }}) {%% endif %%}"""
FILES = {
    "seeds/rates.csv": "id,rate\n1,2\n",
    "models/raw.yml": """
sources: [{name: raw, tables: [{name: orders}]}]
models:
  - name: totals
    columns: [{name: total, data_tests: [not_null]}]
  - name: priced
    columns: [{name: amount, data_tests: [{unique: {config: {severity: warn}}}]}]
""",
    "models/staged.sql": """{{ config(materialized='view') }}
        select * from {{ source('raw', 'orders') }}""",
    "models/priced.sql": "{{ config(grants=" + GRANTS + ") }}"
    " select s.id, s.amount * r.rate as amount from {{ ref('staged') }} s, {{ ref('rates') }} r",
    "models/totals.sql": "select sum(amount) as total from {{ ref('priced') }}",
    "models/named.sql": "select '{{ this }}' as place",
    "models/by_target.sql": "select '{{ target.name }}' as name",
    "models/tampered.sql": "select 1 as n",
    "models/events.sql": EVENTS % ("", "1"),
    "models/seeded.sql": EVENTS % ("'pre_clone': 'if_missing'", "target.name"),
    "models/writer.sql": "{{ config(post_hook=\"delete from {{ ref('totals') }} where 1 = 0\") }}"
    " select * from {{ ref('totals') }}",
}
SETTINGS = {"models": {"+materialized": "table", "+state": {"lag_tolerance": "0s"}}}


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def story(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("targets")
    warehouse = DuckDB(root / "demo.duckdb")
    if request.param == "postgres":
        warehouse = request.getfixturevalue("postgres_database")()
        for role in ("reader_prod", "reader_dev", "reader_ci"):
            warehouse.execute(f"drop role if exists {role}; create role {role}")
    warehouse.execute(
        "create schema raw; "
        "create table raw.orders as select id, 5 as amount from generate_series(1, 100) as t (id)"
    )
    outputs = {
        name: warehouse.dbt_output() | {"schema": name, "threads": 2}
        for name in ("prod", "dev", "ci")
    }
    profiles = {"profiles.yml": {PROJECT_NAME: {"target": "dev", "outputs": outputs}}}
    write_project(root, warehouse, FILES | profiles, settings=SETTINGS)
    story = SimpleNamespace(warehouse=warehouse, root=root)

    def build(target, **options):
        run = Engine(root, target=target).run("build", RunOptions(**options))
        story.finished = {event.name: event for event in run if isinstance(event, NodeFinished)}
        return run.result()

    build("prod", exclude=["writer"])
    story.in_prod = story.finished
    warehouse.execute("update prod.tampered set n = 2")
    story.forecast = build("dev", exclude=["writer"], dry_run=True)
    story.first = build("dev", exclude=["writer"])
    story.in_dev = story.finished
    warehouse.execute(
        "insert into raw.orders select id, 5 from generate_series(101, 105) as t (id)"
    )
    story.loaded = build("dev", select=["events", "seeded"])
    write_files(root, {"models/extra.sql": "select count(*) as n from {{ ref('priced') }}"})
    story.deferring = build("ci", select=["extra", "writer", "rates"], clone=False)
    return story


def actions(report):
    return {entry.name: entry.action for entry in report.plan.entries}


def reasons(report, name):
    (entry,) = [entry for entry in report.plan.entries if entry.name == name]
    return [reason.code for reason in entry.reasons]


def test_the_same_logic_on_the_same_inputs_is_cloned_through_a_view(story):
    cloned = {name for name, action in actions(story.first).items() if action == "clone"}
    assert cloned == {"rates", "priced", "totals", "events"}
    assert (story.first.clone, story.first.build, story.first.problem) == (4, 5, None)
    assert story.warehouse.query("select total from dev.totals") == [(1000,)]
    assert story.in_dev["totals"].data_version == story.in_prod["totals"].data_version


def test_a_dry_run_foresees_the_clones(story):
    assert actions(story.forecast) == actions(story.first)


def test_what_differs_by_target_or_was_changed_there_is_built(story):
    assert story.warehouse.query("select name from dev.by_target") == [("dev",)]
    assert "dev" in story.warehouse.query("select place from dev.named")[0][0]
    assert story.warehouse.query("select n from dev.tampered") == [(1,)]


def test_a_clone_is_a_real_table_that_an_incremental_run_adds_to(story):
    assert actions(story.loaded) == {"events": "build", "seeded": "build"}
    assert story.warehouse.query("select count(*) from dev.events") == [(105,)]
    assert story.warehouse.query("select count(*) from prod.events") == [(100,)]


def test_a_clone_has_this_targets_grants(story):
    if story.warehouse.kind == "postgres":
        grantees = """select grantee from information_schema.role_table_grants
            where table_schema = 'dev' and table_name = 'priced' and grantee like 'reader%'"""
        assert story.warehouse.query(grantees) == [("reader_dev",)]
    assert actions(story.first)["priced"] == "clone"


def test_the_results_of_tests_come_along(story):
    checks = {check.name: (check.status, check.reused) for check in story.first.run_stats.checks}
    assert checks == {
        "not_null on totals.total": ("pass", True),
        "unique on priced.amount": ("warn", True),
    }


def test_pre_clone_starts_from_the_other_targets_rows(story):
    assert reasons(story.first, "seeded") == ["never_built", "pre_cloned"]
    marks = story.warehouse.query("select mark, count(*) from dev.seeded group by 1 order by 1")
    assert marks == [("dev", 5), ("prod", 100)]


def test_a_missing_unselected_parent_is_read_in_prod(story):
    assert story.deferring.deferred == ["model.demo.priced", "model.demo.totals"]
    assert reasons(story.deferring, "extra") == ["never_built", "deferred"]
    assert story.warehouse.query("select n from ci.extra") == [(100,)]
    manifest = json.loads((story.root / "target/manifest.json").read_text())
    assert manifest["nodes"]["model.demo.priced"]["schema"] == "ci"


def test_a_hook_may_not_write_to_a_deferred_parent(story):
    (failed,) = [node for node in story.deferring.run_stats.nodes if node.stats.error]
    assert failed.name == "writer"
    assert "another target" in failed.stats.error.message


def test_no_clone_builds(story):
    assert actions(story.deferring)["rates"] == "build"


def test_a_finished_node_says_where_its_columns_come_from(story):
    inputs = {
        column.name: {(each.node, each.column) for each in column.inputs}
        for column in story.in_dev["priced"].columns
    }
    assert inputs == {
        "id": {("model.demo.staged", "id")},
        "amount": {("model.demo.staged", "amount"), ("seed.demo.rates", "rate")},
    }


def two_targets(root, warehouse, files):
    outputs = {name: warehouse.dbt_output() | {"schema": name} for name in ("prod", "dev")}
    profiles = {"profiles.yml": {PROJECT_NAME: {"target": "dev", "outputs": outputs}}}
    return write_project(root, warehouse, files | profiles, settings=SETTINGS)


def test_a_parent_that_only_plain_dbt_built_is_read_in_prod_too(tmp_path):
    warehouse = DuckDB(tmp_path / "demo.duckdb")
    files = {
        "models/parent.sql": "{{ config(schema='core') }} select '{{ target.name }}' as name",
        "models/child.sql": "select * from {{ ref('parent') }}",
    }
    run_dbt("run", "--target", "prod", cwd=two_targets(tmp_path, warehouse, files))
    report = Engine(tmp_path).run("build", RunOptions(select=["child"])).result()
    assert (report.problem, report.deferred) == (None, ["model.demo.parent"])
    assert warehouse.query("select name from dev.child") == [("prod",)]


def test_a_copy_of_a_table_that_changed_meanwhile_fails_and_is_then_built(
    tmp_path, postgres_database, monkeypatch
):
    warehouse = postgres_database()
    two_targets(tmp_path, warehouse, {"models/one.sql": "select 1 as n"})
    Engine(tmp_path, target="prod").run().result()
    source = Cloner.source

    def change_it_before_the_copy(copies, node_plan):
        warehouse.execute("update prod.one set n = 2")
        return source(copies, node_plan)

    with monkeypatch.context() as patch:
        patch.setattr(Cloner, "source", change_it_before_the_copy)
        (node,) = Engine(tmp_path, target="dev").run().result().run_stats.nodes
    assert "another target changed during the copy; run again" in node.stats.error.message
    assert actions(Engine(tmp_path, target="dev").run().result()) == {"one": "build"}
    assert warehouse.query("select n from dev.one") == [(1,)]


@pytest.mark.parametrize("refusal", [False, "{{ env_var('CLONES') }}"])
def test_a_profile_can_forbid_clones(tmp_path, refusal):
    outputs = {"dev": {"allow_clones": refusal}, "ci": {}}
    write_files(tmp_path, {"profiles.yml": {PROJECT_NAME: {"outputs": outputs}}})
    settings = SimpleNamespace(env={}, profiles_dir=tmp_path, working_dir=tmp_path)
    assert not allows_clones(settings, PROJECT_NAME, "dev")
    assert allows_clones(settings, PROJECT_NAME, "ci")

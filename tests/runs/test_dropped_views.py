"""A run that stops midway on PostgreSQL names the views that CASCADE took along."""

import re
import shlex

import pytest

from ods_engine import Engine, OdsError, RunOptions
from tests.runs.test_interruptions import finish, stalled_at, start, wait_until, worker_of
from tests.support.projects import write_files, write_project

PAUSING = """{{ config(materialized='%s', pre_hook='insert into main.pause values (1)') }}
    select * from {{ ref('base') }}"""
FILES = {
    "models/near.sql": PAUSING % "view",
    "models/far.sql": "select * from {{ ref('near') }}",
    "models/summary.sql": PAUSING % "table",
    "models/safe.sql": "select * from {{ ref('summary') }}",
}
DROPPED = "the warehouse dropped near, far along with a rebuilt parent"
COMMAND = "`ods state build --select near far`"


@pytest.fixture(scope="module")
def built(tmp_path_factory, postgres_database):
    warehouse, store = postgres_database(), postgres_database()
    warehouse.execute("create schema main; create table main.pause (n int)")
    return write_project(tmp_path_factory.mktemp("dropped"), warehouse, FILES), warehouse, store


@pytest.fixture
def project(built, warm_dbt):
    """Whole, but for an edit to `base`. Its children pause while `pause` is locked."""
    root, _, store = built
    engine = Engine(root, state_db=store.url, dbt=warm_dbt.program)
    base = "{{ config(materialized='table') }} select '%s' as n"
    write_files(root, {"models/base.sql": base % "whole"})
    assert engine.run().result().succeeded
    write_files(root, {"models/base.sql": base % "edited"})
    return built


def views(warehouse):
    return {
        name
        for (name,) in warehouse.query("select viewname from pg_views where schemaname = 'main'")
    }


def test_when_the_store_fails(project, warm_dbt):
    root, warehouse, store = project
    engine = Engine(root, state_db=store.url, dbt=warm_dbt.program)
    with stalled_at(warehouse, "base") as is_reached:
        run = engine.run()
        wait_until(is_reached)
        store.execute("alter table ods_results rename to away")
    with pytest.raises(OdsError) as raised:
        run.result()
    store.execute("alter table away rename to ods_results")
    message = raised.value.message
    assert DROPPED in message and COMMAND in message and "may" not in message
    assert views(warehouse) == {"safe"}
    selected = shlex.split(re.findall("--select (.*)`", message)[0])
    assert engine.run("build", RunOptions(select=selected)).result().succeeded
    assert views(warehouse) == {"near", "far", "safe"}


def test_when_it_is_interrupted(project):
    root, warehouse, store = project
    with stalled_at(warehouse, "pause") as is_reached:
        process = start(root, "--state-db", store.url)
        wait_until(is_reached, process)
        process.terminate()
        envelope = finish(process)
    assert DROPPED in envelope["diagnostics"][-1]["message"]
    assert envelope["result"]["missing_relations"] == ["model.demo.near", "model.demo.far"]
    assert views(warehouse) == {"safe"}


def test_when_dbt_dies_and_no_look_is_possible(project):
    root, warehouse, store = project
    with stalled_at(warehouse, "pause") as is_reached:
        process = start(root, "--state-db", store.url, "--select", "base", "summary")
        wait_until(is_reached, process)
        (root / "profiles.yml").rename(root / "away")
        worker_of(process).kill()
        result = finish(process)["result"]
    (root / "away").rename(root / "profiles.yml")
    named = re.findall("may have dropped (.*) along", result["problem"])[0]
    assert set(named.split(", ")) == {"near", "far", "safe"}
    assert result["missing_relations"] == []


def test_when_dbt_dies_while_its_drop_waits_for_a_lock(project):
    root, warehouse, store = project
    with warehouse.connect() as connection, connection.transaction():
        connection.execute("comment on view far is 'in use'")
        process = start(root, "--state-db", store.url)
        wait_until(lambda: warehouse.query("select 1 from pg_locks where not granted"), process)
        worker_of(process).kill()
        result = finish(process)["result"]
        assert views(warehouse) == {"near", "far", "safe"}
    assert "may have dropped near, far along" in result["problem"]
    wait_until(lambda: views(warehouse) == {"safe"})

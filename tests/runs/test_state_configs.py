"""dbt State's configs and `run_started_at`, over four runs of one project."""

import os
from types import SimpleNamespace

import pytest

from ods_engine import Engine, RunOptions
from tests.support.projects import write_files, write_project
from tests.support.warehouses import DuckDB

pytestmark = pytest.mark.usefixtures("quick_start")


def model(sql, hook=None, **state):
    config = {"state": {"lag_tolerance": "0s", **state}, "post_hook": [hook] if hook else []}
    return f"{{{{ config(**{config!r}) }}}} {sql}"


LOG = "insert into audit values ('{{ this.name }}')"
STAMP = "{{ run_started_at.astimezone(modules.pytz.timezone('UTC')) }}"
FILES = {
    "models/inner.sql": "{{ config(materialized='ephemeral') }} select '{{ var('at') }}' as inside",
    "models/stamped.sql": "select 1 as n, inside, '{{ var('at') }}' as at_ from {{ ref('inner') }}",
    "models/filtered.sql": "select 1 as n where '{{ var('at') }}' > '2020'",
    "models/copies.sql": "select * from {{ ref('stamped') }}",
    "models/ignores.sql": "select n from {{ ref('stamped') }}",
    "models/as_logic.sql": model("select random() as r"),
    "models/evaluated.sql": model("select random() as r", evaluate_volatile_sql=True),
    "models/quiet.sql": model("select 1 as n", LOG),
    "models/logged.sql": model("select 1 as n", LOG, execute_hooks_on_any_reuse=True),
    "models/doubled.sql": model(
        "select 1 as n", "update {{ this }} set n = n * 2", execute_hooks_on_any_reuse=True
    ),
    "models/lenient.sql": model("select '{{ invocation_id }}' as id", compare_unrendered_code=True),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("configs")
    warehouse = DuckDB(root / "demo.duckdb")
    warehouse.execute("create table audit (model text)")
    settings = {"models": {"+materialized": "table"}, "vars": {"at": STAMP}}
    write_project(root, warehouse, FILES, settings=settings, threads=1)

    def build(**env):
        return Engine(root, env=os.environ | env).run("build", RunOptions()).result()

    build()
    by_default = build()
    write_files(root, {"models/lenient.sql": FILES["models/lenient.sql"] + ", 2 as more"})
    as_logic = build(ODS__STATE__RUN_STARTED_AT="logic")
    as_value = build(ODS__STATE__RUN_STARTED_AT="value")
    return SimpleNamespace(
        warehouse=warehouse, by_default=by_default, as_logic=as_logic, as_value=as_value
    )


def decisions(report):
    return {e.name: (e.action, *(why.code for why in e.reasons)) for e in report.plan.entries}


def test_a_stamp_waits_by_default_also_in_a_var_or_an_ephemeral(runs):
    assert decisions(runs.by_default)["stamped"] == ("reuse", "unchanged", "volatile_as_logic")
    assert decisions(runs.by_default)["copies"] == ("reuse", "unchanged")


def test_any_other_use_of_the_start_time_builds_and_the_report_counts_the_cost(runs):
    assert runs.by_default.built_for_start_time == ["model.demo.filtered"]
    (warning,) = runs.by_default.warnings
    assert warning.startswith("1 of the nodes") and 'state.run_started_at = "logic"' in warning


def test_one_setting_makes_the_start_time_logic(runs):
    assert decisions(runs.as_logic)["filtered"] == ("reuse", "unchanged", "volatile_as_logic")
    assert runs.as_logic.warnings == []


def test_as_a_value_it_moves_only_the_readers_of_its_columns(runs):
    assert decisions(runs.as_value)["stamped"] == ("build", "code_changed")
    (entry,) = [entry for entry in runs.as_value.plan.entries if entry.name == "ignores"]
    assert entry.reasons[0].message == (
        "stamped changed, but not its rows or the columns that this uses (n)"
    )


def test_volatile_sql_is_logic_unless_it_is_to_be_evaluated(runs):
    assert decisions(runs.by_default)["as_logic"] == ("reuse", "unchanged", "volatile_as_logic")
    assert decisions(runs.by_default)["evaluated"] == ("build", "clock")


def test_hooks_run_on_a_reuse_only_where_that_is_asked_for(runs):
    assert decisions(runs.by_default)["logged"] == ("reuse", "unchanged")
    logged = runs.warehouse.query("select model, count(*) from audit group by 1 order by 1")
    assert logged == [("logged", 4), ("quiet", 1)]


def test_a_hook_that_changes_its_own_table_never_runs_twice_on_it(runs):
    assert runs.warehouse.query("select n from doubled") == [(2,)]


def test_unrendered_code_must_change_too(runs):
    assert decisions(runs.by_default)["lenient"] == ("reuse", "unchanged", "rendering_ignored")
    assert decisions(runs.as_logic)["lenient"] == ("build", "code_changed")

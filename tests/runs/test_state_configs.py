"""dbt State's configs and `run_started_at`, over three runs of one project."""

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
    edits = {
        "models/stamped.sql": FILES["models/stamped.sql"] + " -- a comment",
        "models/lenient.sql": FILES["models/lenient.sql"] + ", 2 as more",
    }
    write_files(root, edits)
    as_logic = build(ODS__STATE__RUN_STARTED_AT="logic")
    return SimpleNamespace(warehouse=warehouse, by_default=by_default, as_logic=as_logic)


def decisions(report):
    return {e.name: (e.action, *(why.code for why in e.reasons)) for e in report.plan.entries}


def test_the_start_time_rebuilds_by_default_and_the_report_counts_the_cost(runs):
    assert runs.by_default.built_for_start_time == ["model.demo.stamped", "model.demo.copies"]
    (warning,) = runs.by_default.warnings
    assert warning.startswith("2 of the nodes") and 'state.run_started_at = "logic"' in warning


def test_a_reader_of_other_columns_is_reused_and_they_are_named(runs):
    (entry,) = [entry for entry in runs.by_default.plan.entries if entry.name == "ignores"]
    assert entry.reasons[0].message == (
        "stamped changed, but not its rows or the columns that this uses (n)"
    )


def test_one_setting_makes_the_start_time_logic_also_in_a_var_or_an_ephemeral(runs):
    assert decisions(runs.as_logic)["stamped"] == ("reuse", "unchanged", "volatile_as_logic")
    assert decisions(runs.as_logic)["copies"] == ("reuse", "unchanged")
    assert runs.as_logic.warnings == []


def test_volatile_sql_is_logic_unless_it_is_to_be_evaluated(runs):
    assert decisions(runs.by_default)["as_logic"] == ("reuse", "unchanged", "volatile_as_logic")
    assert decisions(runs.by_default)["evaluated"] == ("build", "clock")


def test_hooks_run_on_a_reuse_only_where_that_is_asked_for(runs):
    assert decisions(runs.by_default)["logged"] == ("reuse", "unchanged")
    logged = runs.warehouse.query("select model, count(*) from audit group by 1 order by 1")
    assert logged == [("logged", 3), ("quiet", 1)]


def test_a_hook_that_changes_its_own_table_never_runs_twice_on_it(runs):
    assert runs.warehouse.query("select n from doubled") == [(2,)]


def test_unrendered_code_must_change_too(runs):
    assert decisions(runs.by_default)["lenient"] == ("reuse", "unchanged", "rendering_ignored")
    assert decisions(runs.as_logic)["lenient"] == ("build", "code_changed")

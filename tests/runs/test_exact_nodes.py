"""What orchestrators ask of a run: exact nodes, forced nodes, an origin and source versions."""

from types import SimpleNamespace

import pytest

from ods_engine import Engine, NodeFinished, OdsError, RunOptions, RunOrigin
from tests.support.projects import write_project
from tests.support.warehouses import DuckDB

pytestmark = pytest.mark.usefixtures("quick_start")

FILES = {
    "selectors.yml": "selectors: [{name: none, default: true, definition: 'tag:none'}]",
    "models/raw.yml": """
sources: [{name: raw, schema: main, tables: [{name: visits}, {name: unread}]}]
models: [{name: counted, columns: [{name: n, data_tests: [not_null]}]}]
""",
    "models/counted.sql": "{{ config(materialized='table') }}"
    "select count(*) as n from {{ source('raw', 'visits') }}",
    "models/other.sql": "select 1 as n",
    "tests/positive.sql": "select * from {{ ref('counted') }} where n < 0",
}
COUNTED, VISITS = "model.demo.counted", "source.demo.raw.visits"
ORIGIN = RunOrigin(system="cron", job="nightly", run="1")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("exact")
    warehouse = DuckDB(root / "demo.duckdb")
    warehouse.execute("create table visits as select 1 as id")
    engine = Engine(write_project(root, warehouse, FILES))
    first = engine.run("build", RunOptions(nodes=[COUNTED, "test.demo.positive"], origin=ORIGIN))
    events = list(first)
    warehouse.execute("insert into visits values (2)")
    nodes = [COUNTED, "test.demo.positive", "source.demo.raw.unread"]
    forced = engine.run("build", RunOptions(nodes=nodes, force=[COUNTED], dry_run=True)).result()
    return SimpleNamespace(engine=engine, first=first.result(), events=events, forced=forced)


def test_only_the_named_nodes_run_whatever_the_default_selector(runs):
    plan = runs.first.plan
    assert [entry.name for entry in (*plan.entries, *plan.checks)] == ["counted", "positive"]


def test_a_forced_node_builds(runs):
    assert [entry.reasons[0].code for entry in runs.forced.plan.entries] == ["always_runs"]


def test_the_origin_is_stored(runs):
    assert runs.engine.run_history(runs.first.run_id).run.origin == ORIGIN


def test_a_source_version_moves_with_its_rows_and_is_unknown_for_a_missing_table(runs):
    before, after = ({s.source: s.version for s in r.sources} for r in (runs.first, runs.forced))
    assert before[VISITS] and after[VISITS] and before[VISITS] != after[VISITS]
    assert after["source.demo.raw.unread"] is None


def test_a_finished_node_lists_its_columns(runs):
    (finished,) = [event for event in runs.events if isinstance(event, NodeFinished)]
    assert [(column.name, column.type) for column in finished.columns] == [("n", "BIGINT")]


def test_a_finished_table_has_its_row_count(runs):
    assert [event.rows for event in runs.events if isinstance(event, NodeFinished)] == [1]


def test_a_plan_shows_the_recorded_result_of_a_test(runs):
    (check,) = runs.forced.plan.checks
    assert [each.value for each in check.evidence if each.kind == "recorded_result"] == ["pass"]


def test_a_node_that_the_project_lacks_is_refused(runs):
    with pytest.raises(OdsError, match=r"lacks 1 of the nodes to run, such as `model\.demo\.gone`"):
        runs.engine.run("build", RunOptions(nodes=["model.demo.gone"])).result()

"""One incident, passed between Dagster, Airflow and the plain-CLI driver through their store."""

import json

import pytest

from tests.airflow.conftest import airflow_home as airflow_home
from tests.alerts.test_runs import SOURCE, load
from tests.support.commands import run_dbt, run_ods
from tests.support.environment import DBT
from tests.support.projects import write_files, write_project
from tests.support.warehouses import DuckDB
from tests.support.webhook import ROUTES, receiving

pytestmark = pytest.mark.services

FILES = {
    "ods.toml": f"""{ROUTES}
        [health]
        hold_stale_sources = true
        null_rates.notes = {{ select.name = ["lone"], columns = ["*"] }}""",
    "models/orders.sql": "select id from {{ source('raw', 'events') }}",
    "models/lone.sql": "select missing",
    "tests/no_orders.sql": "{{ config(severity='warn') }} select * from {{ ref('orders') }}",
    "models/sources.yml": {"sources": [{"name": "raw", "schema": "main", "tables": [SOURCE]}]},
}
DAG = """
from airflow.sdk import DAG
from airflow_ods import OdsBuildOperator

with DAG("shop"):
    OdsBuildOperator(task_id="build", project_dir={project!r}, dbt={dbt!r}, state_db={store!r})
"""


def materialize(root):
    import dagster as dg
    from dagster_dbt import dbt_assets

    from dagster_ods import OdsResource

    @dbt_assets(manifest=json.loads((root / "target/manifest.json").read_text()))
    def shop(context: dg.AssetExecutionContext, ods: OdsResource):
        yield from ods.build(context)

    resources = {"ods": OdsResource(project_dir=str(root))}
    return dg.materialize([shop], resources=resources, raise_on_error=False)


def test_every_surface_shares_the_incidents(airflow_home, tmp_path, monkeypatch):
    warehouse = DuckDB(tmp_path / "warehouse.duckdb")
    load(warehouse, 2, "1 hour")
    settings = {"models": {"+materialized": "table"}}
    root = write_project(tmp_path / "project", warehouse, FILES, settings=settings)
    run_dbt("parse", cwd=root)
    with receiving() as receiver:
        for name, value in receiver.env.items():
            monkeypatch.setenv(name, value)

        assert not materialize(root).success
        heard = receiver.take()
        assert heard.paged == [("firing", "build", "lone")]
        assert heard.pages[0]["origin"]["system"] == "dagster"
        assert "no_orders warned" in heard.quiet

        write_files(root, {"models/lone.sql": "select 1 as n"})
        home = airflow_home(env=receiver.env)
        dag = DAG.format(project=str(root), dbt=str(DBT), store=str(root / ".ods/state.db"))
        home.write_dags({"shop.py": dag})
        with home.tester() as tester:
            tester.test("shop")
        heard = receiver.take()
        assert (heard.paged, heard.quiet) == ([("resolved", "build", "lone")], "")
        assert heard.pages[0]["origin"]["system"] == "airflow"

        write_files(root, {"models/lone.sql": "select null::int as n"})
        load(warehouse, 3, "3 days")
        plain = run_ods("state", "build", cwd=root, env={"ODS__STATE__DRIVER": "cli"}, expect=1)
        ran = {node["name"]: node["stats"]["status"] for node in plain.result["run_stats"]["nodes"]}
        assert ran == {"lone": "success", "orders": "skipped"}
        assert receiver.take().paged == [("firing", "source_freshness", "raw.events")]
    assert warehouse.query("select count(*) from orders") == [(2,)]
    nodes = run_ods("health", "check", "--no-record", cwd=root, expect=5).result["nodes"]
    (rates,) = (f["evidence"] for n in nodes for f in n["findings"] if f["check"] == "null_rate")
    assert rates == {"null_rate.n": "1.0"}

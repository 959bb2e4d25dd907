"""A failed node's task shows the engine's explanation."""

from ods_engine import Engine
from tests.support.commands import run_dbt
from tests.support.projects import write_project
from tests.support.warehouses import DuckDB

FILES = {
    "macros/euros.sql": "{% macro euros(cents) %}{{ cents }} / 100{% endmacro %}",
    "models/prices.sql": "select {{ eruos(1) }} as price",
}
DAG = """
    from airflow.sdk import DAG
    from airflow_ods import OdsTaskGroup

    with DAG("shop"):
        OdsTaskGroup(group_id="dbt", project_dir={project!r})
"""


def test_the_nodes_own_task_fails_with_what_the_command_line_says(airflow_home, tmp_path):
    project = write_project(tmp_path / "project", DuckDB(tmp_path / "shop.duckdb"), FILES)
    run_dbt("parse", cwd=project)
    home = airflow_home()
    home.write_dags({"shop.py": DAG.format(project=str(project))})
    with home.tester() as tester:
        run = tester.test("shop")
    (failure,) = Engine(project).explain_failure("prices").failures
    assert "Did you mean `euros`?" in failure.text and "again in Airflow" in failure.text
    assert run.tasks["dbt.prices"] == "failed"
    assert failure.text in run.log.partition("AirflowFailException: ODS-E0404: prices failed")[2]

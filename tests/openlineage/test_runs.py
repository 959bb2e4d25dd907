"""Real dbt, three times over one project: the worker, then plain dbt, then a broken profile."""

import json
import uuid
from types import SimpleNamespace

import pytest

from tests.support.commands import run_ods
from tests.support.marquez import HANG, serving
from tests.support.projects import write_files, write_project
from tests.support.warehouses import DuckDB

TASK, DAG = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
TABLE = "{{ config(materialized='table') }}"
FILES = {
    "seeds/lands.csv": "code,land\nnl,Holland\n",
    "models/people.sql": """{{ config(materialized='table', alias='dim_people') }}
        select id, land, '{{ var("pepper") }}' as pepper, 1 as only_{{ target.name }}
        from {{ ref('adults') }} join {{ ref('lands') }} using (code)""",
    "models/adults.sql": """{{ config(materialized='ephemeral') }}
        select * from {{ source('app', 'users') }} where age >= 18""",
    "models/prices.sql": "select * from raw.rates",
    "models/broken.sql": TABLE + "select '{{ var('pepper') }}'::int as n from {{ ref('prices') }}",
    "models/child.sql": TABLE + "select * from {{ ref('broken') }}",
    "tests/no_refs.sql": "select 1 as n where false",
    "tests/two_models.sql": "select id from {{ ref('people') }}, {{ ref('lands') }}",
    "models/schema.yml": {
        "version": 2,
        "seeds": [{"name": "lands", "config": {"alias": "countries"}}],
        "sources": [
            {
                "name": "app",
                "schema": "raw",
                "tables": [
                    {
                        "name": "users",
                        "identifier": "users_v2",
                        "columns": [
                            {
                                "name": "code",
                                "data_tests": [
                                    {"accepted_values": {"arguments": {"values": ["nl", "gold"]}}}
                                ],
                            }
                        ],
                    }
                ],
            }
        ],
    },
    "ods.toml": "[openlineage]\nsql = true\n",
}
SOURCES = """
create schema raw;
create table raw.users_v2 as select 1 as id, 'nl' as code, 30 as age;
create table raw.rates as select 2 as rate;
"""
ENDINGS = {
    "ods-demo": "FAIL",
    "seed.demo.lands": "COMPLETE",
    "model.demo.people": "COMPLETE",
    "model.demo.prices": "COMPLETE",
    "model.demo.broken": "FAIL",
    "source.demo.app.users.test": "COMPLETE",
    "model.demo.people.test": "FAIL",
    "seed.demo.lands.test": "FAIL",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("lineage")
    # Marquez would refuse the space in this path.
    folder = root / "our data"
    folder.mkdir()
    warehouses = {name: DuckDB(folder / f"{name}.duckdb") for name in ("dev", "prod")}
    for warehouse in warehouses.values():
        warehouse.execute(SOURCES)
    outputs = {name: warehouse.dbt_output() for name, warehouse in warehouses.items()}
    profile = {"profiles.yml": {"demo": {"target": "dev", "outputs": outputs}}}
    write_project(root, warehouses["dev"], FILES | profile)

    def ods(marquez, *args, expect, **env):
        env |= {"OPENLINEAGE_URL": marquez.url, "OPENLINEAGE_API_KEY": "key-hunter2"}
        env |= {"HOME": str(root), "OPENLINEAGE_DISABLED": ""}
        return run_ods(*args, cwd=root, env=env, expect=expect)

    build = ("state", "build", "--vars", "{pepper: hunter2}")
    patient = {"ODS__OPENLINEAGE__WAIT_SECS": "120"}
    with serving() as dev, serving() as prod, serving() as broken:
        parents = {
            "OPENLINEAGE_PARENT_ID": f"airflow/etl.build/{TASK}",
            "OPENLINEAGE_ROOT_PARENT_ID": f"airflow/etl/{DAG}",
        }
        dev_answer = ods(dev, *build, expect=1, **patient, **parents)

        prod.answer = lambda *_: HANG
        prod_answer = ods(prod, *build, "--target", "prod", expect=1, ODS__STATE__DRIVER="cli")
        store = b"".join(path.read_bytes() for path in (root / ".ods").glob("state.db*"))
        prod.answer = lambda *_: None
        ods(prod, "lineage", "flush", expect=0)

        write_files(root, {"profiles.yml": {"demo": {"target": "gone", "outputs": outputs}}})
        ods(broken, *build, expect=1, **patient)
    return SimpleNamespace(
        dev=dev,
        prod=prod,
        broken=broken,
        dev_answer=dev_answer,
        prod_answer=prod_answer,
        store=store,
    )


@pytest.mark.parametrize("target", ["dev", "prod"])
def test_both_drivers_report_each_node_that_ran_and_no_other(runs, target):
    marquez = getattr(runs, target)
    marquez.assert_sound()
    assert {job: state for state, job in marquez.summary()} == ENDINGS
    assert marquez.summary()[0] == ("START", "ods-demo")
    assert marquez.summary()[-1] == ("FAIL", "ods-demo")
    assert marquez.events[0]["run"]["runId"] == getattr(runs, f"{target}_answer").result["run_id"]


@pytest.mark.parametrize("target", ["dev", "prod"])
def test_datasets_are_this_runs_though_the_target_folder_held_another(runs, target):
    marquez = getattr(runs, target)
    people = f"{target}.main.dim_people"
    assert marquez.column_edges == {
        (f"{target}.raw.users_v2", "id", people, "id"),
        (f"{target}.main.countries", "land", people, "land"),
        (f"{target}.raw.rates", "rate", f"{target}.main.prices", "rate"),
    }
    assert marquez.columns[people] == {"id", "land", "pepper", f"only_{target}"}
    (output,) = marquez.of("seed.demo.lands")[-1]["outputs"]
    assert output["namespace"].endswith(f"our_data/{target}.duckdb")
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 1


def test_a_node_says_why_it_was_built_and_why_it_failed(runs):
    start, end = (event["run"]["facets"] for event in runs.dev.of("model.demo.broken"))
    assert start["ods_run"]["reasons"][0]["code"] == "never_built"
    assert "Conversion Error" in end["errorMessage"]["message"]


def test_tests_reach_their_datasets_or_the_run(runs):
    def assertions(job):
        (dataset,) = runs.dev.of(job)[-1]["inputs"]
        found = dataset["inputFacets"]["dataQualityAssertions"]["assertions"]
        return [(each["name"], each.get("column"), each["success"]) for each in found]

    for job in ("model.demo.people.test", "seed.demo.lands.test"):
        assert assertions(job) == [("two_models", None, False)]
    assert assertions("source.demo.app.users.test") == [
        ("accepted_values on app.users.code", "code", True)
    ]
    (loose,) = runs.dev.events[-1]["run"]["facets"]["test"]["tests"]
    assert (loose["name"], loose["status"]) == ("no_refs", "pass")


def test_the_orchestrators_run_is_the_parent_and_its_root_everyones_root(runs):
    parents = [event["run"]["facets"]["parent"] for event in runs.dev.events]
    assert parents[0]["run"]["runId"] == parents[-1]["run"]["runId"] == TASK
    assert {parent["root"]["run"]["runId"] for parent in parents} == {DAG}


def test_sql_is_sent_masked_and_never_stored(runs):
    sql = runs.dev.of("model.demo.people")[-1]["job"]["facets"]["sql"]["query"]
    assert "'[value removed]' as pepper" in sql
    sent = json.dumps([runs.dev.events, runs.prod.events, runs.broken.events])
    assert "hunter2" not in sent
    assert "gold" not in sent
    assert b"dim_people" in runs.store
    assert b"hunter2" not in runs.store
    assert b"as pepper" not in runs.store
    assert not any("sql" in event["job"]["facets"] for event in runs.prod.events)


def test_a_stalled_backend_changes_nothing_but_a_warning(runs):
    def statuses(answer):
        return {node["node"]: node["status"] for node in answer.result["execution"]["nodes"]}

    assert statuses(runs.prod_answer) == statuses(runs.dev_answer)
    assert runs.prod_answer.result["driver"] == "cli"
    assert "OpenLineage" not in json.dumps(runs.dev_answer.envelope)
    warning = runs.prod_answer.result["prepared"]["warnings"][-1]
    assert warning.startswith(f"{2 * len(ENDINGS)} OpenLineage events didn't reach")


def test_a_broken_profile_fails_the_run_and_names_no_node(runs):
    runs.broken.assert_sound()
    assert runs.broken.summary() == [("START", "ods-demo"), ("FAIL", "ods-demo")]
    assert "target" in runs.broken.events[-1]["run"]["facets"]["errorMessage"]["message"]


def test_what_arrives_validates(validate, runs):
    for event in (*runs.dev.events, *runs.prod.events, *runs.broken.events):
        validate(event)

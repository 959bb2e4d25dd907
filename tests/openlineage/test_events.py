"""From the events of a run to OpenLineage's, without dbt."""

import json
import uuid

import pytest

from ods_engine import ParentRun
from ods_engine.features.openlineage.events import RunIdentity, Translator, standby_for
from ods_engine.redaction import Redactor
from ods_engine.results.run import ErrorSummary
from tests.openlineage.script import Script, node, plain_run
from tests.support.marquez import Marquez

SOURCE, SEED, A, B = "source.p.app.people", "seed.p.lands", "model.p.a", "model.p.b"
DAG = ParentRun(namespace="airflow", job="etl", run_id=str(uuid.UUID(int=1)))
TASK = ParentRun(namespace="airflow", job="etl.build", run_id=str(uuid.UUID(int=2)), root=DAG)


def received(events):
    marquez = Marquez()
    for event in json.loads(json.dumps(events)):
        for output in event["outputs"]:
            output.setdefault("facets", {})
        marquez.take(event)
    marquez.assert_sound()
    return marquez


def names(datasets):
    return sorted(dataset["name"] for dataset in datasets)


def generic(name, parents, kind, column, attached=None, **config):
    metadata = {"name": kind, "kwargs": {"values": ["gold"]}}
    return node(
        f"test.p.{name}",
        parents,
        test_metadata=metadata,
        column_name=column,
        attached_node=attached,
        config=config,
    )


def assertions(marquez, tested):
    (dataset,) = marquez.of(f"{tested}.test")[-1]["inputs"]
    facet = dataset["inputFacets"]["dataQualityAssertions"]
    assert dataset["facets"]["dataQualityAssertions"] == facet
    return [(a["assertion"], a.get("column"), a["success"]) for a in facet["assertions"]]


def aliased_run(database="db"):
    prefix = f"{database}." if database else ""
    script = Script(
        node(SOURCE, table="users_v2", schema="raw", database=database),
        node(SEED, table="countries", database=database),
        node("model.p.inlined", [SOURCE], config={"materialized": "ephemeral"}),
        node(A, ["model.p.inlined", SEED], table="dim_people", database=database),
        parent=TASK,
    )
    script.table(f"{prefix}raw.users_v2", "id", "land")
    script.table(f"{prefix}main.countries", "code", "name")
    script.build(SEED, rows_affected=2)
    script.build(
        A,
        f"with __dbt__cte__inlined as (select * from {prefix}raw.users_v2) select id, name "
        f"from __dbt__cte__inlined join {prefix}main.countries on land = code",
    )
    return script.close()


def troubled_run():
    script = Script(
        node(SOURCE),
        node(A),
        node(B),
        node("model.p.broken", [A]),
        node("model.p.child", ["model.p.broken"]),
        node("model.p.uncompilable", [A]),
        node("model.p.interrupted", [A]),
        node("model.p.inlined", config={"materialized": "ephemeral"}),
        generic("relationships_a_b", [B, A], "relationships", "B_ID", A),
        generic("accepted_values_a_tier__gold", [A], "accepted_values", "tier", A, severity="WARN"),
        generic("not_null_a_x", [A], "not_null", "id || 'gold'", A),
        generic("source_unique", [SOURCE], "unique", "id"),
        generic("not_null_child", ["model.p.child"], "not_null", "id"),
        generic("not_null_inlined", ["model.p.inlined"], "not_null", "id"),
        node("test.p.no_refs"),
    )
    script.table("db.main.a", "id", "b_id", "tier")
    script.table("db.main.b", "b_id")
    script.check("test.p.source_unique", "pass")
    script.build(A)
    script.finish(B, "reused")
    script.check("test.p.accepted_values_a_tier__gold", "warn", failures=1)
    script.check("test.p.not_null_a_x", "pass", reused=True)
    script.check("test.p.relationships_a_b", "fail", failures=3)
    script.check("test.p.no_refs", "fail", failures=1)
    script.check("test.p.not_null_inlined", "pass")
    script.start("model.p.broken", "select id from db.main.a")
    script.finish("model.p.broken", "error", error=ErrorSummary(kind=None, message="no such type"))
    script.finish("model.p.child", "skipped")
    script.check("test.p.not_null_child", "skipped")
    script.finish("model.p.uncompilable", "error")
    script.start("model.p.interrupted")
    script.finish("model.p.interrupted", "unknown")
    return script.close("failed", "2 nodes failed")


@pytest.mark.parametrize("database", ["db", None])
def test_one_physical_name_serves_inputs_outputs_and_column_lineage(database):
    marquez = received(aliased_run(database))
    prefix = f"{database}." if database else ""
    users, countries, people = (
        prefix + name for name in ("raw.users_v2", "main.countries", "main.dim_people")
    )
    assert names(marquez.of(SEED)[-1]["outputs"]) == [countries]
    assert marquez.jobs[f"ods-p.{A}"] == ({users, countries}, {people})
    assert marquez.column_edges == {
        (users, "id", people, "id"),
        (countries, "name", people, "name"),
    }


def test_a_build_reports_its_decision_rows_and_version():
    marquez = received(aliased_run())
    start, end = marquez.of(SEED)
    assert start["run"]["facets"]["ods_run"]["reasons"][0]["code"] == "code_changed"
    assert end["job"]["facets"]["jobType"]["jobType"] == "SEED"
    assert end["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 2
    assert end["outputs"][0]["facets"]["version"]["datasetVersion"] == "v1"
    assert "outputFacets" not in start["outputs"][0]
    assert not marquez.of(A)[-1]["outputs"][0]["outputFacets"], "unknown is not 0 rows"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ("snowflake://acme-prod", "RAW.APP.T")),
        ({"dataset_case": "keep"}, ("snowflake://acme-prod", "raw.app.T")),
        ({"dataset_case": "lower", "dataset_namespace": "dwh"}, ("dwh", "raw.app.t")),
        ({"dataset_namespace": "my dwh?"}, ("my_dwh_", "RAW.APP.T")),
    ],
)
def test_names_match_a_loaders_and_can_be_overridden(overrides, expected):
    source = node(SOURCE, table="T", schema="app", database="raw", relation_name="raw.app.T")
    target = {"type": "snowflake", "account": "ACME-Prod"}
    script = Script(source, node(A, [SOURCE]), target=target, **overrides)
    script.build(A, "select id from raw.app.t")
    marquez = received(script.close())
    (dataset,) = marquez.of(A)[-1]["inputs"]
    assert (dataset["namespace"], dataset["name"]) == expected
    assert [edge[:2] for edge in marquez.column_edges] == [(expected[1], "ID")]


def test_a_table_that_the_sql_spells_out_has_its_whole_name():
    script = Script(node(A), node(B, table="Bees"))
    script.table("db.main.rates", "rate")
    script.table("db.main.Bees", "id")
    script.build(A, 'select * from rates, main."Bees"')
    edges = received(script.close()).column_edges
    assert {edge[:2] for edge in edges} == {("db.main.rates", "rate"), ("db.main.Bees", "id")}


def test_columns_pass_down_where_the_warehouse_describes_nothing():
    script = Script(node(A), node(B, [A]))
    script.build(A, "select 1 as id")
    script.build(B, "select * from db.main.a")
    assert received(script.close()).column_edges == {("db.main.a", "id", "db.main.b", "id")}


def test_the_built_tables_columns_win_and_none_is_too_long_to_store():
    script = Script(node(SOURCE), node(A, [SOURCE]))
    long = "x" * 256
    script.table("db.main.people", "id", long)
    script.start(A, f"select id, id as ignored, {long}, {long} as short from db.main.people")
    script.table("db.main.a", "id", long, "short", "added_by_hook")
    script.finish(A)
    marquez = received(script.close())
    assert marquez.columns["db.main.a"] == {"id", "short", "added_by_hook"}
    assert marquez.column_edges == {("db.main.people", "id", "db.main.a", "id")}


@pytest.mark.parametrize(
    "sql", ["not sql at all (", "select " + "(" * 5000 + "1" + ")" * 5000, None]
)
def test_sql_that_cant_be_read_keeps_its_declared_inputs(sql):
    script = Script(node(SOURCE), node(A, [SOURCE]), node("function.p.f"))
    script.build(A, sql)
    script.build("function.p.f")
    marquez = received(script.close())
    assert marquez.jobs[f"ods-p.{A}"] == ({"db.main.people"}, {"db.main.a"})
    assert "columnLineage" not in marquez.of(A)[-1]["outputs"][0]["facets"]
    assert marquez.jobs["ods-p.function.p.f"] == (set(), set())


def test_nodes_hang_under_the_run_and_the_run_under_the_orchestrator():
    marquez = received(aliased_run())
    run = marquez.of("ods-p")[0]["run"]
    for event in marquez.events:
        parent = event["run"]["facets"]["parent"]
        is_run = event["job"]["name"] == "ods-p"
        assert parent["run"]["runId"] == (TASK.run_id if is_run else run["runId"])
        assert (parent["root"]["job"]["name"], parent["root"]["run"]["runId"]) == (
            "etl",
            DAG.run_id,
        )


def test_every_start_has_one_ending_and_what_never_started_has_nothing():
    marquez = received(troubled_run())
    endings = {job: state for state, job in marquez.summary() if not job.endswith(".test")}
    assert endings == {
        "ods-p": "FAIL",
        A: "COMPLETE",
        "model.p.broken": "FAIL",
        "model.p.uncompilable": "FAIL",
        "model.p.interrupted": "ABORT",
    }
    failed = marquez.of("model.p.broken")[-1]
    assert failed["run"]["facets"]["errorMessage"]["message"] == "no such type"
    assert names(failed["outputs"]) == ["db.main.broken"]
    assert not failed["outputs"][0]["facets"]


def test_reused_nodes_are_listed_on_the_run():
    about = troubled_run()[-1]["run"]["facets"]["ods_run"]
    assert about["reused"] == [{"node": B, "reasons": ["unchanged"]}]
    assert about["nodes"] == {"success": 1, "reused": 1, "error": 2, "skipped": 1, "unknown": 1}


def test_assertions_go_to_each_parent_and_with_none_to_the_run():
    marquez = received(troubled_run())
    assert assertions(marquez, A) == [
        ("accepted_values", "tier", False),
        ("not_null", None, True),
        ("relationships", "b_id", False),
    ]
    assert assertions(marquez, B) == [("relationships", None, False)]
    assert assertions(marquez, SOURCE) == [("unique", "id", True)]
    states = {job: state for state, job in marquez.summary() if job.endswith(".test")}
    assert states == {f"{A}.test": "FAIL", f"{B}.test": "FAIL", f"{SOURCE}.test": "COMPLETE"}
    loose = marquez.events[-1]["run"]["facets"]["test"]["tests"]
    assert [(test["name"], test["status"]) for test in loose] == [
        ("no_refs", "fail"),
        ("not_null on inlined.id", "pass"),
    ]
    assert "gold" not in json.dumps(marquez.events)


def test_an_idle_run_is_two_events():
    script = Script(node(A), generic("unique_a", [A], "unique", "id", A))
    script.finish(A, "reused")
    script.check("test.p.unique_a", "pass", reused=True)
    summary = received(script.close("nothing_to_build")).summary()
    assert summary == [("START", "ods-p"), ("COMPLETE", "ods-p")]


def test_a_run_that_breaks_off_closes_what_it_began():
    tests = [generic(name, [A], name, "id", A) for name in ("unique", "not_null")]
    script = Script(node(A), node(B), *tests)
    script.check("test.p.unique", "pass")
    script.start(B)
    marquez = received(script.close("cancelled", "the run was stopped"))
    assert [each for each in marquez.summary() if each[0] != "START"] == [
        ("ABORT", B),
        ("COMPLETE", f"{A}.test"),
        ("ABORT", "ods-p"),
    ]


def test_a_run_that_dies_before_its_plan_starts_and_fails():
    script = Script()
    redactor = Redactor({"region": "atlantis"}, {})
    translator = Translator(RunIdentity(script.run_id, "build", script.now), redactor)
    problem = "Test 'test.p.accepted_values_a__gold.0123456789' in atlantis is bad"
    events = list(translator.close(script.now.replace(second=9), "failed", problem, "shop"))
    assert received(events).summary() == [("START", "ods-shop"), ("FAIL", "ods-shop")]
    message = events[-1]["run"]["facets"]["errorMessage"]["message"]
    assert message.startswith("Test 'check-")
    assert message.endswith("' in [value removed] is bad")


def test_sql_loses_the_values_of_vars_and_of_secret_variables():
    redactor = Redactor(
        {"pin": 4711, "who": ["o'hara"], "on": True, "n": 7},
        {"SHOP_API_KEY": "k-123456", "DBT_ENV_SECRET_X": "abc", "USE_TOKEN": "true"},
    )
    masked = redactor.sql("select 4711, 'o''hara', true, 7, x7, 'k-123456', 'abc'")
    assert masked.replace("[value removed]", "?") == "select ?, '?', true, ?, x7, '?', '?'"


def test_events_validate(validate):
    events = [*aliased_run(), *troubled_run(), *plain_run("a").events]
    for event in (*events, *(standby_for(each) for each in events if each["eventType"] == "START")):
        validate(event)
    del events[1]["job"]["facets"]["jobType"]["integration"]
    with pytest.raises(Exception, match="'integration' is a required property"):
        validate(events[1])

"""What a change means for each model, from SQL alone."""

from types import SimpleNamespace

import pytest

from ods_engine.features.drift.impact import BuiltModel, judge, stages
from ods_engine.features.drift.schema_diff import compare
from ods_engine.lineage.graph_builder import GraphBuilder
from ods_engine.models.table_schemas import TableSchema
from ods_engine.project.manifest import project_from_manifest
from ods_engine.sql.columns.analysis import analyse
from tests.support.planning_bench import manifest

BEFORE = {"id": "INTEGER", "n": "INTEGER", "address": "STRUCT(city VARCHAR, zip VARCHAR)"}
WITHOUT_N = {name: type_ for name, type_ in BEFORE.items() if name != "n"}
INCREMENTAL = {"materialized": "incremental"}
SOURCE = "source.demo.src"


def table(columns, **facts):
    return BuiltModel(dict.fromkeys(columns.split(), "INTEGER"), **facts)


def plan(after, is_built=False, tables=(), **models):
    """A model is (parents, SQL in which each parent is {name}, config)."""
    nodes = {"src": {"kind": "source"}}
    nodes |= {name: {"parents": spec[0].split(), **spec[2]} for name, spec in models.items()}
    document = manifest(nodes)
    document["metadata"]["adapter_type"] = "duckdb"
    for name, (_, _, config) in models.items():
        document["nodes"][f"model.demo.{name}"]["columns"] = config.get("declares", {})
    project = project_from_manifest(document)
    relations = {node.name: node.relation_name for node in project.nodes.values()}
    sql = {f"model.demo.{name}": spec[1].format(**relations) for name, spec in models.items()}
    source = BEFORE | (after or {})
    warehouse = SimpleNamespace(of=lambda key, _: source if key == "source.demo.src" else None)
    graph = GraphBuilder(project, "duckdb", sql, warehouse, [], analyse).build()
    shapes = [each and TableSchema(columns=tuple(each.items())) for each in (BEFORE, after)]
    built = {
        f"model.demo.{name}": BuiltModel(BEFORE)
        for name, spec in models.items()
        if "select *" in spec[1] and is_built
    }
    built |= {f"model.demo.{name}": each for name, each in dict(tables).items()}
    verdicts = judge(graph, {"source.demo.src": compare(*shapes)}, built)
    actions = {graph.datasets[key].name: verdict.action for key, verdict in verdicts.items()}
    runs = [
        (full, [graph.datasets[k].name for k in keys]) for full, keys in stages(graph, verdicts)
    ]
    return actions, runs


def test_a_new_type_refreshes_only_the_incrementals_that_it_can_reach():
    actions, runs = plan(
        BEFORE | {"n": "DOUBLE"},
        cast=("src", "select id, n::bigint as n from {src}", {}),
        fixed=("cast", "select * from {cast}", INCREMENTAL),
        filtered=("src", "select id from {src} where n > 0", INCREMENTAL),
        doubled=(
            "src filtered",
            "select n * 2 as m from {src} join {filtered} using (id)",
            INCREMENTAL,
        ),
        last=("doubled", "select m::int as m from {doubled}", INCREMENTAL),
        apart=("src", "select id from {src}", INCREMENTAL),
    )
    assert actions == dict.fromkeys(["cast", "fixed", "filtered", "last"], "rebuild") | {
        "doubled": "full_refresh"
    }
    assert runs == [(False, ["cast", "filtered", "fixed"]), (True, ["doubled"]), (False, ["last"])]


@pytest.mark.parametrize("is_built", [False, True])
def test_a_new_column_stops_at_a_protected_incremental_and_at_a_contract(is_built):
    contract = {"contract": {"enforced": True}, "declares": {name: {} for name in BEFORE}}
    protected = INCREMENTAL | {"full_refresh": False}
    actions, _ = plan(
        BEFORE | {"extra": "DATE"},
        is_built,
        frozen=("src", "select * from {src}", protected),
        behind=("frozen", "select * from {frozen}", INCREMENTAL),
        growing=(
            "src",
            "select * from {src}",
            protected | {"on_schema_change": "sync_all_columns"},
        ),
        fed=("growing", "select * from {growing}", INCREMENTAL),
        strict=("src", "select * from {src}", protected | {"on_schema_change": "fail"}),
        promised=("src", "select * from {src}", contract),
    )
    assert actions == {
        "frozen": "rebuild",
        "growing": "rebuild",
        "fed": "full_refresh",
        "strict": "refused",
        "promised": "refused",
    }


def test_a_dropped_field_refuses_only_what_names_it():
    actions, _ = plan(
        BEFORE | {"address": "STRUCT(city VARCHAR)"},
        passes=("src", "select id, address as home from {src}", {}),
        zips=("passes", "select home.zip from {passes}", {}),
        bracketed=("src", "select (s.address).zip as z from {src} as s", {}),
        cities=("passes", "select home.city from {passes}", INCREMENTAL),
    )
    assert actions == {
        "passes": "rebuild",
        "cities": "rebuild",
        "zips": "refused",
        "bracketed": "refused",
    }


def test_a_dropped_table_refuses_everything_below_it():
    actions, runs = plan(
        None,
        counted=("src", "select count(*) as n from {src}", {}),
        below=("counted", "select 1 as one from {counted}", {}),
    )
    assert (actions, runs) == ({"counted": "refused", "below": "refused"}, [])


@pytest.mark.parametrize(
    ("sql", "action"),
    [
        ("with s as (select id, n from {src}) select n::bigint as n from s", "rebuild"),
        ("with s as (select n::bigint as n from {src}) select n from s", "rebuild"),
        ("select n::bigint as m from {src} group by n order by n", "rebuild"),
        ("select count(n) as c, bool_or(n > 0) as b from {src}", "rebuild"),
        ("select sum(id) filter (where n > 0) as s from {src}", "rebuild"),
        ("select n::int as m, rank() over (partition by n order by n) as r from {src}", "rebuild"),
        ("with s as (select n as k from {src}) select k * 2 as m from s", "full_refresh"),
        ("select list(n order by id) as m, count(n) as c from {src}", "full_refresh"),
    ],
)
def test_a_new_type_costs_no_history_where_the_query_fixes_it(sql, action):
    assert plan(BEFORE | {"n": "DOUBLE"}, m=("src", sql, INCREMENTAL))[0] == {"m": action}


def test_a_drop_costs_no_history_to_a_table_that_it_leaves_as_it_is():
    actions, _ = plan(
        WITHOUT_N,
        is_built=True,
        tables={"behind": table("id"), "syncing": table("id old")},
        behind=("src", "select id, 1 as never_stored from {src}", INCREMENTAL),
        syncing=(
            "src",
            "select id from {src}",
            INCREMENTAL | {"on_schema_change": "sync_all_columns"},
        ),
        keeps=(
            "src",
            "select * from {src}",
            INCREMENTAL | {"on_schema_change": "append_new_columns"},
        ),
        fed=("keeps", "select * from {keeps}", INCREMENTAL),
        loses=("src", "select * from {src}", INCREMENTAL),
    )
    assert [name for name in actions if actions[name] == "full_refresh"] == ["loses"]
    assert (actions["keeps"], actions["fed"], "behind" in actions) == ("rebuild", "rebuild", False)


def test_an_incremental_that_would_lose_its_key_is_refused():
    keyed = ("src", "select * from {src}", INCREMENTAL | {"unique_key": ["id", "N"]})
    assert plan(WITHOUT_N, is_built=True, keyed=keyed) == ({"keyed": "refused"}, [])


@pytest.mark.parametrize("after", [WITHOUT_N, BEFORE | {"address": "STRUCT(city VARCHAR)"}])
@pytest.mark.parametrize(
    "evidence",
    [{"read": {SOURCE: ["id", "n", "address"]}}, {"unrecorded": [SOURCE], "is_edited": True}],
)
def test_a_repair_that_keeps_the_columns_rebuilds_all_that_was_refused(after, evidence):
    actions, _ = plan(
        after,
        tables={
            "mended": table("id n", **evidence),
            "child": table("n"),
            "log": table("n"),
            "apart": table("id", unrecorded=[SOURCE]),
        },
        mended=("src", "select id, 0 as n from {src}", {}),
        child=("mended", "select n from {mended}", {}),
        log=("child", "select n from {child}", INCREMENTAL),
        apart=("src", "select id from {src}", {}),
    )
    assert actions == dict.fromkeys(["mended", "child", "log"], "rebuild")

"""A node's basis lets ODS skip its compile, so it must move with all that the compile reads."""

import pytest

from ods_engine.planning.python_models import outside_dependency
from ods_engine.project.manifest import project_from_manifest
from ods_engine.utils.durations import parse_duration
from tests.support.planning_bench import Bench, fingerprinter, manifest

MACROS = {
    "dbt.is_incremental": "{{ adapter.get_relation(this) }}",
    "dbt.run_query": "{{ adapter.execute(sql) }}",
    "demo.outer": "{% if never %}{{ demo.inner() }}{% endif %}",
    "demo.inner": "{{ var('deep') }} {{ env_var('DEEP') }}",
    "demo.cents": "{{ adapter.dispatch('cents', 'demo')() }}",
    "demo.default__cents": "1",
    "demo.snowflake__cents": "{{ run_query('x') }}",
    "demo.unused": "1",
}


def compile_inputs_hash(sql, macros=None, **context):
    nodes = {"inlined": {"materialized": "ephemeral", "sql": context.pop("inlined", "select 1")}}
    nodes["a"] = {"sql": sql, "parents": ["inlined"]}
    document = manifest(nodes, MACROS | (macros or {}))
    document["nodes"]["model.demo.a"] |= context.pop("raw", {})
    document["metadata"]["dbt_version"] = context.pop("dbt_version", "1.11.0")
    project = project_from_manifest(document)
    return fingerprinter(project, **context).body_inputs_hash(project.nodes["model.demo.a"])


@pytest.mark.parametrize(
    ("sql", "change", "moves"),
    [
        ("{{ outer() }}", {"macros": {"demo.inner": "2"}}, True),
        ("{{ outer() }}", {"variables": {"deep": 1}}, True),
        ("{{ outer() }}", {"env": {"DEEP": "x"}}, True),
        ("{{ outer() }}", {"macros": {"other.outer": "a namesake"}}, True),
        ("{{ outer() }}", {"macros": {"demo.unused": "2"}}, False),
        ("{{ outer() }}", {"variables": {"other": 1}, "env": {"OTHER": "x"}}, False),
        ("{{ outer() }}", {"target": "prod", "which": "run"}, False),
        ("{{ cents() }}", {"macros": {"demo.duckdb__cents": "2"}}, True),
        ("{{ cents() }}", {"macros": {"demo.snowflake__cents": "2"}}, False),
        ("{{ var('a' ~ b) }}", {"variables": {"other": 1}}, True),
        ("{{ target.name }}", {"target": "prod"}, True),
        ("{{ flags.WHICH }}", {"which": "run"}, True),
        ("{{ flags.STORE_FAILURES }}", {"which": "run"}, False),
        ("{{ ref('x') }}", {"macros": {"demo.ref": "{{ builtins.ref(x) }}"}}, True),
        ("{{ config(run_query=1) }}", {"macros": {"dbt.run_query": "2"}}, False),
        ("{{ config(a=1) }} {{ f(b=outer) }}", {"macros": {"demo.inner": "2"}}, True),
        ("{{ model.original_file_path }}", {"raw": {"original_file_path": "more/a.sql"}}, True),
        ("{{ model.get('path') }}", {"raw": {"path": "deep/a.sql"}}, True),
        ("{{ model.name }}", {"raw": {"original_file_path": "more/a.sql"}}, False),
        ("{{ model.description }}", {"raw": {"description": "New"}}, True),
        ("{{ this }}", {"raw": {"schema": "other"}}, True),
        ("{{ config.get('a') }}", {"raw": {"config": {"materialized": "table", "a": 1}}}, True),
        ("{{ ref('inlined') }}", {"raw": {"depends_on": {"nodes": []}}}, True),
        ("{{ 1 }}", {"raw": {"test_metadata": {"kwargs": {"values": [1]}}}}, True),
        ("{{ 1 }}", {"dbt_version": "1.11.1"}, True),
        ("{{ 1 }}", {"behaviour": {"dispatch": [{"macro_namespace": "dbt"}]}}, True),
        ("{{ is_incremental() }}", {"inlined": "select 2"}, True),
        ("select outer, run_query {# {{ outer() }} #}", {"macros": {"demo.outer": "2"}}, False),
    ],
)
def test_the_basis_moves_with_what_the_compile_reads(sql, change, moves):
    before, after = compile_inputs_hash(sql), compile_inputs_hash(sql, **change)
    assert before and after and (before != after) == moves


@pytest.mark.parametrize(
    "sql",
    [
        "{{ run_query('select 1') }}",
        "{{ adapter.get_columns_in_relation(x) }}",
        "{% set a = adapter %}",
        "{{ run_started_at }}",
        "{{ invocation_id }}",
        "{{ modules.datetime.date.today() }}",
        "{{ graph.nodes }}",
        "{{ target.threads }}",
        "{{ [1, 2] | random }}",
        "{{ env_var(name) }}",
        "{{ adapter.dispatch(name)() }}",
        "{{ context[name]() }}",
        "{{ demo[name]() }}",
        "{{ render(text) }}",
        "{{ flags.INVOCATION_COMMAND }}",
        "{{ var('stamp') }}",
        "{{ 'unclosed }}",
    ],
)
def test_code_that_reads_run_time_values_has_no_basis(sql):
    assert compile_inputs_hash(sql, variables={"stamp": "{{ run_started_at }}"}) is None


@pytest.mark.parametrize(
    ("edit", "context", "standing"),
    [
        ({}, {}, {"query", "hooks"}),
        ({"sql": "select 2"}, {}, {"hooks"}),
        ({"post-hook": [{"sql": "select {{ 2 }}"}]}, {}, set()),
        ({"sql_header": "select 2"}, {}, set()),
        ({}, {"behaviour": {"quoting": {"identifier": False}}}, set()),
    ],
)
def test_a_recorded_analysis_serves_only_the_code_that_it_was_made_from(edit, context, standing):
    bench = Bench({"a": {"post-hook": [{"sql": "select {{ 1 }}"}]}})
    bench.run({})
    bench.apply({"edit": {"a": edit}})
    project = project_from_manifest(manifest(bench.nodes))
    node = project.nodes["model.demo.a"]
    code = fingerprinter(project, **context).describe(node, None, bench.records[node.key])
    assert {p for p in ("query", "hooks") if getattr(code.analysis, p) is not None} == standing


def test_the_order_of_a_vars_keys_counts():
    sql = "{% for name in var('tiers') %}{{ name }}{% endfor %}"
    first, second = ({"tiers": dict.fromkeys(keys, 1)} for keys in ("ab", "ba"))
    assert compile_inputs_hash(sql, variables=first) != compile_inputs_hash(sql, variables=second)


def test_line_endings_count_only_where_jinja_does_not_translate_them():
    assert compile_inputs_hash("{{ 1 }}\r\n'a'") == compile_inputs_hash("{{ 1 }}\n'a'")
    assert compile_inputs_hash("'a\r\nb'") != compile_inputs_hash("'a\nb'")


@pytest.mark.parametrize(
    ("body", "is_pure"),
    [
        ("import pandas as pd; return dbt.ref('a').df().groupby('x').sum()", True),
        ("'''Select the rows of today.'''; return dbt.ref('a').filter('x > 1')", True),
        ("return s.table('other')", False),
        ("import requests", False),
        ("import pandas as pd; return pd.read_csv('x')", False),
        ("from pandas import read_csv as r", False),
        ("from datetime import date; return date.today()", False),
        ("return dbt.ref('a').filter('x < now()')", False),
        ("return open('x')", False),
        ("return (", False),
    ],
)
def test_python_models(body, is_pure):
    assert (outside_dependency(f"def model(dbt, s):\n    {body}") is None) == is_pure


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("45m", 2700),
        ("1h 30m", 5400),
        ("7 Days", 604800),
        ({"count": 2, "period": "hour"}, 7200),
        (0, 0),
        (30, -1),
        ("-1h", -1),
        ("1 month", -1),
        ({"count": None, "period": "day"}, -1),
    ],
)
def test_durations(value, seconds):
    assert parse_duration(value) == seconds


@pytest.mark.parametrize(
    ("macro", "moved"),
    [
        ("create table {{ relation }} as {{ sql }}", set()),
        ("comment on table {{ relation }} is '{{ model.description }}'", {"description"}),
        ("{{ model.config.meta.owner }} {{ model.tags }}", {"meta", "tags"}),
        ("{{ model.name }} {{ model['alias'] }} {{ model.config.get('sort') }}", set()),
        ("{{ tojson(model) }}", {"description", "meta", "tags"}),
        ("{{ model[var('key')] }}", {"description", "meta", "tags"}),
        (
            "{{ model.columns }}",
            {"description", "meta", "tags"},
        ),
    ],
)
def test_what_describes_a_model_counts_only_if_a_macro_of_its_build_can_read_it(macro, moved):
    macros = {"dbt.materialization_table_default": "{{ create() }}", "demo.create": macro}

    def digests(**described):
        document = manifest({"a": {}}, macros)
        raw = document["nodes"]["model.demo.a"]
        raw |= described | {"columns": {"id": described}, "config": raw["config"] | described}
        project = project_from_manifest(document)
        node, made = project.nodes["model.demo.a"], fingerprinter(project)
        components = made.describe(node, None, None).fingerprint.components
        return components["macros"], made.materialization_digest(node)

    before = {"description": "", "meta": {}, "tags": []}
    edits = {"description": "New", "meta": {"owner": "me"}, "tags": ["daily"]}
    same = digests(**before)
    assert {key for key in edits if digests(**before | {key: edits[key]}) != same} == moved

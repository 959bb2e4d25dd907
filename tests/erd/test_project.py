"""One project, compiled by real dbt: sound, then with the advised tests, then with mistakes."""

import json

import pytest
import yaml

from ods_engine import Engine
from ods_engine.features.erd.keys import known_keys
from ods_engine.project.manifest import load_project
from ods_engine.utils.errors import ErrorCode, OdsError
from tests.erd.conftest import PROJECT
from tests.support.commands import run, run_dbt, run_ods
from tests.support.environment import ODS, dbt_of_version
from tests.support.projects import write_files


@pytest.fixture(scope="module")
def sound(new_project, quick_start):
    root = new_project()
    run_dbt("compile", cwd=root)
    return root


@pytest.fixture(scope="module")
def erd(sound):
    return Engine(sound).erd(infer=True)


def summary(diagram):
    names = {entity.id: entity.name for entity in diagram.entities}
    return {
        f"{names[r.source]}.{'+'.join(r.from_columns)} {names[r.to]}.{'+'.join(r.to_columns)}": (
            f"{r.basis} {r.from_end} {r.to_end}"
        )
        for r in diagram.relationships
    }


def pasted(into, addition):
    """Merges by name, as a person would."""
    if isinstance(into, dict):
        return into | {k: pasted(into[k], v) if k in into else v for k, v in addition.items()}
    if not isinstance(into, list):
        return addition

    def name(item):
        return item.get("name", item.get("v", str(item))) if isinstance(item, dict) else item

    return list(pasted(*({name(i): i for i in each} for each in (into, addition))).values())


def paste_advice(root, gaps):
    for gap in (gap for gap in gaps if gap.yaml):
        path = root / gap.file
        before = yaml.safe_load(path.read_text()) if path.exists() else {}
        advice = gap.yaml.replace("data_tests:  # or add to its `tests:` list", "tests:")
        write_files(root, {gap.file: pasted(before, yaml.safe_load(advice))})


def test_keys(sound):
    keys = known_keys(load_project(sound / "target" / "manifest.json"))
    assert {node: [(k.columns, k.basis) for k in found] for node, found in keys.items()} == {
        "model.demo.customers": [(["id"], "tested"), (["email"], "tested")],
        "model.demo.orders": [(["order_id"], "declared")],
        "model.demo.lines": [(["order_id", "line"], "declared")],
        "model.demo.products.v1": [(["sku", "maker"], "tested"), (["sku"], "tested")],
        "model.demo.products.v2": [(["sku", "maker"], "tested"), (["sku"], "tested")],
        "snapshot.demo.history": [(["id", "dbt_valid_from"], "declared")],
        "source.demo.raw.visits": [(["visit id"], "tested")],
    }


def test_relationships(erd):
    assert summary(erd.generate().erd) == {
        "customers.referrer customers.id": "tested many zero_or_one",
        "customers.region_id regions.id": "inferred unknown unknown",
        "lines.order_id orders.order_id": "declared many exactly_one",
        "lines.sku products.v2.sku": "tested many zero_or_one",
        "log.n orders.amount": "joined unknown unknown",
        "notes.customer_id customers.id": "inferred unknown unknown",
        "notes.line+order_id lines.line+order_id": "joined many zero_or_one",
        "notes.order_id orders.order_id": "inferred unknown unknown",
        "orders.customer_id customers.id": "tested many exactly_one",
        "orders.sku products.v1.sku": "joined many zero_or_one",
        "products.v1.maker customers.id": "joined many zero_or_one",
        "products.v2.region_id regions.id": "inferred unknown unknown",
        "raw.visits.customer_id customers.id": "tested many zero_or_one",
        "raw.visits.group customers.id": "joined many zero_or_one",
        "returns.item lines.line": "tested unknown unknown",
        "returns.note_code notes.code": "tested unknown unknown",
        "returns.note_line notes.line": "tested unknown unknown",
    }


def test_evidence_is_merged_and_tests_that_prove_nothing_are_named(erd):
    link = erd.inspect("orders").references[0]
    assert link.evidence[0] == "joined in model.demo.report"
    assert link.evidence[1].startswith("test.demo.relationships_orders_customer_id")
    reasons = sorted(line.split(": ")[1][:15] for line in erd.validate().diagnostics)
    assert reasons == ["duplicates don'", "it checks only ", "it checks only ", "it tests an exp"]


def test_no_part_of_a_composite_key_is_told_to_be_unique(erd):
    def advice(name):
        return [(g.columns, g.yaml) for g in erd.inspect(name).gaps if g.kind == "untested_key"]

    assert advice("lines") == []
    assert advice("notes") == [(["code", "line"], None)]


def test_scope(erd, sound):
    def names(project=erd, **scope):
        return {entity.name for entity in project.generate(**scope).erd.entities}

    assert names(select=["regions"], depth=0) == {"regions"}
    assert names(select=["regions"]) == {"regions", "customers", "products.v2"}
    assert names(select=["regions"], depth=10**9) == names()
    assert names(all=True) - names() == {"history", "noted", "report"}
    assert "regions" not in names(Engine(sound).erd())


@pytest.mark.parametrize("name", ["order", "buyers", "products"])
def test_a_name_that_is_no_single_entity_is_refused(erd, name):
    with pytest.raises(OdsError) as caught:
        erd.inspect(name)
    assert caught.value.code is ErrorCode.UNKNOWN_NAME


def test_commands(sound, tmp_path):
    file = tmp_path / "erd.json"
    answer = run_ods("erd", "generate", "--format", "json", "--output-file", file, cwd=sound)
    assert json.loads(file.read_text()) == answer.result["erd"]
    assert answer.result["erd"]["relationships"][0]["from"] == "model.demo.customers"
    shown = run(ODS, "erd", "inspect", "orders", cwd=sound).stdout
    assert "primary key: order_id (declared)" in shown
    assert "to: ref('products', v=1)" in shown


def test_the_manifest_is_never_overwritten(erd, sound):
    with pytest.raises(OdsError, match="one of the inputs"):
        erd.generate(output_file=sound / "target" / "manifest.json")


def test_dbt_runs_the_advised_tests(erd, new_project):
    report, root = erd.validate(), new_project()
    assert report.error is None
    paste_advice(root, report.gaps)
    run_dbt("build", cwd=root)
    left = Engine(root).erd(infer=True).validate().gaps
    assert sum(bool(gap.yaml) for gap in report.gaps) == 7
    assert [gap for gap in left if gap.yaml] == []
    assert {(g.kind, *g.columns) for g in left if g.relationship} == {
        ("unknown_direction", "n"),
        ("untested_relationship", "customer_id"),
        ("untested_relationship", "line", "order_id"),
    }


def test_advice_follows_the_version_of_dbt(new_project):
    root, old_dbt = new_project(), dbt_of_version("1.7")
    run_dbt("compile", cwd=root, program=old_dbt)
    gaps = Engine(root).erd(infer=True).validate().gaps
    assert not any("data_tests" in g.yaml or "arguments" in g.yaml for g in gaps if g.yaml)
    paste_advice(root, gaps)
    run_dbt("parse", cwd=root, program=old_dbt)
    assert Engine(root).erd().generate().tested == 14


def test_contradictions(new_project, quick_start):
    root = new_project()
    write_files(root, PROJECT["mistakes"])
    run_dbt("run", "--select", "orders", cwd=root)
    run_dbt("docs", "generate", cwd=root)
    answer = run_ods("erd", "validate", cwd=root, expect=5)
    assert answer.codes == ["ODS-E0821"]
    assert [(each["kind"], *each["columns"]) for each in answer.result["contradictions"]] == [
        ("missing_column", "skew"),
        ("rival_primary_keys", "a"),
        ("unequal_sides", "a", "b"),
        ("rival_targets", "c"),
        ("missing_column", "customer"),
        ("incompatible_types", "d"),
    ]

"""`ods state export`, and a plain dbt run that defers to what it wrote."""

import fcntl
import hashlib
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ods_cli.state.views.export import export_view
from ods_engine import Engine, ExportReport, OdsError, RunOptions
from ods_engine.features.state.export.folder import LOCK, write_folder
from ods_engine.features.state.export.pointers import FoundRelation, TargetBuilds, verified
from ods_engine.features.state.export.upstream import load_upstream
from ods_engine.models.records import BuildLocation, Component, Fingerprint, NodeRecord
from ods_engine.project.manifest import load_project
from tests.support.commands import run_dbt, run_ods
from tests.support.projects import write_files, write_project
from tests.support.warehouses import DuckDB

pytestmark = pytest.mark.usefixtures("quick_start")

FILES = {
    "seeds/rates.csv": "rate\n1\n",
    "models/parent.sql": "{{ config(materialized='table') }} select '{{ target.name }}' as made_in",
    "models/growing.sql": "{{ config(materialized='incremental') }} select 1 as n",
    "models/child.sql": """{{ config(materialized='table') }}
select p.made_in, u.made_in as other from {{ ref('parent') }} p, {{ ref('unbuilt') }} u""",
    "models/unbuilt.sql": "select '{{ target.name }}' as made_in",
    "models/edited.sql": "select 1 as n",
    "models/dropped.sql": "select 1 as n",
    "models/moved.sql": "select 1 as n",
    "models/deleted.sql": "select 1 as n",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select 1 as n",
    "tests/positive.sql": "select * from {{ ref('edited') }} where n < 0",
}
EDITS = {
    "models/edited.sql": "select 2 as n",
    "models/moved.sql": "{{ config(alias='elsewhere') }} select 1 as n",
    "models/deleted.sql": None,
}
ARTIFACTS = ("target/manifest.json", "target/run_results.json", "prod/manifest.json")
DEFER = ("--defer", "--favor-state", "--state", "prod", "--defer-state", "out")


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    warehouse = DuckDB(root / "demo.duckdb")
    outputs = {name: warehouse.dbt_output() | {"schema": name} for name in ("dev", "prod")}
    profiles = {"profiles.yml": {"demo": {"target": "dev", "outputs": outputs}}}
    write_project(root, warehouse, FILES | profiles)
    run_dbt("run", "-s", "parent", "unbuilt", "-t", "prod", "--target-path", "prod", cwd=root)
    # `child` fails, as `unbuilt` isn't there.
    Engine(root).run("build", RunOptions(exclude=["unbuilt"], defer=False)).result()
    warehouse.execute("drop view dev.dropped")
    write_files(root, EDITS | {"out/notes.txt": "mine"})
    run_dbt("parse", cwd=root)
    before = [(root / name).read_bytes() for name in ARTIFACTS]
    answer = run_ods("state", "export", "--dbt-state", "out", "--upstream", "prod", cwd=root)
    after = [(root / name).read_bytes() for name in ARTIFACTS]
    run_dbt("run", "-s", "child", *DEFER, cwd=root)
    return SimpleNamespace(
        root=root, warehouse=warehouse, answer=answer, result=answer.result, kept=before == after
    )


def test_a_deferred_run_reads_what_was_built_here_and_the_rest_upstream(story):
    assert story.warehouse.query("select * from dev.child") == [("dev", "prod")]


def test_no_artifact_is_touched(story):
    assert story.kept


def test_each_node_has_its_reason(story):
    nodes = [node for node in story.result["nodes"] if not node["node"].startswith("check-")]
    assert {node["node"].split(".")[-1]: (node["reason"], node["pointer"]) for node in nodes} == {
        "parent": ("built_here", "this_target"),
        "growing": ("built_here", "this_target"),
        "rates": ("built_here", "this_target"),
        "child": ("not_built_here", "upstream"),
        "unbuilt": ("not_built_here", "upstream"),
        "edited": ("code_changed_since_build", "upstream"),
        "dropped": ("relation_missing", "upstream"),
        "moved": ("relation_changed", "upstream"),
        "deleted": ("not_in_project", "upstream"),
        "inlined": ("not_deferrable", "unchanged"),
    }
    assert story.answer.envelope["command"] == "state.export"
    assert story.result["counts"][0] == {
        "reason": "not_deferrable",
        "pointer": "unchanged",
        "nodes": 2,
    }


def test_only_the_pointers_differ_from_the_upstream(story):
    expected = json.loads((story.root / "prod/manifest.json").read_bytes())
    for node_id in ("model.demo.parent", "model.demo.growing", "seed.demo.rates"):
        node = expected["nodes"][node_id]
        node |= {"schema": "dev", "relation_name": f'"demo"."dev"."{node["name"]}"'}
    assert (story.root / "out/manifest.json").read_text() == json.dumps(expected)


def test_the_record_describes_the_manifest_and_other_files_stay(story):
    out = story.root / "out"
    record = json.loads((out / "ods-export.json").read_bytes())
    assert (
        record["manifest_sha256"]
        == hashlib.sha256((out / "manifest.json").read_bytes()).hexdigest()
    )
    assert (record["nodes"], record["snapshot"]) == (story.result["nodes"], 1)
    assert {path.name for path in out.iterdir()} == {LOCK, "notes.txt", *story.result["written"]}


def test_the_view_lists_what_points_here(story):
    *_, table, _ = export_view(ExportReport.model_validate(story.result))
    assert [row[0].split(".")[-1] for row in table.rows] == ["growing", "parent", "rates"]


def test_without_the_check_everything_points_upstream(story):
    report = Engine(story.root).export("unchecked", "prod", check_relations=False)
    reasons = {node.node: node.reason for node in report.nodes}
    assert reasons["model.demo.parent"] == "relation_unverified"
    assert "this_target" not in {node.pointer for node in report.nodes}


def test_a_build_of_another_or_an_unknown_target_is_not_vouched_for(story):
    project = load_project(story.root / "target/manifest.json")
    node = project.nodes["model.demo.parent"]
    code = Fingerprint(algorithm=1, components={"sql": Component(rendered="a")})
    place = dict.fromkeys(BuildLocation.__slots__, "dev")
    facts = {"node": node.id, "kind": "model", "status": "built", "run_id": "1", "at": 0}
    record = NodeRecord(**facts, fingerprint=code, place=place)
    builds = TargetBuilds(project, {node.key: record}, None, lambda *_: code)
    unknown = Fingerprint(algorithm=1, components={"sql": Component()})

    def reason(**changes):
        return replace(builds, **changes).choice(node).reason

    assert reason(environment="ci") == reason(records={}, elsewhere=[node.id]) == "target_changed"
    assert reason(records={node.key: NodeRecord(**facts, fingerprint=code)}) == "target_unknown"
    assert reason(records={}, elsewhere=[node.id], unplaced=[node.id]) == "target_unknown"
    assert reason(fingerprint=lambda *_: unknown) == "code_changed_since_build"
    for found in (None, FoundRelation('"demo"."prod"."parent"', exists=True)):
        assert verified(builds.choice(node), node, found).reason == "relation_unverified"


@pytest.mark.parametrize(
    ("metadata", "complaint"),
    [
        ({"project_name": "other"}, "another project: `other`, not `demo`"),
        ({"project_id": "other"}, "another project: its id differs"),
        ({"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v11.json"}, "v11"),
        ({"dbt_schema_version": None}, "not shaped as dbt writes it"),
    ],
)
def test_a_wrong_upstream_is_refused(story, tmp_path, metadata, complaint):
    manifest = json.loads((story.root / "prod/manifest.json").read_bytes())
    manifest["metadata"] |= metadata
    write_files(tmp_path, {"manifest.json": json.dumps(manifest)})
    with pytest.raises(OdsError, match=f"ODS-E0403.*{complaint}") as raised:
        Engine(story.root).export(tmp_path / "out", tmp_path)
    assert raised.value.exit_status == 2
    assert not (tmp_path / "out").exists()


def test_a_missing_project_id_only_warns(story):
    warnings = []
    load_upstream(story.root / "prod").check_project({"project_name": "demo"}, warnings.append)
    assert len(warnings) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_upstream_saved_by_another_tool_reads_the_same(story, tmp_path, encoding):
    clean = load_upstream(story.root / "prod")
    text = json.dumps(clean.document, indent=1).replace("\n", "\r\n")
    write_files(tmp_path, {"manifest.json": text.encode(encoding)})
    assert load_upstream(tmp_path).pointing_at([]) == clean.pointing_at([])


@pytest.mark.parametrize("folder", ["prod", "models/../prod/", "target"])
def test_a_folder_of_dbts_is_refused(story, folder):
    with pytest.raises(OdsError, match=r"ODS-E0403.*--dbt-state names"):
        Engine(story.root).export(folder, "prod")


def test_an_upstream_that_links_into_the_folder_is_refused(story, tmp_path):
    (tmp_path / "manifest.json").symlink_to(story.root / "out/manifest.json")
    with pytest.raises(OdsError, match="names the upstream"):
        Engine(story.root).export("out", tmp_path)


def test_nothing_is_written_when_dbt_cannot_name_the_target(story):
    with pytest.raises(OdsError, match="ODS-E0404"):
        Engine(story.root, target="nowhere").export("never", "prod")
    assert not (story.root / "never").exists()


def test_a_second_export_gives_up_on_the_lock(tmp_path):
    with (tmp_path / LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(OdsError, match=r"ODS-E0406.*another export"):
            write_folder(tmp_path, {"manifest.json": b"{}"}, wait_secs=0)
    assert not (tmp_path / "manifest.json").exists()


def test_a_failed_write_names_what_was_replaced_and_leaves_no_draft(tmp_path):
    (tmp_path / "manifest.json").mkdir()
    with pytest.raises(OdsError, match=r"ODS-E0406.*ods-export\.json was already replaced"):
        write_folder(tmp_path, {"ods-export.json": b"{}", "manifest.json": b"{}"})
    assert {path.name for path in tmp_path.iterdir()} == {LOCK, "ods-export.json", "manifest.json"}

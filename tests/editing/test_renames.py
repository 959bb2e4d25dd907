"""The cases of renames.yml, on real dbt."""

import json
import re
from pathlib import Path

import pytest
import yaml

from ods_engine import Engine, OdsError
from ods_engine.features.editing.column_rename import rename_column
from ods_engine.features.editing.model_rename import rename_model
from tests.editing.projects import open_workspace
from tests.support.commands import run_dbt
from tests.support.contents import contents, differing
from tests.support.projects import write_files, write_project
from tests.support.warehouses import DuckDB

pytestmark = pytest.mark.usefixtures("quick_start")

FIRST = "select 1 as id, 'x' as kind, 10 as amount union all select 2, 'y', 20"
TEXT = Path(__file__).with_name("renames.yml").read_text().replace("@", "_CASE_")
CASES = {
    name: json.loads(json.dumps(case).replace("_CASE_", name))
    for name, case in yaml.safe_load(TEXT).items()
}


def path_of(case, file):
    return file if "." in file else f"models/{case}_{file}.sql"


@pytest.fixture(scope="module")
def project(tmp_path_factory, quick_start):
    root = tmp_path_factory.mktemp("renames").resolve()
    files = {
        path_of(name, file): text
        for name, case in CASES.items()
        for file, text in ({"a": FIRST} | case["files"]).items()
    }
    settings = {
        "models": {
            "demo": {
                "model_a": {"+materialized": "table"},
                "other_config_a": {"+zorder": ["kind"]},
                "finance": {"+materialized": "table"},
            }
        },
        "vars": {"chosen_column": "kind"},
    }
    write_project(root, DuckDB(root / "demo.duckdb"), files, settings=settings)
    DuckDB(root / "demo.duckdb").execute("create table loaded as select 1 as id")
    run_dbt("build", cwd=root)
    return root


@pytest.fixture(scope="module")
def workspace(project):
    with open_workspace(Engine(project)) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def changes(workspace):
    def plan(name, new):
        dataset, column = workspace.graph.find_column(name, optional=True)
        if column is None:
            return rename_model(workspace, dataset.node, new)
        return rename_column(workspace, dataset, column, new)

    return {name: plan(*case["rename"]) for name, case in CASES.items()}


def written(change):
    return {change.show(change.moves.get(p, p)): change.content(p) for p in change.paths}


@pytest.mark.parametrize("name", CASES)
def test_case(changes, name):
    case, change = CASES[name], changes[name]
    left = [(change.show(path), line, why) for path, line, why in change.leftovers]
    wanted = case.get("left", [])
    assert [each[:2] for each in left] == [(path_of(name, f), line) for f, line, _ in wanted], left
    for (_, _, why), (_, _, words) in zip(left, wanted, strict=True):
        assert re.search(words, why)
    files = {file: content.decode() for file, content in written(change).items()}
    expected = {path_of(name, file): text for file, text in case.get("after", {}).items()}
    assert files.keys() == expected.keys(), files
    for file, text in expected.items():
        assert text in files[file]


@pytest.mark.parametrize(
    ("column", "new", "code"),
    [
        ("kind", "amount", "ODS-E1001"),
        ("kind", "AMOUNT", "ODS-E1001"),
        ("kind", "select", "ODS-E1001"),
        ("kind", "a b", "ODS-E1001"),
        ("kind", "{{ x }}", "ODS-E1001"),
        ("kind", "", "ODS-E1001"),
        ("kind", "x" * 64, "ODS-E1001"),
        ("nothing", "fine", "ODS-E0203"),
    ],
)
def test_a_name_that_cant_be_used_is_refused(workspace, column, new, code):
    with pytest.raises(OdsError) as raised:
        rename_column(workspace, workspace.graph.find("flows_a"), column, new)
    assert raised.value.code == code


def test_a_model_cant_take_the_name_of_a_sources_table(workspace):
    with pytest.raises(OdsError, match="would replace the table of"):
        rename_model(workspace, workspace.graph.find("flows_a").node, "loaded")


def test_the_complete_renames_build_to_the_same_values(project, changes):
    before = contents(project / "demo.duckdb")
    for change in (each for each in changes.values() if not each.leftovers):
        write_files(project, written(change) | {change.show(p): None for p in change.moves})
    run_dbt("build", cwd=project)
    after = contents(project / "demo.duckdb")
    assert differing(before, after) == []
    assert after["model_new"] == before["model_a"]
    assert after["flows_c"][0] == ["id", "sort"]
    for kept in ("public", "contracted", "shown", "below", "log", "history"):
        assert after[f"kept_{kept}"][0] == before[f"kept_{kept}"][0]

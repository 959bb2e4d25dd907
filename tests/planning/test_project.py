import json

import pytest

from ods_engine import OdsError
from ods_engine.project.manifest import load_project, project_from_manifest
from ods_engine.project.node import Node
from ods_engine.project.project_files import load_settings, seed_digest
from ods_engine.project.selection import likely_typos, select_offline
from tests.support.planning_bench import manifest
from tests.support.projects import write_files

CHAIN = manifest(
    {
        "a": {"tags": ["daily"], "folders": ["staging"]},
        "b": {"parents": ["a"], "tags": ["daily"]},
        "c": {"parents": ["b"]},
    }
)
TEXT = json.dumps(CHAIN, indent=1)


@pytest.mark.parametrize(
    "content",
    [TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "\r\n").encode()],
    ids=["bom", "utf-16", "crlf"],
)
def test_a_manifest_reads_the_same_however_it_was_saved(content, tmp_path):
    write_files(tmp_path, {"manifest.json": content})
    assert load_project(tmp_path / "manifest.json") == project_from_manifest(CHAIN)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (None, "ODS-E0201", "can't read"),
        (TEXT[:200], "ODS-E0201", "not valid JSON"),
        ("[" * 100_000, "ODS-E0201", "not valid JSON"),
        ("[]", "ODS-E0201", "not shaped"),
        (json.dumps(CHAIN | {"nodes": {"x": 1}}), "ODS-E0201", "not shaped"),
        (TEXT.replace("manifest/v12", "run-results/v6"), "ODS-E0201", "not shaped"),
        (TEXT.replace("v12", "v9"), "ODS-E0201", "v9"),
        (TEXT.replace("v12", "v99"), "ODS-E0201", "v99"),
        (
            json.dumps(manifest({"a": {"parents": ["b"]}, "b": {"parents": ["a"]}})),
            "ODS-E0202",
            "cycle",
        ),
    ],
    ids=["absent", "cut", "deep", "list", "node", "other", "old", "new", "cycle"],
)
def test_a_bad_manifest_gets_a_coded_error(text, code, words, tmp_path):
    write_files(tmp_path, {"manifest.json": text} if text else {})
    with pytest.raises(OdsError, match=words) as raised:
        load_project(tmp_path / "manifest.json")
    assert raised.value.code == code and raised.value.hint


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("b", "b"),
        ("+b", "ab"),
        ("a+", "abc"),
        ("a+1", "ab"),
        ("1+c", "bc"),
        ("a c", "ac"),
        ("tag:daily,b+", "b"),
        ("path:models/c.sql", "c"),
        ("fqn:demo.staging", "a"),
        ("staging.*", "a"),
    ],
)
def test_offline_selectors(selector, names):
    selected = select_offline(project_from_manifest(CHAIN), [selector])
    assert selected == {f"model.demo.{name}" for name in names}


@pytest.mark.parametrize("selector", ["nope", "tag:nope", "state:modified", "@a"])
def test_a_selector_that_finds_nothing_or_needs_dbt_is_refused(selector):
    with pytest.raises(OdsError, match="ODS-E0203"):
        select_offline(project_from_manifest(CHAIN), [selector])


def test_only_a_plain_name_that_is_nearly_a_nodes_is_taken_for_a_typo():
    project = project_from_manifest(manifest({"orders": {"folders": ["order"]}}))
    assert not list(likely_typos(project, ["+orders order", "demo,tag:ordrs", "ordr*", "zzz"]))
    assert list(likely_typos(project, ["orders 2+ordrs+"])) == [
        "`ordrs` names no enabled node; did you mean orders?"
    ]


def test_a_seed_hashes_as_dbt_reads_it(tmp_path):
    def hashed(content):
        write_files(tmp_path, {"s.csv": content})
        raw = {"root_path": tmp_path, "original_file_path": "s.csv"}
        return seed_digest(Node("seed.demo.s", "seed", "s", None, (), raw), None)

    rows = b"a,b\n" * 600_000
    assert hashed(rows) == hashed(b"\xef\xbb\xbf" + rows.replace(b"\n", b"\r\n"))
    assert hashed(rows) != hashed(rows[:-2] + b"c\n")


def test_vars_come_from_every_scope_and_an_alias_bomb_is_not_read(tmp_path):
    files = {
        "dbt_project.yml": {"name": "demo", "vars": {"x": 1, "pkg": {"x": 2}}},
        "dbt_packages/p/dbt_project.yml": {"name": "pkg", "vars": {"x": 3}},
    }
    write_files(tmp_path, files)
    assert [value for _, value in load_settings(tmp_path, {"x": 4}).variables["x"]] == [3, 1, 2, 4]
    bomb = "".join(f"v{n + 1}: &v{n + 1} [{f'*v{n}, ' * 9}]\n" for n in range(12))
    write_files(tmp_path, {"dbt_project.yml": f"v0: &v0 [1]\n{bomb}"})
    assert load_settings(tmp_path, {}) is None

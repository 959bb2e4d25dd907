"""Edits to declarations, byte for byte."""

from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from ods_engine import OdsError
from ods_engine.features.drift.source_history import KnownSource
from ods_engine.features.drift.source_yaml import SourceYaml, wanted_edit
from ods_engine.features.drift.yaml_editing import ColumnsEdit, edited
from ods_engine.models.table_schemas import SchemaVersionRecord, TableSchema, TrackedSource

CASES = yaml.safe_load(Path(__file__).with_name("yaml_edits.yml").read_text(encoding="utf-8"))
SAVED = {
    "plainly": lambda text: text,
    "on windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "on an old mac": lambda text: text.replace("\n", "\r"),
    "by two editors": lambda text: text.replace("\n", "\r\n", 1) if text.count("\n") > 1 else text,
    "with no last line end": lambda text: text.removesuffix("\n"),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_an_edit_touches_nothing_else(case, way):
    text, refused = edited(SAVED[way](case["before"]), {("raw", "t"): ColumnsEdit(**case["edit"])})
    assert text == SAVED[way](case.get("after", case["before"]))
    assert bool(refused) == ("after" not in case)


@pytest.mark.parametrize("text", ["", "- sources", "sources: ["])
def test_a_file_that_is_no_declaration_is_refused(text):
    with pytest.raises(ValueError, match=r"not (a mapping|valid YAML)"):
        edited(text, {("raw", "t"): ColumnsEdit(remove=["a"])})


def test_a_shared_list_is_edited_when_every_table_has_the_change():
    [before] = (case["before"] for case in CASES if "shares" in case["name"])
    edits = {("raw", name): ColumnsEdit(add=[{"name": "b"}]) for name in "tu"}
    assert edited(before, edits) == (before.replace("{name: a}", "{name: a}, {name: b}"), {})


def test_an_edit_follows_the_lists_own_spelling_and_leaves_other_columns_out():
    now = datetime.now(UTC)
    shapes = [
        {"ID": "NUMBER(9,0)", "SECRET": "TEXT"},
        {"ID": "NUMBER(9,0)", "SECRET": "TEXT", "BRIEF": "TEXT"},
        {"ID": "NUMBER(38,0)", "SECRET": "TEXT", "NEW": "DATE", "Mixed": "DATE"},
    ]
    versions = [
        SchemaVersionRecord(
            number=n, detected_at=now, shape=TableSchema(columns=tuple(columns.items()))
        )
        for n, columns in enumerate(shapes, start=1)
    ]
    names = dict.fromkeys(("id", "connection", "table", "relation"), "t")
    source = TrackedSource(
        **names, seen_at=now, base=versions[0], begun=versions[1:2], latest=versions[2]
    )
    declared = {"id": {"data_type": "number(9,0)"}, "brief": {}, "metadata$row": {}}
    assert wanted_edit(KnownSource(None, source), declared, "snowflake") == ColumnsEdit(
        add=[
            {"name": "new", "data_type": "date"},
            {"name": "Mixed", "data_type": "date", "quote": True},
        ],
        remove=["brief"],
        retype={"id": "number(38,0)"},
    )


def test_a_file_that_was_edited_after_the_plan_is_left_alone(tmp_path):
    path = tmp_path / "sources.yml"
    path.write_text("newer")
    with pytest.raises(OdsError, match="edited after the plan"):
        SourceYaml(files={path: (b"older", b"planned")}).write(SimpleNamespace(show=str))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["newer"]

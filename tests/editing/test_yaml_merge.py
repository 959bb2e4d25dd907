"""Additions to YAML as people write it."""

import pytest
import yaml

from ods_engine.features.editing.yaml_merge import merge_splices
from ods_engine.utils.splices import spliced

COLUMN = {"name": "id", "description": "It: is # so", "data_tests": ["unique"]}
ADDITION = {"models": [{"name": "a", "columns": [COLUMN]}]}
FILES = {
    "empty": "",
    "only a comment": "# nothing yet",
    "no models": "version: 2\nseeds:\n  - name: a\n",
    "models is null": "models:\nversion: 2\n",
    "another model": "models:\n- name: b  # b\n  columns:\n  - name: id\n",
    "no columns": "models:\n  -  name: a\n     description: |\n       text\n\n  -  name: b",
    "columns is empty": "models:\r\n  - name: a\r\n    columns: []\r\n",
    "columns is null": "models:\n  - name: a\n    columns:\n  - name: b\n",
    "blank description": "models:\n- name: a\n  columns:\n  - name: id\n    description: ''\n",
    "flow": "{models: [{name: a, columns: [{name: id, tests: [not_null,],},]}]}",
    "old spelling": "models:\n- name: a\n  columns:\n  - tests:\n    - not_null # x\n    name: id",
    "anchor elsewhere": "x: &x {k: 1}\nmodels:\n  - name: a\n    meta: *x\n",
}


@pytest.mark.parametrize("name", FILES)
def test_it_adds_and_keeps_the_rest(name):
    before = FILES[name]
    after = spliced(before, merge_splices(before, ADDITION))
    (model,) = (each for each in yaml.safe_load(after)["models"] if each["name"] == "a")
    (column,) = model["columns"]
    assert column["description"] == COLUMN["description"]
    assert column.get("data_tests", column.get("tests"))[-1] == "unique"
    assert not {"tests", "data_tests"} <= column.keys()
    remaining = iter(after)
    assert all(each in remaining for each in before.replace("''", ""))
    assert after.count("\r") in (0, after.count("\n"))
    assert merge_splices(after, ADDITION) == []


@pytest.mark.parametrize(
    "text",
    [
        "models:\n  - name: a\n    columns: &c\n      - name: x\n  - name: b\n    columns: *c\n",
        "models: [",
        "models:\n  - name: a\n---\nmodels: []\n",
    ],
)
def test_what_it_cant_edit_safely_is_refused(text):
    with pytest.raises(ValueError, match="YAML"):
        merge_splices(text, ADDITION)

"""What `fix` takes for a rename, and what it lets a language model change."""

import pytest

from ods_engine.features.editing.proposal_limits import sql_objection, yaml_objection
from ods_engine.features.editing.rename_evidence import source_renamed

SQL = """{{ config(materialized='incremental') }}
select {{ typo('a') }} from {{ ref('b') }} {% if is_incremental() %} where a > 0 {% endif %}"""
YAML = """models:
  - name: m
    config: {alias: one}
    columns:
      - name: a
        data_tests: [unique, {relationships: {to: "ref('b')", field: c}}]
"""


@pytest.mark.parametrize(
    ("after", "old", "new", "is_rename"),
    [
        ("key created_at email", "id", "key", True),
        ("id created_at email_address", "email", "email_address", True),
        ("id email CreatedAt", "created_at", "CreatedAt", True),
        ("id created_at phone", "email", "phone", False),
        ("id email deleted_at", "created_at", "deleted_at", False),
    ],
)
def test_a_dropped_and_an_added_column_are_no_rename(after, old, new, is_rename):
    assert source_renamed(["id", "created_at", "email"], after.split(), old, new) == is_rename


@pytest.mark.parametrize(
    ("old", "new", "is_allowed"),
    [
        ("{{ typo('a') }}", "a", True),
        ("ref('b')", "source('s', 't')", True),
        ("typo", "run_query", False),
        ("{{ config(materialized='incremental') }}", "", False),
        ("{% if is_incremental() %} where a > 0 {% endif %}", "", False),
    ],
)
def test_limits_in_sql(old, new, is_allowed):
    assert (sql_objection(SQL, SQL.replace(old, new)) is None) == is_allowed


@pytest.mark.parametrize(
    ("old", "new", "is_allowed"),
    [
        ("name: a", "name: is_enabled", True),
        ("ref('b')", "ref('d')", True),
        ("[unique,", "[unique, not_null,", True),
        ("unique", "not_null", False),
        ("alias: one", "alias: other", False),
        ("alias: one", r'alias: one, "post_\x68ook": drop table t', False),
        ("field: c", "field: c, 'where': 'false'", False),
        ("field: c", "field: c, limit: 0", False),
        ("field: c", r'field: "\x7b\x7b run_query(1) }}"', False),
        ("ref('b')", "env_var('B')", False),
        ("[unique,", "[[unique,", False),
    ],
)
def test_limits_in_yaml(old, new, is_allowed):
    assert (yaml_objection(YAML, YAML.replace(old, new)) is None) == is_allowed


def test_broken_yaml_may_only_be_laid_out_anew():
    broken = YAML.replace("    columns", "   columns")
    assert yaml_objection(broken, YAML) is None
    assert yaml_objection(broken, YAML.replace("one", "other"))

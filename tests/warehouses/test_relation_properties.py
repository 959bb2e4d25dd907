"""Grants, indexes and the like count wherever a build would set them or drop them."""

import duckdb
import pytest

from ods_engine.planning.relation_properties import changed_kinds
from ods_engine.project.manifest import project_from_manifest
from tests.support.observers import Watch
from tests.support.planning_bench import manifest

GRANTS = {"grants": {"select": ["analyst"]}}
KEPT = {"materialized": "incremental"}
MORE = ["grant:1", "grant:2", "index:1", "index:2"]


@pytest.mark.parametrize(
    ("config", "now", "changed"),
    [
        (KEPT, ["index:1"], ["grant"]),
        (KEPT, MORE, []),
        (KEPT | GRANTS, MORE, ["grant"]),
        ({}, MORE, ["grant", "index"]),
    ],
)
def test_what_counts_as_a_change(config, now, changed):
    node = project_from_manifest(manifest({"a": config})).nodes["model.demo.a"]
    assert changed_kinds(node, ["grant:1", "index:1"], now) == changed


@pytest.mark.parametrize(
    ("config", "kinds"),
    [
        (KEPT, []),
        (KEPT | {"indexes": [{"columns": ["id"]}]}, ["index"]),
        ({}, ["comment", "constraint", "index"]),
    ],
)
def test_a_table_that_dbt_keeps_has_only_its_declared_kinds_followed(config, kinds):
    with duckdb.connect() as connection:
        connection.execute("create table t (id int); create index i on t (id)")
        connection.execute("comment on table t is 'By hand'")
        watch = Watch("duckdb", lambda sql: connection.execute(sql).fetchall(), ["memory.main.t"])
        watch.models[0].manifest_entry["config"].update(config)
        vars(watch.models[0]).pop("materialized", None)
        [seen] = watch.built()
    assert [each.partition(":")[0] for each in seen.relation_properties] == kinds

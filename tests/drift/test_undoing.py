"""A change is undone upstream after a propagation has done part of its work."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from ods_engine.config.store_address import Address
from ods_engine.features.drift import versions
from ods_engine.models.table_schemas import SourceGroup, TableSchema, TrackedSource
from ods_engine.store.database import Database
from tests.drift.using import names
from tests.support.projects import write_project
from tests.support.warehouses import DuckDB

SOURCES = """\
sources:
  - name: ext
    meta: {external_location: "files/{name}.csv"}
    tables:
      - name: read
        columns:
          - name: id
      - name: unread
        columns:
          - name: id
"""
FILES = {
    "models/ext.yml": SOURCES,
    "models/log.sql": "{{ config(materialized='incremental') }} from {{ source('ext', 'read') }}",
    "models/last.sql": "from {{ ref('log') }} where {{ env_var('FILTER', 'true') }}",
}


def deliver(lake, content):
    lake.write({"files/read.csv": content, "files/unread.csv": content})
    lake.metadata("refresh", "lake")


def test_the_next_propagation_takes_back_the_edits_and_the_columns(lake, quick_start, monkeypatch):
    warehouse = DuckDB(lake.root / "demo.duckdb")
    write_project(lake.root, warehouse, FILES, threads=1)
    deliver(lake, "id\n1\n")
    deliver(lake, "id,extra\n1,2\n")
    monkeypatch.setenv("FILTER", "no_such_column")
    assert lake.metadata("propagate", "--yes", expect=1)["outcome"] == "failed"
    assert lake.read("models/ext.yml").count("name: extra") == 2
    assert warehouse.query("from log") == [(1, 2)]

    monkeypatch.delenv("FILTER")
    deliver(lake, "id\n1\n")
    assert set(lake.pending().values()) == {"-1 column (extra)"}
    assert names(lake.metadata("propagate", "--yes")["full_refresh"]) == {"log"}
    assert lake.read("models/ext.yml") == SOURCES
    assert (warehouse.query("from last"), lake.pending()) == ([(1,)], {})


@pytest.mark.parametrize(
    ("history", "pending"),
    [
        ("a, a b, a", "no change"),
        ("a, a b, begin", "+1 column (b)"),
        ("a b, a, begin, a b", "+1 column (b)"),
        ("a, a b, begin, a, a b", "+1 column (b)"),
        ("a, a b, begin, a c", "+1 column (c), -1 column (b)"),
        ("a, a:text, begin, a", "1 type changed (a)"),
        ("a, a b, begin, a, begin", "-1 column (b)"),
        ("a, a b, begin, a, begin, finish", "no change"),
        ("a, a b, begin, a, finish", "-1 column (b)"),
        ("a, a b, plan, a, begin", "-1 column (b)"),
    ],
)
def test_what_is_pending_covers_every_version_that_was_acted_on(tmp_path, history, pending):
    space = SourceGroup(
        id="s", project="demo", kind="duckdb", name="dev", recorded_at=datetime.now(UTC)
    )
    labels = dict.fromkeys(("id", "connection", "table", "relation"), "t")
    source = planned = None
    with closing(Database.open(Address.parse("state.db", tmp_path))) as database:
        for step in history.split(", "):
            observations = []
            if step == "plan":
                planned = source
            elif step == "begin":
                planned = planned if "plan" in history else source
                versions.begin(database, space.id, [planned])
            elif step == "finish":
                versions.incorporate(database, space.id, [planned])
            else:
                columns = tuple(tuple(f"{each}:int".split(":")[:2]) for each in step.split())
                subject = TrackedSource(**labels, seen_at=datetime.now(UTC))
                observations = [versions.ObservedSchema(subject, TableSchema(columns=columns))]
            source = versions.record(database, space, observations, ["t"]).tracked["t"]
    assert versions.drift_of(source).summary == pending
    assert (source.base is None) == (pending == "no change")

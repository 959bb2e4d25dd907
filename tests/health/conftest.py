"""A project as a manifest alone, and a store that the tests fill with its past."""

import json
import os
from contextlib import closing
from datetime import UTC, datetime

import pytest

from ods_engine import Engine
from ods_engine.config.store_address import Address
from ods_engine.models.records import NodeRecord
from ods_engine.planning.node_plan import record_key
from ods_engine.project.manifest import load_project
from ods_engine.store.database import Database
from ods_engine.store.measurements import Measurements
from ods_engine.store.records import Records
from ods_engine.store.runs import RunRow, Runs

HOURS = {"warn_after": 12, "error_after": 48}


def node(kind, name, path, parents=(), **fields):
    return {
        "resource_type": kind,
        "name": name,
        "package_name": "demo",
        "original_file_path": path,
        "relation_name": None if kind == "test" else f"db.main.{name}",
        "raw_code": "select 1",
        "depends_on": {"nodes": list(parents)},
        "config": {"materialized": "table"} if kind == "model" else {},
        **fields,
    }


FRESHNESS = {name: {"count": hours, "period": "hour"} for name, hours in HOURS.items()}
SOURCE = {"source_name": "raw", "freshness": FRESHNESS}
MANIFEST = {
    "metadata": {
        "dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json",
        "adapter_type": "duckdb",
        "project_name": "demo",
    },
    "nodes": {
        "model.demo.orders": node("model", "orders", "models/marts/orders.sql", tags=["core"]),
        "model.demo.draft": node("model", "draft", "models\\marts\\new\\draft.sql", tags=["new"]),
        "model.demo.stg": node("model", "stg", "models/stg.sql"),
        "seed.demo.codes": node("seed", "codes", "seeds/codes.csv"),
        "test.demo.paid": node("test", "paid", "tests/paid.sql", ["model.demo.orders"]),
    },
    "sources": {
        "source.demo.raw.stamped": node(
            "source", "stamped", "models/raw.yml", loaded_at_field="at", **SOURCE
        ),
        "source.demo.raw.plain": node("source", "plain", "models/raw.yml", **SOURCE),
    },
}


class Demo:
    def __init__(self, root):
        self.root = root
        self.now = datetime.now(UTC)
        self.address = Address.parse(".ods/state.db", root)
        (root / "target").mkdir()
        (root / "target/manifest.json").write_text(json.dumps(MANIFEST))

    def configure(self, toml):
        (self.root / "ods.toml").write_text(toml)

    def remember(self, watch=None, **series):
        """Points by table name."""
        with closing(Database.open(self.address)) as database, database.writing() as connection:
            measurements = Measurements(database, "")
            if watch is not None:
                measurements.write_watch(connection, watch)
            for name, points in series.items():
                for point in points:
                    measurements.add(connection, {f"db.main.{name}": point})

    def record(self, node, status, **fields):
        """As a run that named no target would have left it."""
        project = load_project(self.root / "target/manifest.json")
        node = project.nodes[node]
        record = NodeRecord(
            node=node.public_id, kind=node.kind, status=status, run_id="r", at=self.now, **fields
        )
        run = RunRow(
            run_id=node.public_id,
            project="demo",
            scope="demo/default",
            command="build",
            started_at=self.now,
            location="",
        )
        with closing(Database.open(self.address)) as database, database.writing() as connection:
            Runs(database).begin(connection, run)
            Records(database, "").put(connection, run.scope, record_key(project, node), record)

    def engine(self, **env):
        return Engine(self.root, env=os.environ | env)

    def findings(self, check):
        nodes = self.engine().check_health(record=False).nodes
        return {n.name: each for n in nodes for each in n.findings if each.check == check}


@pytest.fixture
def demo(tmp_path):
    return Demo(tmp_path)

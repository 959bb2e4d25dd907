"""Pending drift in Dagster's source observations."""

import json

import pytest

from ods_engine import Engine
from tests.support.projects import write_project
from tests.support.warehouses import DuckDB

# Dagster is slow to import, so this runs with the other integrations.
pytestmark = pytest.mark.services

FILES = {
    "models/raw.yml": {"sources": [{"name": "raw", "tables": [{"name": "a"}, {"name": "b"}]}]},
    "models/both.sql": "select 1 from {{ source('raw', 'a') }}, {{ source('raw', 'b') }}",
}


def test_an_observation_shows_drift_and_records_nothing(tmp_path):
    import dagster as dg

    from dagster_ods import OdsResource, build_ods_source_assets
    from tests.dagster.shop import ods_assets

    warehouse = DuckDB(tmp_path / "demo.duckdb")
    warehouse.execute("create schema raw; create table raw.a (id int); create table raw.b (id int)")
    metadata = Engine(write_project(tmp_path, warehouse, FILES)).metadata()
    metadata.refresh()
    warehouse.execute("alter table raw.a add column zip text")
    manifest = json.loads((tmp_path / "target" / "manifest.json").read_text())
    sources = build_ods_source_assets(ods_assets(manifest))
    definitions = dg.Definitions(
        [sources],
        jobs=[dg.define_asset_job("observe", selection=list(sources.keys))],
        resources={"ods": OdsResource(project_dir=str(tmp_path))},
    )
    result = definitions.resolve_job_def("observe").execute_in_process()
    observed = [
        event.asset_observation_data.asset_observation
        for event in result.get_asset_observation_events()
    ]
    notes = {each.asset_key.path[-1]: each.metadata.get("ods/pending_drift") for each in observed}
    assert (notes["a"].value, notes["b"]) == ("+1 column (zip)", None)
    assert metadata.status().pending == []

"""What `export` and `graph` write."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import networkx as nx
import pytest
from referencing import Registry, Resource

from ods_engine.features.openlineage.naming import Naming
from ods_engine.lineage.graph import Dataset
from ods_engine.project.node import Node
from tests.lineage.reading import with_sql
from tests.support.marquez import Marquez

SPEC = os.environ.get("SCHEMAS_OF_OPENLINEAGE")
NAMESPACE = "duckdb://trips"


@pytest.fixture
def export(lineage, tmp_path):
    def events(**options):
        lineage.export(tmp_path / "events", namespace=NAMESPACE, **options)
        parsed = map(json.loads, (tmp_path / "events").read_text().splitlines())
        return {event["job"]["name"].split(".")[-1]: event for event in parsed}

    return events


def column_lineage(event):
    return event["outputs"][0]["facets"].get("columnLineage")


def names(fields):
    return [f"{field['name']}.{field['field']}" for field in fields]


def test_datasets_have_their_physical_names(export):
    events = export()
    assert events["fares"]["outputs"][0]["name"] == "trips.main.fare_book"
    assert [each["name"] for each in events["stg_trips"]["inputs"]] == ["trips.raw.trip_log"]
    assert [each["name"] for each in events["names"]["inputs"]] == ["trips.main.rider_list"]
    assert column_lineage(events["scored"]) is None


def test_a_name_leaves_out_a_missing_database_and_can_change_case():
    raw = {"database": None, "schema": "Raw", "name": "t", "identifier": "Trips"}
    source = Dataset("s", "app.t", "source", None, Node("s", "source", "t", None, (), raw))
    assert Naming("x").of(source) == ("x", "Raw.Trips")
    assert Naming("x", case="upper").of(source).name == "RAW.TRIPS"


def test_ephemerals_are_folded_away(export):
    events = export()
    assert "mid" not in events
    facet = column_lineage(events["distance"])
    (metres,) = facet["fields"]["metres"]["inputFields"]
    assert names([metres]) == ["trips.main.stg_trips.km"]
    assert metres["transformations"] == [{"type": "DIRECT", "subtype": "AGGREGATION"}]
    assert "trips.main.stg_trips.id" in names(facet["dataset"])


def test_every_edge_joins_columns_of_its_events_schemas(export):
    edges = 0
    for event in export(run_events=True, indirect_in_fields=True).values():
        known = {
            (dataset["namespace"], dataset["name"], field["name"])
            for dataset in event["inputs"] + event["outputs"]
            for field in dataset["facets"]["schema"]["fields"]
        }
        for name, field in (column_lineage(event) or {"fields": {}})["fields"].items():
            assert (NAMESPACE, event["outputs"][0]["name"], name) in known
            for item in field["inputFields"]:
                assert (item["namespace"], item["name"], item["field"]) in known
                edges += 1
    assert edges > 30


def test_row_inputs_are_repeated_in_fields_on_request(export):
    def inputs(**options):
        return names(column_lineage(export(**options)["done"])["fields"]["id"]["inputFields"])

    assert len(inputs()) == 1
    assert "trips.main.stg_trips.status" in inputs(indirect_in_fields=True)


def test_the_same_time_gives_the_same_runs(export):
    options = {"run_events": True, "event_time": datetime(2026, 1, 31, tzinfo=UTC)}
    events = export(**options)
    assert events == export(**options)
    assert len({event["run"]["runId"] for event in events.values()}) == len(events)
    assert events["done"]["eventType"] == "COMPLETE"
    assert export()["done"]["schemaURL"].endswith("/JobEvent")


@pytest.mark.parametrize("run_events", [False, True])
def test_events_and_facets_fit_the_openlineage_schemas(export, run_events):
    if not SPEC:
        pytest.skip("set SCHEMAS_OF_OPENLINEAGE to the spec folder of the OpenLineage repository")
    schemas = [json.loads(path.read_text()) for path in Path(SPEC).rglob("*.json")]
    registry = Registry().with_resources((s["$id"], Resource.from_contents(s)) for s in schemas)
    for event in export(run_events=run_events).values():
        owners = [event["job"], *event["inputs"], *event["outputs"]]
        for part in (event, *(facet for owner in owners for facet in owner["facets"].values())):
            schema = {"$ref": part.get("schemaURL") or part["_schemaURL"]}
            jsonschema.Draft202012Validator(schema, registry=registry).validate(part)


def test_a_focus_keeps_what_is_within_its_hops(lineage):
    def kept(*focus, **hops):
        return {node.name: node.columns for node in lineage.document(focus, **hops).nodes}

    assert set(kept("fares", upstream=1, downstream=0)) == {"wide", "fares"}
    assert set(kept("fares")) == {"app.trips", "stg_trips", "wide", "fares", "scored", "ranked"}
    assert kept("mid.metres", downstream=1) == {
        "app.trips": ["km"],
        "stg_trips": ["km"],
        "mid": ["metres"],
        "upper_mid": ["metres"],
    }


def test_names_stay_text_in_every_format(builds, altered, tmp_path):
    name = '<b>&"\\]\n'

    def change(manifest):
        quoted = name.replace('"', '""')
        with_sql("noted", f'select body as "{quoted}" from raw.notes')(manifest)
        manifest["nodes"]["model.demo.noted"]["name"] = name

    lineage = builds.lineage(altered(change))

    def written(format):
        lineage.graph(tmp_path / "graph", format, focus=["model.demo.noted"], downstream=0)
        return (tmp_path / "graph").read_text()

    assert json.loads(written("json"))["column_edges"][0]["to"]["column"] == name
    labels = dict(nx.parse_graphml(written("graphml")).nodes(data="label"))
    assert labels["model.demo.noted"] == name.replace("\n", " ")
    assert '["#60;b#62;#38;#34;#92;#93; "]' in written("mermaid")
    assert 'label="<b>&amp;\\"\\\\] "' in written("dot")
    assert ">&lt;b&gt;&amp;&quot;\\\\] </td>" in written("dot-columns")


def test_exported_runs_pass_the_rules_of_marquez(builds, altered, tmp_path):
    target = altered(with_sql("done", f"select id, km as {'k' * 256} from trips.main.stg_trips"))
    builds.lineage(target).export(tmp_path / "events", namespace=NAMESPACE, run_events=True)
    marquez = Marquez()
    for line in (tmp_path / "events").read_text().splitlines():
        event = json.loads(line)
        event["run"].setdefault("facets", {})
        marquez.take(event)
    assert marquez.complaints == []
    assert ("trips.main.stg_trips", "id", "trips.main.done", "id") in marquez.column_edges

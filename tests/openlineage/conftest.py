import json
import os
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, FormatChecker
from referencing import Registry, Resource

from tests.support.marquez import serving

SPEC_VARIABLE = "SCHEMAS_OF_OPENLINEAGE"


@pytest.fixture(autouse=True)
def not_disabled(monkeypatch):
    monkeypatch.delenv("OPENLINEAGE_DISABLED", raising=False)


@pytest.fixture
def marquez():
    with serving() as server:
        yield server


@pytest.fixture(scope="session")
def validate():
    """Checks an event against the core schema, and each facet against the schema of its key."""
    folder = os.environ.get(SPEC_VARIABLE)
    paths = list(Path(folder).rglob("*.json")) if folder else []
    if not any(path.name == "OpenLineage.json" for path in paths):
        pytest.skip(f"{SPEC_VARIABLE} names no folder with OpenLineage's JSON schemas")
    documents = [json.loads(path.read_text()) for path in paths]
    schemas = [each for each in documents if isinstance(each, dict) and "$id" in each]
    registry = Registry().with_resources((s["$id"], Resource.from_contents(s)) for s in schemas)
    core = next(schema for schema in schemas if schema["$id"].endswith("/OpenLineage.json"))
    by_key = {key: schema for schema in schemas for key in schema.get("properties", ())}

    def against(schema, document):
        validator = Draft202012Validator(schema, registry=registry, format_checker=FormatChecker())
        validator.validate(document)

    def check(event):
        against(core, event)
        holders = [event["run"]["facets"], event["job"]["facets"]]
        for dataset in (*event["inputs"], *event["outputs"]):
            holders += [dataset.get(key, {}) for key in ("facets", "inputFacets", "outputFacets")]
        for key, facet in (item for lease_manager in holders for item in lease_manager.items()):
            if key == "tags":  # The client's own, and three schemas share the key.
                continue
            if key != "ods_run":
                against(by_key[key], {key: facet})

    return check

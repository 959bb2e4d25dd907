"""What a run pays to record shapes, and what the store alone then tells."""

from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from ods_engine.config import Config
from ods_engine.config.settings import resolve_settings
from ods_engine.features.drift.listener import note_drift
from ods_engine.features.drift.source_history import pending_drift
from ods_engine.models.observations import Observation
from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.project.manifest import project_from_manifest
from ods_engine.store.database import Database
from tests.support.planning_bench import manifest

PROJECT = project_from_manifest(manifest({f"s{n}": {"kind": "source"} for n in range(100)}))


@pytest.fixture
def runs(lake):
    settings = resolve_settings({}, lake.root, Config(), {})
    with closing(Database.open(settings.store)) as database:
        statements, warnings = [], []
        sa.event.listen(database._engine, "before_cursor_execute", lambda *a: statements.append(a))

        def run(target="dev", **observed):
            """Returns its drift, and how many statements it sent to the store."""
            warehouse_state = WarehouseState(PROJECT, {}, checked=True)
            for source in PROJECT.of_kind("source"):
                fields = {"kind": "table", "columns": [("id", "int")]} | observed.get(
                    source.name, {}
                )
                warehouse_state.observations[source.key] = Observation(
                    seen_at=datetime.now(UTC), **fields
                )
            invocation = SimpleNamespace(is_dry=False)
            context = SimpleNamespace(
                database=database, settings=settings, invocation=invocation, warn=warnings.append
            )
            place = SimpleNamespace(target=SimpleNamespace(name=target, location_digest="here"))
            statements.clear()
            drift = note_drift(
                SimpleNamespace(
                    context=context, project=PROJECT, warehouse_state=warehouse_state, target=place
                )
            )
            assert warnings == []
            return [each.summary for each in drift], len(statements)

        yield run, settings


def test_a_run_that_finds_nothing_new_makes_one_read_and_no_write(runs):
    run, _ = runs
    run()
    assert run() == ([], 1)
    run(s0={"kind": "missing"})
    assert run(s0={"kind": "missing"}) == (["the table is gone"], 1)


def test_the_store_tells_changed_from_unchanged_and_from_unknown(runs):
    run, settings = runs
    assert pending_drift(settings) == {}
    run()
    run(s0={"columns": [("id", "text")]}, s1={"kind": "failed"})
    found = pending_drift(settings)
    summaries = [found[f"source.demo.s{n}"].summary for n in range(3)]
    assert summaries == ["1 type changed (id)", "not known", "no change"]


def test_each_target_has_its_own_history(runs):
    run, _ = runs
    run("dev")
    assert run("prod", s0={"columns": [("id", "text")]})[0] == []

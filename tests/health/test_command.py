"""`ods health check`: its settings, its exit status and its records."""

import copy
import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from ods_engine.context.observation_cache import FILE_NAME, ObservationCache
from ods_engine.models.observations import Observation
from ods_engine.models.records import CheckResult
from ods_engine.store import health_records
from tests.health.conftest import MANIFEST

ALONE = "".join(
    f'health.builtin.{check}.severity = "off"\n'
    for check in ("built", "last_run_failed", "last_run_skipped", "tests_passed")
)


def badges(answer):
    return {node["name"]: node["health"] for node in answer.envelope["result"]["nodes"]}


def test_without_a_store_all_is_unknown_and_nothing_is_created(demo, ods):
    answer = ods("health", "check", "--json")
    result = answer.envelope["result"]
    assert (answer.status, answer.envelope["command"]) == (0, "health.check")
    assert result["counts"] == {"healthy": 0, "warning": 0, "failing": 0, "unknown": 6}
    assert (result["recorded"], result["last_run_known"], result["failed"]) == (None, False, False)
    assert not (demo.root / ".ods").exists()


def test_strict_fails_on_what_a_check_at_error_cannot_decide(demo, ods):
    answer = ods("health", "check", "--strict")
    assert answer.status == 5
    assert "error[ODS-E0701]: a check at severity error couldn't decide on 6 nodes" in answer.err
    assert "orders\tunknown\tODS has never built it; no run is recorded" in answer.out


@pytest.mark.parametrize(
    ("severity", "status", "badge"),
    [
        ("error", 5, "failing"),
        ("warn", 0, "warning"),
        ("info", 0, "unknown"),
        ("off", 0, "unknown"),
    ],
)
def test_severity_sets_the_badge_and_the_exit_status(demo, ods, severity, status, badge):
    demo.configure(f'{ALONE}health.builtin.tests_required.severity = "{severity}"')
    answer = ods("health", "check", "--json")
    assert (answer.status, badges(answer)["stg"]) == (status, badge)
    assert badges(answer)["orders"] == ("unknown" if badge == "unknown" else "healthy")


def test_unknown_can_count_as_a_warning(demo, ods):
    demo.configure('health.unknown_counts_as = "warning"')
    assert set(badges(ods("health", "check", "--json")).values()) == {"warning"}


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("", "draft orders stg"),
        ('select.path = ["models/marts/**"]', "draft orders"),
        ('select.path = ["./models/marts/"]', "draft orders"),
        ('select.path = ["models/*.sql"]', "stg"),
        ('select.path = ["**/{stg,cod?s}.[!x]*"]', "codes stg"),
        ('select = { path = ["models/**"], tags = ["core", "other"] }', "orders"),
        ('select.resource_type = ["seed"]', "codes"),
        ('select.name = ["raw.plain", "stg"]', "raw.plain stg"),
        ('exclude.tags = ["new"]', "orders stg"),
        ("exclude.tags = []", "draft orders stg"),
    ],
)
def test_selectors(demo, table, names):
    demo.configure(f"[health.builtin.tests_required]\n{table}")
    assert sorted(demo.findings("tests_required")) == names.split()


@pytest.mark.parametrize(
    ("toml", "says"),
    [
        ('builtin.test_required.severity = "off"', "did you mean `tests_required`"),
        ('registered.owners.severity = "error"', "`health.registered.owners` names no check"),
        ('builtin.built.select.path = ["models/[a"]', "a glob that isn't valid"),
        ('builtin.built.exclude.path = ["{a,b"]', "a glob that isn't valid"),
        ('builtin.built.select.resource_type = ["models"]', "the types are"),
        ('deadlines.a = { select.name = ["stg"], by = "7am" }', "a time of day"),
        ('deadlines.a = { select = {}, by = "7:00" }', "`health.deadlines.a.select` is empty"),
        ('deadlines.a = { select.name = ["a"], by = "7:00", timezone = "../x" }', "no time zone"),
        ('null_rates.a.select.name = ["stg"]', "`health.null_rates.a.columns`"),
    ],
)
def test_bad_settings_are_refused(demo, ods, toml, says):
    demo.configure(f"[health]\n{toml}")
    answer = ods("health", "check")
    assert (answer.status, answer.out) == (4, "")
    assert "ODS-E0102" in answer.err
    assert says in answer.err


def test_a_selector_that_matches_nothing_warns(demo):
    demo.configure('health.deadlines.a = { select.name = ["ordres"], by = "07:00" }')
    assert demo.engine().check_health().warnings == ["`health.deadlines.a.select` matches no node"]


def test_a_failed_test_of_an_ephemeral_fails_its_readers(demo):
    manifest = copy.deepcopy(MANIFEST)
    manifest["nodes"]["model.demo.orders"]["config"]["materialized"] = "ephemeral"
    manifest["nodes"]["model.demo.stg"]["depends_on"]["nodes"] = ["model.demo.orders"]
    (demo.root / "target/manifest.json").write_text(json.dumps(manifest))
    demo.record("test.demo.paid", "built", check=CheckResult(status="fail"))
    found = demo.findings("last_run_failed")
    assert (found["stg"].status, found["draft"].status) == ("fail", "pass")


def test_a_relation_that_was_seen_to_be_gone_is_not_healthy(demo):
    demo.record("model.demo.stg", "built", identity="ours")
    assert demo.findings("built")["stg"].status == "pass"
    gone = Observation(kind="missing", seen_at=demo.now + timedelta(seconds=1))
    sighting = ObservationCache(observations={"db.main.stg": gone})
    (demo.root / "target" / FILE_NAME).write_text(sighting.model_dump_json())
    assert demo.findings("built")["stg"].status == "unknown"


def test_the_newest_records_are_kept(demo, ods, monkeypatch):
    monkeypatch.setattr(health_records, "RECORDS_KEPT", 2)
    demo.remember()
    for flags in ([], [], ["--strict"], ["--no-record"], ["--environment", "other"]):
        ods("health", "check", *flags)
    assert [report.strict for report in demo.engine().health_records()] == [True, False]


def test_a_record_that_cannot_be_written_leaves_the_others(demo, ods):
    demo.remember()
    ods("health", "check")
    with closing(sqlite3.connect(demo.address.path)) as store:
        store.execute(
            "create trigger refuse before insert on ods_health_records "
            "begin select raise(abort, 'disk full'); end"
        )
    answer = ods("health", "check")
    assert answer.status == 1
    assert "ODS-E0702" in answer.err
    assert len(demo.engine().health_records()) == 1

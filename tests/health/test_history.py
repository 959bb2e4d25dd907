"""The checks that rest on what earlier runs measured."""

import json
import math
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise

import pytest

from benchmarks import anomalies
from ods_engine.config.schema import Deadline
from ods_engine.config.store_address import Address
from ods_engine.features.health.anomalies import _range_of_gap
from ods_engine.features.health.baseline import DAY, HOUR, WEEK, Tolerance, ordinary_range
from ods_engine.features.health.timeliness import _last_window
from ods_engine.features.health.volumes import judge_volume
from ods_engine.store import measurements
from ods_engine.store.database import Database
from ods_engine.store.measurements import Mark, Point, SourceState, Watch
from tests.support.webhook import ROUTES, receiving

WEEKS = [1000, 1010, 990, 1005, 995, 400, 410] * 5


def daily(values):
    return [(day * DAY, value) for day, value in enumerate(values)]


def totals(loads):
    return [100_000 + sum(loads[: day + 1]) for day in range(len(loads))]


@pytest.mark.parametrize("family", anomalies.STEADY[:3], ids=lambda family: family.name)
def test_halved_and_doubled_volumes_are_caught_with_few_false_alarms(family):
    series = 300 if family.step_secs == DAY else 100
    halved, doubled, false_alarms = anomalies.measure(family, series, seed=1)
    assert min(halved, doubled) >= 0.95
    assert false_alarms <= 0.01


@pytest.mark.parametrize(
    ("counts", "is_anomaly"),
    [
        pytest.param([1000] * 7, None, id="too few"),
        pytest.param([*WEEKS, 1000, 1000, 1000, 1000, 1000, 400], False, id="a quiet Saturday"),
        pytest.param([*WEEKS, 400], True, id="a Monday like a Saturday"),
        pytest.param([*WEEKS, 1000, 1000, 1000, 1000, 1000, 1000], True, id="the reverse"),
        pytest.param([*WEEKS[:12], 400], False, id="only the second Saturday"),
        pytest.param([*WEEKS, 90_000, 1000], False, id="the day after a spike"),
        pytest.param([*WEEKS, *(3 * n for n in WEEKS[:5])], False, id="a new level, in time"),
        pytest.param([250] * 20 + [0], True, id="emptied"),
        pytest.param([250] * 20 + [251], False, id="a constant table's first change"),
        pytest.param([0] * 21, False, id="always empty"),
        pytest.param(totals([*WEEKS, 500]), True, id="half a load on a large table"),
        pytest.param(totals([*WEEKS, 1000, 0]), False, id="rebuilt with no new rows"),
        pytest.param(totals([*WEEKS, -3]), False, id="a few rows deleted"),
        pytest.param(totals([*WEEKS, -70_000]), True, id="half the table lost"),
        pytest.param(totals([*WEEKS, -70_000, 71_000]), False, id="and restored"),
        pytest.param(totals([1, 2, 1, 1] * 6 + [4]), False, id="a trickle"),
    ],
)
def test_volumes(counts, is_anomaly):
    volume = judge_volume(daily(counts), min_days=7)
    assert (volume and volume.is_anomaly) is is_anomaly


def test_a_missed_run_is_no_doubled_load():
    counts = daily(totals([*WEEKS, 1000, 1000]))
    assert not judge_volume([*counts[:-2], counts[-1]], min_days=7).is_anomaly


def test_a_baseline_takes_days_as_well_as_points():
    burst = [(minute * 60, 5) for minute in range(50)]
    assert ordinary_range(burst, 3000, Tolerance(2, 0), min_days=7) is None
    assert math.isclose(ordinary_range(burst, 3000, Tolerance(2, 0), min_days=0).typical, 5)


def points(demo, field, values):
    start = demo.now.timestamp() - len(values) * DAY
    return [Point(start + at, **{field: value}) for at, value in daily(values)]


def test_too_little_history_is_unknown_and_counts_once_a_severity_is_set(demo):
    demo.remember(orders=points(demo, "row_count", [5] * 8))
    found = demo.findings("row_count")["orders"]
    assert (found.status, found.severity, found.evidence) == ("unknown", "info", {"points": "8"})
    demo.configure('health.builtin.row_count.severity = "error"')
    assert demo.findings("row_count")["orders"].severity == "error"


def test_only_a_much_slower_build_is_an_anomaly(demo):
    demo.remember(
        orders=points(demo, "build_ms", [60_000] * 10 + [200_000]),
        draft=points(demo, "build_ms", [60_000] * 10 + [1000]),
        stg=points(demo, "build_ms", [200] * 10 + [3000]),
    )
    found = demo.findings("build_time")
    assert [found[name].status for name in ("orders", "draft", "stg")] == ["fail", "pass", "pass"]
    assert found["orders"].reason == "it took 3m20s to build; about 1m is usual"


def test_a_null_rate_that_triples(demo):
    demo.configure('health.null_rates.a = { select.path = ["**/*.sql"], columns = ["a", "b*"] }')
    steady = [{"A": 0.03, "b": 0.5}] * 10
    demo.remember(
        orders=points(demo, "null_rates", [*steady, {"A": 0.09, "b": 0.1}]),
        draft=points(demo, "null_rates", [*steady, {"A": 0.04}]),
        stg=points(demo, "null_rates", [{"b": 0.5}] * 11),
    )
    found = demo.findings("null_rate")
    assert found["orders"].reason == "A is 9.0% null; about 3.0% is usual"
    assert {name: each.status for name, each in found.items()} == {
        "orders": "fail",
        "draft": "pass",
        "stg": "unknown",
    }


def source_state(demo, seen, loaded=None, first_seen=None, earlier=None):
    """Each is a number of hours ago."""
    times = {
        "seen_at": seen,
        "first_seen_at": first_seen or seen,
        "earlier_look_at": earlier,
        "loaded_at": loaded,
        "loaded_at_seen": loaded and seen,
    }
    moments = {k: demo.now - timedelta(hours=v) for k, v in times.items() if v is not None}
    return SourceState(version="v", **moments)


@pytest.mark.parametrize(
    ("name", "hours_ago", "status", "severity"),
    [
        ("stamped", {"seen": 5, "loaded": 6}, "pass", "error"),
        ("stamped", {"seen": 0, "loaded": 13}, "fail", "warn"),
        ("stamped", {"seen": 0, "loaded": 49}, "fail", "error"),
        ("stamped", {"seen": 20, "loaded": 21}, "unknown", "warn"),
        ("stamped", {"seen": 60, "loaded": 61}, "unknown", "error"),
        ("stamped", {"seen": 0, "first_seen": 1, "earlier": 2}, "unknown", "error"),
        ("stamped", {"seen": 0, "loaded": -9}, "pass", "error"),
        ("stamped", {"seen": 0, "loaded": -9000}, "unknown", "error"),
        ("stamped", {"seen": 0, "loaded": -9000, "first_seen": 49}, "fail", "error"),
        ("plain", {"seen": 0, "first_seen": 1, "earlier": 2}, "pass", "error"),
        ("plain", {"seen": 0, "first_seen": 1}, "unknown", "error"),
        ("plain", {"seen": 0, "first_seen": 49}, "fail", "error"),
    ],
)
def test_freshness_says_only_what_was_seen(demo, name, hours_ago, status, severity):
    demo.remember(Watch(sources={f"db.main.{name}": source_state(demo, **hours_ago)}))
    found = demo.findings("source_freshness")[f"raw.{name}"]
    assert (found.status, found.severity) == (status, severity)


@pytest.mark.parametrize(
    ("hours_ago", "measured", "status"),
    [
        ({"loaded": 60}, 1, "pass"),
        ({"loaded": 60}, 3, "fail"),
        pytest.param({"first_seen": 70}, 60, "fail", id="unchanged since an old file"),
    ],
)
def test_the_newer_of_a_run_and_dbt_source_freshness_counts(demo, hours_ago, measured, status):
    demo.remember(Watch(sources={"db.main.stamped": source_state(demo, seen=2, **hours_ago)}))
    at = (demo.now - timedelta(hours=measured)).isoformat()
    document = {
        "metadata": {"dbt_schema_version": "dbt/sources/v3.json", "generated_at": at},
        "results": [{"unique_id": "source.demo.raw.stamped", "max_loaded_at": at}],
    }
    (demo.root / "target/sources.json").write_text(json.dumps(document))
    assert demo.findings("source_freshness")["raw.stamped"].status == status


@pytest.mark.parametrize(
    ("weekday", "seen", "status"), [(4, 0, "pass"), (1, 0, "fail"), (1, 50, "unknown")]
)
def test_a_long_gap_is_ordinary_only_after_a_friday(demo, weekday, seen, status):
    last = demo.now.timestamp() - 60 * 3600
    days = [day for day in range(-42, 1) if (weekday + day) % 7 < 5]
    demo.remember(
        Watch(sources={"db.main.stamped": source_state(demo, seen, loaded=60)}),
        stamped=[Point(last + day * DAY, loaded_at=last + day * DAY) for day in days],
    )
    assert demo.findings("load_gap")["raw.stamped"].status == status


@pytest.mark.parametrize(
    ("rule", "now", "opened", "due"),
    [
        ({}, "03-04T07:00", "03-04T00:00", "03-04T07:00"),
        ({}, "03-04T06:59", "03-03T00:00", "03-03T07:00"),
        ({"after": "22:00"}, "03-04T09:00", "03-03T22:00", "03-04T07:00"),
        ({"days": ["mon", "fri"]}, "03-08T09:00", "03-06T00:00", "03-06T07:00"),
        ({"timezone": "Europe/Berlin"}, "03-29T05:30", "03-28T23:00", "03-29T05:00"),
    ],
)
def test_a_deadlines_window(rule, now, opened, due):
    now, *window = (
        datetime.fromisoformat(f"2026-{text}").replace(tzinfo=UTC) for text in (now, opened, due)
    )
    assert list(_last_window(Deadline(select={}, by="7:00", **rule), now)) == window


def test_a_run_that_never_came_pages_once_from_the_health_check(demo):
    def current(days_ago):
        mark = Mark(at=demo.now - timedelta(days=days_ago), run_id="r")
        demo.remember(Watch(current={"db.main.orders": mark}))

    def check(**options):
        demo.engine(**receiver.env).check_health(**options)
        return receiver.take().paged

    rule = '[health.deadlines.morning]\nselect.tags = ["core"]\nby = "07:00"'
    demo.configure(ROUTES + rule)
    with receiving() as receiver:
        current(days_ago=3)
        assert check(record=False) == []
        assert (check(), check()) == ([("firing", "deadline", "orders")], [])
        current(days_ago=0)
        assert check() == [("resolved", "deadline", "orders")]
        current(days_ago=3)
        check()
        demo.configure(ROUTES)
        assert check() == [("resolved", "deadline", "orders")]


def office_hours(step_secs):
    """Four weeks of moments from 9 to 18 on weekdays, ending on a Friday evening."""
    moments = range(0, 3 * WEEK + 5 * DAY, step_secs)
    return [at for at in moments if at % WEEK < 5 * DAY and 9 <= at % DAY / HOUR < 18]


def test_a_table_that_is_built_every_five_minutes_is_judged_by_the_hour():
    times = office_hours(300)

    def judge(loads):
        counts = list(zip(times, accumulate(loads), strict=False))
        older, recent = counts[: -measurements.RECENT_POINTS], counts[-measurements.RECENT_POINTS :]
        return judge_volume([*{at // HOUR: (at, n) for at, n in older}.values(), *recent], 7)

    loads = [500] * len(times)
    last_day = [judge(loads[:-ago]) for ago in range(1, 110)]
    assert {(each.ordinary.is_weekly, each.is_anomaly) for each in last_day} == {(True, False)}
    assert judge([*loads[:-24], *[250] * 13]).is_anomaly
    assert judge([*loads[:-6], -sum(loads) // 2, 500, 500]).is_anomaly


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_frequent_points_are_thinned_to_the_last_of_each_hour(tmp_path, request, monkeypatch, kind):
    monkeypatch.setattr(measurements, "RECENT_POINTS", 3)
    url = request.getfixturevalue("postgres_database")().url if kind == "postgres" else "state.db"
    with closing(Database.open(Address.parse(url, tmp_path))) as database:
        kept = measurements.Measurements(database, "")
        with database.writing() as connection:
            for minute in range(0, 180, 20):
                kept.add(connection, dict.fromkeys("ab", Point(minute * 60)))
        series = kept.series("ab")
    assert [point.at / 60 for point in series["a"]] == [40, 100, 120, 140, 160]
    assert series["a"] == series["b"]


def test_the_night_is_no_gap_after_the_clocks_go_forward():
    loads = office_hours(HOUR)
    gaps = [(start, end - start) for start, end in pairwise(loads)]
    monday = 4 * WEEK
    assert _range_of_gap(gaps, monday + 16 * HOUR, 7).high > 16 * HOUR
    assert _range_of_gap(gaps, monday + 12 * HOUR, 7).high < 2 * HOUR


def test_an_old_count_does_not_pass_for_a_build_that_was_not_counted(demo):
    counted = points(demo, "row_count", [5] * 10)
    demo.remember(stg=counted, orders=[*counted, Point(demo.now.timestamp(), build_ms=9)])
    found = demo.findings("row_count")
    assert (found["stg"].status, found["orders"].status) == ("pass", "unknown")


def test_each_series_is_bounded_by_itself(demo, monkeypatch):
    monkeypatch.setattr(measurements, "POINTS_KEPT", 3)
    demo.remember(stg=points(demo, "row_count", [9]), orders=points(demo, "row_count", range(6)))
    with closing(Database.open(demo.address)) as database:
        series = measurements.Measurements(database, "").series(["db.main.stg", "db.main.orders"])
    counts = {key: [point.row_count for point in found] for key, found in series.items()}
    assert counts == {"db.main.stg": [9], "db.main.orders": [3, 4, 5]}

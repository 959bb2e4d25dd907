from datetime import UTC, datetime, timedelta, timezone

import pytest

from ods_engine.sql.reads import query_reads
from ods_engine.sql.start_time import without_start_time

EARLY = datetime(2026, 3, 1, 8, 9, 10, 123456, tzinfo=UTC)
LATE = datetime(2026, 3, 1, 11, 0, 1, 654321, tzinfo=UTC)


def masked(template, start):
    sql = template.format(t=start, india=start.astimezone(timezone(timedelta(minutes=330))))
    return without_start_time(sql, start, "duckdb")


@pytest.mark.parametrize(
    ("template", "offset"),
    [
        ("select '{t}' as at", 0),
        ("select cast('{t:%Y-%m-%dT%H:%M:%S}' as timestamp) as at", 0),
        ("select timestamp '{india}' as at", 330),
        ("select 1 where day < cast(substring('{t}', 1, 10) as date)", None),
        ("select 1 where day < '{t}'::date", None),
    ],
)
def test_a_stamp_or_a_date_is_the_same_all_day(template, offset):
    assert masked(template, EARLY) == masked(template, LATE)
    assert query_reads(masked(template, EARLY), "duckdb").start_offset == offset


@pytest.mark.parametrize(
    "template",
    [
        "select 1 where due < '{t}'",
        "select '{t}' as at, due < '{t}' as is_late",
        "select '{t}' as at, {t.hour} as hour",
        "select 'built at {t}' as note",
        "select substring('{t}', 1, 13) as hour",
        "select timestamptz '{t}'::date as day_in_the_sessions_zone",
    ],
)
def test_any_other_use_differs_between_runs(template):
    assert masked(template, EARLY) != masked(template, LATE)


def test_another_time_is_left_alone():
    sql = f"select '{EARLY + timedelta(seconds=1)}' as at"
    assert without_start_time(sql, EARLY, "duckdb") == sql

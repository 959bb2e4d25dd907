"""The built-in checks. A new one is a function of `(subjects, node)` and an entry here."""

from functools import partial

from ods_engine.health import anomalies, builds, drift, timeliness
from ods_engine.health.checks import ALL_KINDS, Check

#: A run announces its own failures, and a missing test is no incident.
_Silent = partial(Check, alerts=False)

BUILT_IN = (
    _Silent("built", "warn", "ODS has built it. If not, its health is unknown.", builds.built),
    _Silent(
        "last_run_failed",
        "error",
        "Neither it nor a test of it failed when it last ran.",
        builds.last_run_failed,
        ALL_KINDS,
    ),
    _Silent(
        "last_run_skipped",
        "warn",
        "The last run that selected it didn't skip it.",
        builds.last_run_skipped,
    ),
    _Silent(
        "tests_required", "warn", "A test reads it.", builds.tests_required, ("model", "snapshot")
    ),
    _Silent(
        "tests_passed",
        "warn",
        "Its tests, as they are now, passed on its current build.",
        builds.tests_passed,
        ALL_KINDS,
    ),
    Check(
        "source_freshness",
        "error",
        "The source is within its warn_after and error_after.",
        timeliness.source_freshness,
        ("source",),
    ),
    Check(
        "source_drift",
        "warn",
        "No change to the source's columns is pending.",
        drift.source_drift,
        ("source",),
    ),
    Check("deadline", "error", "A run left it current by its deadline.", timeliness.deadline),
    Check(
        "row_count",
        "warn",
        "Its row count, or what it gained, is ordinary.",
        anomalies.row_count,
        ALL_KINDS,
    ),
    Check("build_time", "warn", "It built about as fast as usual.", anomalies.build_time),
    Check(
        "load_gap", "warn", "The source's next load isn't late.", anomalies.load_gap, ("source",)
    ),
    Check("null_rate", "warn", "No watched column's nulls rose.", anomalies.null_rate, ALL_KINDS),
)

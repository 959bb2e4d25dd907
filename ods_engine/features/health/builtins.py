"""The built-in checks. A new one is a function of `(subjects, node)` and an entry here."""

from functools import partial

from ods_engine.features.health import anomalies, builds, drift, timeliness
from ods_engine.features.health.checks import ALL_KINDS, HealthCheckDefinition

#: A run announces its own failures, and a missing test is no incident.
_Silent = partial(HealthCheckDefinition, alerts=False)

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
    HealthCheckDefinition(
        "source_freshness",
        "error",
        "The source is within its warn_after and error_after.",
        timeliness.source_freshness,
        ("source",),
    ),
    HealthCheckDefinition(
        "source_drift",
        "warn",
        "No change to the source's columns is pending.",
        drift.source_drift,
        ("source",),
    ),
    HealthCheckDefinition(
        "deadline", "error", "A run left it current by its deadline.", timeliness.deadline
    ),
    HealthCheckDefinition(
        "row_count",
        "warn",
        "Its row count, or what it gained, is ordinary.",
        anomalies.row_count,
        ALL_KINDS,
    ),
    HealthCheckDefinition(
        "build_time", "warn", "It built about as fast as usual.", anomalies.build_time
    ),
    HealthCheckDefinition(
        "load_gap", "warn", "The source's next load isn't late.", anomalies.load_gap, ("source",)
    ),
    HealthCheckDefinition(
        "null_rate", "warn", "No watched column's nulls rose.", anomalies.null_rate, ALL_KINDS
    ),
)

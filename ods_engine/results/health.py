"""What the health checks concluded."""

from datetime import datetime
from typing import Literal

from ods_engine.results.base import Result, SchemaVersion

Severity = Literal["error", "warn", "info"]
FindingStatus = Literal["pass", "fail", "unknown", "skipped"]
CheckSource = Literal["builtin", "plugin"]
Badge = Literal["healthy", "warning", "failing", "unknown"]


class EnabledCheck(Result):
    """A health check that was switched on."""

    id: str
    source: CheckSource
    severity: Severity
    about: str


class HealthFinding(Result):
    """What one check concluded about one node."""

    check: str
    source: CheckSource
    status: FindingStatus
    #: The check's, or a lower one: a source past only `warn_after` is a warning.
    severity: Severity
    reason: str
    evidence: dict[str, str] = {}


class NodeHealth(Result):
    """One node's health, with the findings behind it."""

    id: str
    name: str
    health: Badge
    reasons: list[str]
    findings: list[HealthFinding]


class HealthReport(Result):
    """The health of every node at one time."""

    schema_version: SchemaVersion = SchemaVersion(major=1, minor=0)
    scope: str
    state_db: str
    checked_at: datetime
    strict: bool
    #: The store that keeps this report. None when it was not kept.
    recorded: str | None = None
    last_run_known: bool
    checks: list[EnabledCheck]
    counts: dict[Badge, int]
    nodes: list[NodeHealth]
    failed: bool
    #: Why `failed` is true; None when it is not.
    problem: str | None = None
    warnings: list[str] = []

"""Applies `[health]` to the checks, and turns their verdicts into findings and badges."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from ods_engine.config.schema import HealthCheck, HealthSection
from ods_engine.features.health.builtins import BUILT_IN
from ods_engine.features.health.checks import (
    HealthCheckDefinition,
    HealthContext,
    HealthOutcome,
    moment,
)
from ods_engine.features.health.selectors import matches
from ods_engine.features.health.settings import check_ids
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.health import (
    Badge,
    CheckSource,
    EnabledCheck,
    HealthFinding,
    NodeHealth,
    Severity,
)


@dataclass(frozen=True)
class ConfiguredCheck:
    """A check together with its table in `[health]`."""

    check: HealthCheckDefinition
    table: HealthCheck
    source: CheckSource = "builtin"

    @property
    def severity(self) -> Severity:
        """The configured severity, or else the check's own."""
        configured = self.table.severity
        return self.check.severity if configured is None or configured == "off" else configured

    @property
    def summary(self) -> EnabledCheck:
        """The check as a report lists it."""
        check = self.check
        return EnabledCheck(
            id=check.id, source=self.source, severity=self.severity, about=check.about
        )

    def covers(self, project: Project, node: Node) -> bool:
        """Tells whether the check is to be made on a node."""
        select, exclude = self.table.select, self.table.exclude
        if exclude is not None and matches(exclude, project, node):
            return False
        return matches(select, project, node) if select else node.kind in self.check.kinds

    def finding(self, verdict: HealthOutcome) -> HealthFinding:
        """Turns the check's outcome into a finding, at the severity that applies."""
        severity = self.severity
        if verdict.is_learning and self.table.severity is None:
            severity = "info"
        elif verdict.is_mild and severity == "error":
            severity = "warn"
        return HealthFinding(
            check=self.check.id,
            source=self.source,
            status=verdict.status,
            severity=severity,
            reason=verdict.reason,
            evidence={
                name: moment(value) if isinstance(value, datetime) else str(value)
                for name, value in sorted(verdict.evidence.items())
                if value is not None
            },
        )


def enabled_builtins(health: HealthSection) -> list[ConfiguredCheck]:
    """Returns the built-in checks that are not turned off."""
    tables = health.builtin or {}
    check_ids("builtin", tables, [check.id for check in BUILT_IN])
    configured = (ConfiguredCheck(check, tables.get(check.id, HealthCheck())) for check in BUILT_IN)
    return [each for each in configured if each.table.severity != "off"]


def judge(
    context: HealthContext, checks: Iterable[ConfiguredCheck]
) -> dict[str, list[HealthFinding]]:
    """Makes each check on the nodes that it covers. Returns the findings by node id."""
    findings: dict[str, list[HealthFinding]] = {node.id: [] for node in context.nodes}
    for each in checks:
        for node in context.nodes:
            is_asked = each.covers(context.project, node)
            if is_asked and (verdict := each.check.judge(context, node)):
                findings[node.id].append(each.finding(verdict))
    return findings


def node_health(
    project: Project, node: Node, findings: list[HealthFinding], health: HealthSection
) -> NodeHealth:
    """Gives a node the badge of its gravest finding."""
    counted = [each for each in findings if each.severity != "info" and each.status != "skipped"]
    failed = [each for each in counted if each.status == "fail"]
    gravest_first: Mapping[Badge, list[HealthFinding]] = {
        "failing": [each for each in failed if each.severity == "error"],
        "unknown": [each for each in counted if each.status == "unknown"],
        "warning": [each for each in failed if each.severity == "warn"],
    }
    badge: Badge = next((name for name, found in gravest_first.items() if found), "healthy")
    reasons = [each.reason for found in gravest_first.values() for each in found]
    if badge == "unknown" and health.unknown_counts_as == "warning":
        badge = "warning"
    if not counted:
        badge, reasons = "unknown", ["no enabled check can judge it"]
    return NodeHealth(
        id=node.id,
        name=project.label(node),
        health=badge,
        reasons=list(dict.fromkeys(reasons)),
        findings=findings,
    )

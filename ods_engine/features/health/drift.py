"""Whether a source's shape is the one that the project last took in."""

from ods_engine.features.health.checks import HealthContext, HealthOutcome
from ods_engine.project.node import Node


def source_drift(subjects: HealthContext, node: Node) -> HealthOutcome | None:
    if node.kind != "source":
        return None
    drift = subjects.drift.get(node.id)
    if drift and drift.changes:
        reason = f"{drift.summary}; see `ods metadata propagate --dry-run`"
        evidence = {"version": drift.version, "incorporated": drift.incorporated}
        return HealthOutcome("fail", reason, evidence)
    if drift and drift.problem:
        return HealthOutcome("unknown", f"it was not inspected: {drift.problem}")
    if drift is None or drift.version is None:
        return HealthOutcome("unknown", "no run or refresh has read its columns", is_learning=True)
    return HealthOutcome("pass", "its columns are as they were", {"version": drift.version})

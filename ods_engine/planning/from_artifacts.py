"""Reads what a build did from dbt's artifacts, for builds that the worker did not watch."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ods_engine.planning.fixed_points import claim_for
from ods_engine.planning.node_plan import NodePlan
from ods_engine.planning.planner import Planner
from ods_engine.planning.renderings import Rendering
from ods_engine.planning.warehouse_state import Versions, unknown
from ods_engine.project.artifacts import NodeResult
from ods_engine.project.graph import Project
from ods_engine.project.node import Node


def compiled_renderings(nodes: Iterable[Node]) -> dict[str, Rendering]:
    """Returns the compiled SQL that the manifest holds for these nodes."""
    return {node.id: Rendering(sql=node.compiled_code) for node in nodes if node.compiled_code}


def as_executed(node: Node) -> Rendering:
    """Returns the SQL that ran, from a manifest written after the build. Its branch is unknown."""
    is_whole = not (node.has_branches or node.is_microbatch)
    return Rendering(sql=node.compiled_code, branch="full" if is_whole else "unknown")


def unwatched(planner: Planner, plan: NodePlan) -> NodePlan:
    """Completes the plan of a build whose statements and data nobody could check."""
    plan = planner.with_sent(plan, None)
    claim = claim_for(planner, plan)
    return replace(plan, proof=claim.proof) if claim and not claim.needs_probes else plan


def without_races(project: Project, plan: NodePlan, results: Mapping[str, NodeResult]) -> Versions:
    """Returns a node's inputs, with those made unknown that the run wrote after the node began."""
    started_at = results[plan.node.id].started_at
    inputs = dict(plan.facts.inputs)
    for key in inputs:
        owner = project.by_key.get(key)
        write = results.get(owner.id) if owner else None
        if write is None or write.status == "skipped":
            continue
        if not (write.finished_at and started_at and write.finished_at <= started_at):
            inputs[key] = unknown("it was being rebuilt at the time")
    return inputs

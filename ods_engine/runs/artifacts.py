"""What dbt's artifacts say about the code that was compiled, and the order in which it ran."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ods_engine.planning.assessment import Assessment
from ods_engine.planning.fixed_points import claim_for
from ods_engine.planning.planner import Planner
from ods_engine.planning.renderings import Rendering
from ods_engine.planning.world import Versions, unknown
from ods_engine.project.artifacts import NodeResult
from ods_engine.project.graph import Node, Project


def compiled_renderings(nodes: Iterable[Node]) -> dict[str, Rendering]:
    return {node.id: Rendering(sql=node.compiled_code) for node in nodes if node.compiled_code}


def as_executed(node: Node) -> Rendering:
    """After a build, a manifest's SQL is what ran; but it doesn't say which branch that was."""
    is_whole = not (node.has_branches or node.is_microbatch)
    return Rendering(sql=node.compiled_code, branch="full" if is_whole else "unknown")


def unwatched(planner: Planner, assessment: Assessment) -> Assessment:
    """After a build that the worker didn't see, and whose data nobody could check."""
    assessment = planner.with_sent(assessment, None)
    claim = claim_for(planner, assessment)
    return (
        replace(assessment, proof=claim.proof) if claim and not claim.needs_probes else assessment
    )


def without_races(
    project: Project, assessment: Assessment, results: Mapping[str, NodeResult]
) -> Versions:
    """Its inputs, with any that the same run wrote while or after it read them made unknown."""
    started_at = results[assessment.node.id].started_at
    inputs = dict(assessment.facts.inputs)
    for key in inputs:
        owner = project.by_key.get(key)
        write = results.get(owner.id) if owner else None
        if write is None or write.status == "skipped":
            continue
        if not (write.finished_at and started_at and write.finished_at <= started_at):
            inputs[key] = unknown("it was being rebuilt at the time")
    return inputs

"""A project at a glance, and where its lineage ends."""

from collections import Counter

from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.planning.policies import uses_dbt_state
from ods_engine.results.agent import NodeCounts, OpaqueNode, OpaqueReport, ProjectSummary
from ods_engine.results.lineage import LineageSummary


def summarise(graph: LineageGraph, lineage: LineageSummary, has_catalog: bool) -> ProjectSummary:
    """Gives a project's versions, its counts of nodes and its lineage coverage."""
    project = graph.project
    kinds = Counter(node.kind for node in project.nodes.values())
    return ProjectSummary(
        project=project.name,
        target_dir=lineage.target_dir,
        dbt_version=project.dbt_version,
        adapter_type=project.adapter,
        has_catalog=has_catalog,
        counts=NodeCounts(
            models=kinds["model"],
            python_models=sum(node.is_python for node in project.of_kind("model")),
            seeds=kinds["seed"],
            snapshots=kinds["snapshot"],
            sources=kinds["source"],
            data_tests=kinds["test"],
            unit_tests=kinds["unit_test"],
            exposures=kinds["exposure"],
        ),
        lineage=lineage,
        uses_dbt_state=uses_dbt_state(project),
        warnings=list(graph.warnings),
    )


def list_opaque(static: LineageGraph, with_observed: LineageGraph) -> OpaqueReport:
    """Lists the models whose SQL gives no lineage, each with the reason."""

    def entry(model: Dataset) -> OpaqueNode:
        return OpaqueNode(
            id=model.id,
            name=model.name,
            kind=model.kind,
            reason=model.notes[0] if model.notes else "its SQL can't be analysed",
            diagnostics=model.notes,
            reads=[".".join(static.datasets[parent].address) for parent in model.parents],
            observed=with_observed.datasets[model.id].is_observed,
        )

    opaque = sorted((each for each in static.queries if each.is_opaque), key=lambda each: each.id)
    return OpaqueReport(opaque=list(map(entry, opaque)), warnings=list(with_observed.warnings))

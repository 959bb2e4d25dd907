"""Why one node would be built or reused. The reasons are those of `ods state explain`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ods_engine.context.project_context import ProjectContext
from ods_engine.features.dashboard.journal import SHORT_ID_CHARS
from ods_engine.features.dashboard.redacted_text import shown_warnings, state_command
from ods_engine.features.dashboard.view import NotFoundError, View
from ods_engine.features.state.plans import explain
from ods_engine.planning.node_plan import NodePlan
from ods_engine.results.dashboard.plans import (
    ChainLink,
    FingerprintDiff,
    FingerprintPart,
    Grade,
    GradedEvidence,
    LabelledReason,
    Neighbour,
    RecordedBuild,
    RelationCheck,
    SourceRead,
    Why,
)
from ods_engine.results.dashboard.state import CommandTip
from ods_engine.results.plan import Action, Exactness, Explanation, LastBuild, PlanEntry
from ods_engine.results.reasons import reason_label
from ods_engine.store.run_queries import RunQueries
from ods_engine.utils.errors import OdsError

_GRADES: dict[Exactness, Grade] = {
    "exact": "exact",
    "semantic": "semantic",
    "structural": "proxy",
    "none": "unknown",
}


def why(view: View, project_context: ProjectContext, name: str) -> Why:
    """Explains one node's decision, with its evidence, its parents and its readers."""
    project = project_context.project
    try:
        node = project.find(name, (each.node for each in project_context.node_plans.values()))
    except OdsError as error:
        raise NotFoundError(f"{error.message} ({error.hint})") from error
    report, node_plan = (
        explain(project_context, node.id, "explain"),
        project_context.node_plans[node.id],
    )
    entry = report.explanation.entry
    evidence = [
        GradedEvidence(
            **dict(each),
            subject_name=entry.name
            if each.subject == entry.node
            else _name(project_context, each.subject),
            grade=_GRADES[each.exactness],
            fact=each.exactness in ("exact", "semantic"),
        )
        for each in entry.evidence
    ]
    is_unique = sum(project.label(each) == entry.name for each in project.buildable) == 1
    command = state_command(view, "explain", entry.name if is_unique else entry.node)
    return Why(
        node=entry.node,
        name=entry.name,
        kind=entry.kind,
        action=entry.action,
        verdict=report.verdict,
        based_on=report.based_on,
        last_build=report.last_build and _recorded(project_context, report.last_build, node_plan),
        fingerprint=_fingerprint(node_plan, entry),
        relation=_relation(node_plan),
        sources=list(_sources(evidence)),
        parents=_neighbours(project_context, entry.depends_on),
        readers=_neighbours(project_context, _readers(project_context, node.id)),
        evidence=evidence,
        reasons=[
            LabelledReason(**dict(each), label=reason_label(each.code)) for each in entry.reasons
        ],
        chain=list(_chain(report.explanation, 0, set())),
        explanation=report.explanation,
        commands=[CommandTip(command=command, does="The same explanation, in a terminal")],
        warnings=shown_warnings(view, report.warnings),
    )


def _name(project_context: ProjectContext, subject: str) -> str:
    node = project_context.project.nodes.get(subject)
    return project_context.project.label(node) if node else subject


def _recorded(
    project_context: ProjectContext, build: LastBuild, node_plan: NodePlan
) -> RecordedBuild:
    assert project_context.database is not None and node_plan.facts.record is not None
    snapshot = RunQueries(project_context.database).snapshots_of([build.run_id]).get(build.run_id)
    return RecordedBuild(
        **dict(build),
        short_run_id=build.run_id[:SHORT_ID_CHARS],
        snapshot=project_context.based_on,
        built_in=snapshot.id if snapshot else None,
        build_ms=node_plan.facts.record.build_ms,
    )


def _fingerprint(node_plan: NodePlan, entry: PlanEntry) -> FingerprintDiff:
    now, record = node_plan.facts.code.fingerprint, node_plan.facts.record
    before = record.fingerprint if record else None
    parts, summary = [], "There is no recorded build to compare with."
    if before is not None:
        changed, undecided = now.compare(before)
        parts = [
            FingerprintPart(name=name, changed=None if name in undecided else name in changed)
            for name in sorted({*now.components, *before.components, *changed})
        ]
        summary = "The same as in its recorded build."
        if changed:
            summary = "It has changed. ODS keeps only digests, so `git diff` has the edit."
        elif undecided:
            summary = f"It takes a compile to compare: {', '.join(undecided)}."
    return FingerprintDiff(
        compared=before is not None,
        before=entry.before,
        after=entry.after,
        components=parts,
        summary=summary,
    )


def _relation(node_plan: NodePlan) -> RelationCheck:
    relation = node_plan.facts.relation
    if node_plan.node.is_test:
        return RelationCheck(status="not_needed", note="A test has no relation.")
    if node_plan.facts.record and relation == "missing":
        return RelationCheck(status="missing", note="It was gone when ODS last looked.")
    if relation == "replaced":
        return RelationCheck(status="replaced", note="Something other than ODS has rebuilt it.")
    if node_plan.decision.action is not Action.REUSE:
        return RelationCheck(status="not_needed", note="No check is needed, since it builds.")
    note = "Not checked here. A run, or a dry run, makes sure that it is still there."
    return RelationCheck(status="not_checked", note=note)


def _sources(evidence: Iterable[GradedEvidence]) -> Iterator[SourceRead]:
    by_subject: dict[str, dict[str, GradedEvidence]] = defaultdict(dict)
    for each in evidence:
        by_subject[each.subject][each.kind] = each
    for subject, kinds in by_subject.items():
        if version := kinds.get("source_data_version"):
            skipped = kinds.get("source_version_skipped")
            yield SourceRead(
                node=subject,
                name=version.subject_name,
                version=version.value,
                strategy=kinds["source_version_strategy"].value,
                origin=kinds["source_version_origin"].value,
                grade=version.grade,
                usable=version.value is not None,
                skipped=[skipped.value] if skipped and skipped.value else [],
            )


def _readers(project_context: ProjectContext, node: str) -> Iterator[str]:
    """An ephemeral model has no decision, so its own readers stand for it."""
    for child in project_context.project.children[node]:
        yield from (
            _readers(project_context, child)
            if project_context.project.nodes[child].is_ephemeral
            else [child]
        )


def _neighbours(project_context: ProjectContext, ids: Iterable[str]) -> list[Neighbour]:
    found = (project_context.node_plans.get(node) for node in dict.fromkeys(ids))
    neighbours = [
        Neighbour(
            node=each.node.id,
            name=_name(project_context, each.node.id),
            action=each.decision.action,
            decision=f"{each.decision.action}: {each.decision.reasons[0].code}",
            builds=each.builds,
        )
        for each in found
        if each and not each.node.is_test
    ]
    return sorted(neighbours, key=lambda each: (each.action is Action.REUSE, each.name))


def _chain(explanation: Explanation, depth: int, seen: set[str]) -> Iterator[ChainLink]:
    entry = explanation.entry
    yield ChainLink(
        depth=depth,
        node=entry.node,
        name=entry.name,
        action=entry.action,
        repeated=entry.node in seen,
        reasons=[reason.message for reason in entry.reasons],
        changed=entry.changed_components,
    )
    seen.add(entry.node)
    for cause in explanation.causes:
        yield from _chain(cause, depth + 1, seen)

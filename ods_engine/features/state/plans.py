"""Shows the offline forecast, which asks no warehouse, as a plan, an explanation or a graph."""

import shlex
from collections.abc import Sequence
from typing import Literal

from ods_engine.context.project_context import ProjectContext
from ods_engine.planning.node_plan import NodePlan
from ods_engine.planning.plan_entries import make_plan, plan_entry
from ods_engine.planning.policies import policy_for, uses_dbt_state
from ods_engine.project.graph import Project
from ods_engine.project.node import Node, loaded_at
from ods_engine.project.selection import exact_selector, select_offline
from ods_engine.results.plan import (
    Action,
    ExplainReport,
    Explanation,
    GraphNode,
    GraphReport,
    LastBuild,
    LoadedAt,
    ModelPolicy,
    PlanReport,
    PoliciesReport,
    Question,
    SourcePolicy,
)
from ods_engine.runs.savings import savings_of
from ods_engine.utils.diagram_escaping import dot_label, mermaid_text
from ods_engine.utils.durations import format_duration

#: Past this depth a chain of causes is cut; `explain` on its last node goes on from there.
MAX_CAUSE_DEPTH = 60


def plan(context: ProjectContext, select: Sequence[str]) -> PlanReport:
    """Lists what would be built and reused, with the dbt command that builds the same."""
    shown = _selected(context, select)
    entries = (plan_entry(context.planner, each) for each in shown)
    building = [each.node for each in shown if each.builds and not each.node.is_test]
    savings = savings_of(shown)
    freshness, settings = context.warehouse_state.freshness, context.settings
    selectors = (_short_selector(context.project, node) for node in building)
    return PlanReport(
        target_dir=settings.show(settings.target_dir),
        state_db=settings.store.display,
        scope=context.scope,
        based_on=context.based_on,
        recorded_target=context.last_run.target if context.last_run else None,
        sources_file=settings.show(freshness.path) if freshness else None,
        build=savings.built,
        reuse=savings.reused,
        savings=savings,
        dbt_command=shlex.join(["dbt", "build", "--select", *selectors]) if building else None,
        plan=make_plan(context.planner, entries, context.based_on),
        warnings=context.warnings,
    )


def explain(context: ProjectContext, name: str, question: Question) -> ExplainReport:
    """Says whether one node would be built, with the chain of causes above it."""
    plans = context.node_plans
    node = context.project.find(name, (each.node for each in plans.values()))
    plan, label = plans[node.id], context.project.label(node)
    verb = "run" if node.is_test else "be built"
    verdict = f"{label} would {verb if plan.builds else 'be reused'}"
    if question == "why_skip" and plan.builds:
        verdict = f"{label} isn't reused: it would {verb}"
    elif question == "why_build" and not plan.builds:
        verdict = f"{label} isn't built: it would be reused"
    return ExplainReport(
        scope=context.scope,
        based_on=context.based_on,
        question=question,
        verdict=verdict,
        explanation=_explanation(context, plan, set(), depth=0),
        last_build=_last_build(context, plan),
        warnings=context.warnings,
    )


def graph(
    context: ProjectContext,
    select: Sequence[str],
    changed_only: bool,
    style: Literal["mermaid", "dot"],
) -> GraphReport:
    """Draws the selected nodes, coloured by whether they would be built."""
    shown = [
        each
        for each in _selected(context, select)
        if not each.node.is_test and (each.builds or not changed_only)
    ]
    nodes = [
        GraphNode(
            node=each.node.id,
            name=context.project.label(each.node),
            action=each.decision.action,
            why=each.decision.reasons[0].message,
        )
        for each in shown
    ]
    numbers = {node.node: number for number, node in enumerate(nodes)}
    edges = [
        (parent.id, each.node.id)
        for each in shown
        for parent in context.project.real_parents(each.node)
        if parent.id in numbers
    ]
    arrows = [(numbers[parent], numbers[child]) for parent, child in edges]
    return GraphReport(
        scope=context.scope,
        format=style,
        changed_only=changed_only,
        nodes=nodes,
        edges=edges,
        text=_mermaid(nodes, arrows) if style == "mermaid" else _dot(nodes, arrows),
    )


def policies(project: Project, target_dir: str, names: Sequence[str]) -> PoliciesReport:
    """Lists the state configs of these models, or of all, and how each source is dated."""
    models = project.of_kind("model", "snapshot")
    chosen = [project.find(name, models) for name in names] or sorted(models, key=lambda n: n.id)
    return PoliciesReport(
        target_dir=target_dir,
        uses_dbt_state=uses_dbt_state(project),
        models=[_model_policy(node) for node in chosen],
        sources=[
            SourcePolicy(unique_id=source.id, loaded_at=_loaded_at(source))
            for source in project.of_kind("source")
        ],
    )


def _model_policy(node: Node) -> ModelPolicy:
    policy = policy_for(node)
    tolerance = format_duration(policy.lag_tolerance_secs)
    return ModelPolicy(unique_id=node.id, lag_tolerance=tolerance, **dict(policy))


def _loaded_at(source: Node) -> LoadedAt:
    kind, value = loaded_at(source) or ("warehouse_metadata", None)
    return LoadedAt.model_validate({"kind": kind, "value": value})


def _selected(context: ProjectContext, select: Sequence[str]) -> list[NodePlan]:
    """With the tests of whatever is selected, as in dbt."""
    ids = select_offline(context.project, select)
    return [
        each
        for each in context.node_plans.values()
        if each.node.id in ids or (each.node.is_test and not ids.isdisjoint(each.node.parents))
    ]


def _short_selector(project: Project, node: Node) -> str:
    """Its bare name, unless that would select more."""
    is_plain = node.name.isidentifier() and project.fqn_part_counts[node.name] == 1
    return node.name if is_plain else exact_selector(node)


def _explanation(
    context: ProjectContext, plan: NodePlan, shown: set[str], depth: int
) -> Explanation:
    entry = plan_entry(context.planner, plan)
    if plan.node.id in shown or not plan.builds or depth == MAX_CAUSE_DEPTH:
        return Explanation(entry=entry)
    shown.add(plan.node.id)
    subjects = dict.fromkeys(reason.subject or "" for reason in plan.decision.reasons)
    causes = [each for s in subjects if (each := context.node_plans.get(s)) and each.builds]
    # A cause that another cause already leads to is shown there.
    indirect = {reason.subject for each in causes for reason in each.decision.reasons}
    direct = [each for each in causes if each.node.id not in indirect] or causes
    return Explanation(
        entry=entry, causes=[_explanation(context, each, shown, depth + 1) for each in direct]
    )


def _last_build(context: ProjectContext, plan: NodePlan) -> LastBuild | None:
    record = plan.facts.record
    if record is None or record.status != "built":
        return None
    children = (context.node_plans.get(c) for c in context.project.children[plan.node.id])
    tests = [each.facts.record for each in children if each and each.node.kind == "test"]
    passes = [
        test
        for test in tests
        if test and test.check and test.check.status in ("pass", "warn") and test.at >= record.at
    ]
    is_tested = bool(tests) and len(passes) == len(tests)
    tested_in = max(passes, key=lambda test: test.at).run_id if is_tested else None
    return LastBuild(run_id=record.run_id, built_at=record.at, tested_in=tested_in)


def _mermaid(nodes: list[GraphNode], arrows: list[tuple[int, int]]) -> str:
    lines = [
        f'  n{i}["{mermaid_text(n.name)}: {n.action}"]:::{n.action}' for i, n in enumerate(nodes)
    ]
    lines += [f"  n{parent} --> n{child}" for parent, child in arrows]
    lines += [f"  classDef {action} fill:{fill},color:#111" for action, fill in _FILLS.items()]
    return "\n".join(["graph LR", *lines, ""])


def _dot(nodes: list[GraphNode], arrows: list[tuple[int, int]]) -> str:
    lines = ["  rankdir=LR;", "  node [shape=box, style=filled];"]
    lines += [
        f'  n{i} [label={dot_label(f"{n.name}: {n.action}")}, fillcolor="{_FILLS[n.action]}"];'
        for i, n in enumerate(nodes)
    ]
    lines += [f"  n{parent} -> n{child};" for parent, child in arrows]
    return "\n".join(["digraph plan {", *lines, "}", ""])


_FILLS = {Action.BUILD: "#ffd9a8", Action.REUSE: "#d5ecd4"}

"""A dry run: the forecast, made exact by compiling what the records can't vouch for."""

from collections.abc import Mapping

from ods_engine.dbt.worker_client import Worker
from ods_engine.planning.assessment import Assessment
from ods_engine.planning.forecast import forecast
from ods_engine.results.plan import ReasonCode
from ods_engine.runs.report import Ending
from ods_engine.runs.workspace import Workspace
from ods_engine.warehouses.probes import Failure

_SETTLED_BY_COMPILE = {ReasonCode.CODE_CHANGED, ReasonCode.CHECKS_CHANGED, ReasonCode.CODE_UNKNOWN}
_PASSES_COLUMNS_ON = {
    ReasonCode.UPSTREAM_CODE_CHANGED,
    ReasonCode.UPSTREAM_CODE_UNKNOWN,
    ReasonCode.UPSTREAM_COLUMNS_CHANGED,
}
_COMPILABLE = {"model", "seed", "snapshot", "test"}


def to_compile(workspace: Workspace, assessments: Mapping[str, Assessment]) -> list[Assessment]:
    def is_wanted(each: Assessment) -> bool:
        may_copy = each.builds and workspace.may_clone and workspace.others.has_any(each.node)
        may_spare = each.node.kind == "model" and bool(each.codes & _PASSES_COLUMNS_ON)
        return _needs_sql(workspace, each) or may_copy or may_spare

    return [
        each for each in assessments.values() if each.node.kind in _COMPILABLE and is_wanted(each)
    ]


def dry_run(
    worker: Worker, ending: Ending, assessments: dict[str, Assessment]
) -> dict[str, Assessment]:
    workspace = ending.ledger.workspace
    context, project, planner = workspace.context, workspace.project, workspace.planner
    renderings, failures = {}, {}
    for each in to_compile(workspace, assessments):
        if context.is_cancelled():
            break
        rendering = worker.compile(
            each.node.id, planner.fingerprinter.needs_timeless_rendering(each.node)
        )
        if not isinstance(rendering, Failure):
            renderings[each.node.id] = rendering
        elif _needs_sql(workspace, each):
            failures[each.node] = rendering.message
    if renderings:
        assessments = forecast(planner, workspace.nodes, renderings)
    for node, message in failures.items():
        text = f"{project.label(node)} doesn't compile: {message}"
        parents = (assessments.get(parent.id) for parent in project.real_parents(node))
        if any(parent and parent.builds for parent in parents):
            context.warn(f"{text}; it may once its parents are built")
        else:
            ending.error = ending.error or text
    if project.has_run_hooks:
        context.warn("run hooks don't run in a dry run; data that they load is not in the plan")
    return assessments


def _needs_sql(workspace: Workspace, assessment: Assessment) -> bool:
    is_compile = workspace.context.invocation.command == "compile"
    return is_compile or bool(assessment.codes & _SETTLED_BY_COMPILE)

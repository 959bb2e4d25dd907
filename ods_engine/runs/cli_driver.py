"""Drives a run with plain dbt commands, for when the worker can't be used.

It can't decide node by node, so it compiles, forecasts, and has dbt build all that may need it.
That is slower and builds more than the worker, and is as safe.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ods_engine.dbt.command_line import DbtCommandLine
from ods_engine.dbt.invocation import displayed
from ods_engine.planning.forecast import forecast
from ods_engine.planning.from_artifacts import (
    as_executed,
    compiled_renderings,
    unwatched,
    without_races,
)
from ods_engine.planning.node_plan import NodePlan
from ods_engine.project.artifacts import NodeResult, RunResults, load_run_results
from ods_engine.project.graph import Project
from ods_engine.project.manifest import load_project
from ods_engine.project.node import Node
from ods_engine.project.project_files import load_settings, newer_file
from ods_engine.project.selection import exact_selector
from ods_engine.runs.context import RunContext
from ods_engine.runs.recorder import RunRecorder
from ods_engine.runs.report import DriverResult
from ods_engine.runs.scope import RunScope
from ods_engine.sql.names import relation_key
from ods_engine.utils.errors import OdsError
from ods_engine.warehouses.probes import ProbeFailure


def run_with_cli(context: RunContext) -> DriverResult:
    """Compiles, plans and builds the selection, and records the results."""
    invocation, dbt = context.invocation, context.command_line()
    manifest = context.settings.target_dir / "manifest.json"
    project = None if invocation.options.compile else _existing_project(context, manifest)
    context.notice("dbt compile --inline: which target dbt builds in")
    target = context.enter_target(dbt, alone=True)
    compile_error = None
    if project is None:
        project, compile_error = _compile(context, dbt, manifest)
    scope = RunScope(context, project, target, dbt, _selection(context, dbt, project))
    context.notice("dbt compile --inline: checking the warehouse")
    scope.probe()
    scope.planner.predicts_columns = False
    recorder = RunRecorder(scope, live=False)
    result = DriverResult(recorder, "cli", command="")
    result.note_other_parents()
    recorder.announce(_forecast(scope, compile_error))
    if invocation.command == "compile" and compile_error:
        result.error = f"dbt compile failed: {compile_error}"
    if not invocation.is_dry and not context.is_cancelled():
        _build(dbt, recorder, result)
        for listener in context.listeners:
            listener.nodes_finished()
    return result


def _existing_project(context: RunContext, manifest: Path) -> Project:
    project = load_project(manifest)
    if edited := newer_file(project, context.settings.project_dir, manifest):
        shown = context.settings.show(edited)
        context.warn(f"`{shown}` is newer than the manifest, so the plan may miss that edit")
    return project


def _compile(
    context: RunContext, dbt: DbtCommandLine, manifest: Path
) -> tuple[Project, str | None]:
    invocation = context.invocation
    context.notice("dbt compile: the code as it is now")
    before = _stamp(manifest)
    refresh = ["--full-refresh"] if invocation.full_refresh else []
    args = ["compile", *invocation.selection_args(), *invocation.place_args(), *refresh]
    done = dbt.run(args, displayed(args))
    error = context.redactor.line(done.error) if done.status else None
    if _stamp(manifest) == before or context.is_cancelled():
        raise context.dbt_failure(error or "it wrote no manifest")
    return load_project(manifest), error


def _selection(context: RunContext, dbt: DbtCommandLine, project: Project) -> set[str]:
    has_default = context.settings.project_dir.joinpath("selectors.yml").exists()
    takes_all = context.invocation.options.indirect_selection != "empty"
    if takes_all and not context.invocation.selection_args() and not has_default:
        return set(project.nodes)
    context.notice("dbt ls: what is selected")
    selected = dbt.selected()
    if isinstance(selected, ProbeFailure):
        raise context.dbt_failure(selected.message)
    return selected


def _forecast(scope: RunScope, compile_error: str | None) -> dict[str, NodePlan]:
    context, planner, nodes = scope.context, scope.planner, scope.nodes
    if compile_error:
        context.warn(f"dbt compile failed, so the whole selection is built: {compile_error}")
        why = "dbt compile failed, so nothing can be compared"
        return forecast(planner, nodes, forced=dict.fromkeys((node.id for node in nodes), why))
    renderings = compiled_renderings(nodes)
    if not context.invocation.options.compile and _compiled_with_other_vars(context):
        context.warn("the artifacts were compiled with other vars, so their SQL is not used")
        renderings = {}
    plans = forecast(planner, nodes, renderings)
    forced = {}
    for each in plans.values():
        if each.has_recorded_failure:
            # dbt blocks a failed test's children only when it sees the failure itself.
            forced[each.node.id] = "it failed last time"
        elif each.runs_only_hooks:
            forced[each.node.id] = "its hooks run on any reuse, which takes the worker"
        elif each.builds and each.node.kind == "unit_test":
            forced[each.node.parents[0]] = "dbt runs a unit test only along with its model"
    is_idle = not forced and not any(each.builds for each in plans.values())
    skips_hooks = is_idle and context.settings.values.state.skip_hooks_when_idle
    if scope.project.has_run_hooks and not skips_hooks:
        why = "run hooks can load data, and without the worker ODS can't look after them"
        forced = dict.fromkeys(plans, why)
    return forecast(planner, nodes, renderings, forced) if forced else plans


def _compiled_with_other_vars(context: RunContext) -> bool:
    with suppress(OdsError):
        last = load_run_results(context.settings.target_dir / "run_results.json")
        return bool((last.args.get("vars") or {}) != context.invocation.vars)
    return bool(context.invocation.vars)


def _build(dbt: DbtCommandLine, recorder: RunRecorder, ended: DriverResult) -> None:
    scope, context = recorder.run_scope, recorder.context
    held = scope.held_back
    building = [a for a in recorder.decisions.values() if a.builds and a.node.id not in held]
    run_results = _invoke(dbt, recorder, ended, building) if building else None
    file_stamps = _file_stamps(scope)
    results = run_results.results if run_results else {}
    ran = _project_that_ran(scope, run_results) if run_results else None
    if ran is not None:
        context.notice("dbt compile --inline: looking at what was built")
        # Even a stopped run probes, or what it finished could never be recognised.
        dbt.is_cancelled = lambda: False
        views = scope.views_at_risk(recorder.started)
        scope.observer.after_build([each.node for each in building], also=views)
        _invalidate_unproven(scope, building, results, file_stamps)
        ended.note_dropped(views)
        # What the nodes consumed was read before they ran. Nothing seen later may stand for it.
        scope.warehouse_state.views_invalidated_at = None
        scope.planner.probe = None
    # Relations were probed only now, so another node's hook may have changed one since.
    written = scope.planner.inputs.written_by_hooks
    hooked = {key for each in building for key in written(each.facts.code) - {each.node.key}}
    for node in scope.nodes:
        if not recorder.decisions[node.id].builds:
            recorder.reuse(recorder.decisions[node.id])
        elif result := results.get(node.id):
            is_known = ran is not None and _update_facts(recorder, node, ran, results)
            # A skip with a message is a fail-fast stop, which may have interrupted the node.
            untouched = result.status == "skipped" and not result.message
            recorder.finish(
                node, result, untouched=untouched, verified=is_known and node.key not in hooked
            )
    recorder.invalidate_moved_inputs()


def _file_stamps(scope: RunScope) -> list[tuple[int, int] | None]:
    file = scope.target.file
    return [_stamp(file), _stamp(file.with_name(f"{file.name}.wal"))] if file else []


def _invalidate_unproven(
    scope: RunScope,
    building: list[NodePlan],
    results: Mapping[str, NodeResult],
    file_stamps: list[tuple[int, int] | None],
) -> None:
    """Drops the versions of tables that someone else may have written since their build.

    A table is probed only after dbt has ended, so it takes proof that nobody wrote meanwhile.
    """
    if file_stamps and file_stamps == _file_stamps(scope):
        return
    state = scope.warehouse_state
    rows = {
        node.relation: results[node.id].adapter_response.get("rows_affected")
        for node in (each.node for each in building)
        if node.id in results and node.relation and not state.is_left_to_ods(node.relation)
        if (seen := state.observations.get(str(node.key))) and seen.kind == "table" and seen.signal
    }
    unproven_names = rows.keys() - scope.observer.written_once(rows)
    for key in map(relation_key, unproven_names):
        unproved = dict.fromkeys(("signal", "storage", "contents"))
        state.observations[key] = state.observations[key].model_copy(update=unproved)


def _invoke(
    dbt: DbtCommandLine, recorder: RunRecorder, result: DriverResult, building: list[NodePlan]
) -> RunResults | None:
    context, scope = recorder.context, recorder.run_scope
    invocation, nodes = context.invocation, [each.node for each in building]
    selection, env = invocation.selection_args(), {}
    if len(nodes) < len(scope.nodes) or scope.dropped:
        tested = (scope.project.nodes[n.parents[0]] for n in nodes if n.kind == "unit_test")
        nodes += [model for model in tested if model.is_ephemeral]
        selection = ["--select", *map(exact_selector, nodes)]
        env = {"DBT_INDIRECT_SELECTION": "empty"}
    args = invocation.build_args(selection)
    # A test's selector can hold the values that it accepts.
    handles = {exact_selector(node): node.public_id for node in nodes if node.is_test}
    result.command = displayed([handles.get(word, word) for word in args])
    context.notice(f"dbt {invocation.dbt_command}: {len(building)} nodes and tests")
    recorder.start(building)
    context.flush_journal(now=True)
    path = context.settings.target_dir / "run_results.json"
    before = _stamp(path)
    done = dbt.run(args, result.command, **env)
    result.dbt_failed = done.status != 0
    if _stamp(path) == before:
        result.error = context.redactor.line(done.error)
        return None
    run_results = load_run_results(path)
    recorder.run = recorder.run.model_copy(update={"invocation_id": run_results.invocation_id})
    return run_results


def _project_that_ran(scope: RunScope, run_results: RunResults) -> Project | None:
    """Loads the manifest of the build, unless its macros, vars or flags differ from the plan's."""
    context = scope.context
    try:
        ran = load_project(context.settings.target_dir / "manifest.json")
    except OdsError:
        return None
    settings = load_settings(context.settings.project_dir, context.invocation.vars)
    is_same = ran.macros == scope.project.macros and settings == context.project_settings
    is_same = is_same and not context.invocation.unexpected_flags(run_results.args)
    return ran if is_same and ran.invocation_id == run_results.invocation_id else None


def _update_facts(
    recorder: RunRecorder, node: Node, ran: Project, results: Mapping[str, NodeResult]
) -> bool:
    """Swaps predictions for what really ran. False if the node was edited since it was planned."""
    planner, decided = recorder.run_scope.planner, recorder.decisions[node.id]
    for planned in (node, *planner.project.inlined_ancestry(node)):
        real = ran.nodes.get(planned.id)
        if real is None or _definition(real) != _definition(planned):
            return False
    for listener in recorder.context.listeners:
        listener.node_compiled(node.id, ran.nodes[node.id].compiled_code)
    fresh = planner.assess(node, as_executed(ran.nodes[node.id]))
    if node.kind == "seed" and fresh.facts.code.fingerprint != decided.facts.code.fingerprint:
        return False
    facts = replace(
        fresh.facts,
        inputs=without_races(planner.project, fresh, results),
        record=decided.facts.record,
        relation=decided.facts.relation,
        changed_properties=decided.facts.changed_properties,
    )
    ran_as = unwatched(planner, replace(decided, facts=facts))
    recorder.decisions[node.id] = planner.after_hooks(ran_as, can_look=False)
    return True


def _definition(node: Node) -> tuple[object, ...]:
    keys = ("raw_code", "config", "test_metadata", "given", "expect", "overrides")
    return (node.parents, *(node.manifest_entry.get(key) for key in keys))


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_mtime_ns, stat.st_size
    return None

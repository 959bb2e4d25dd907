"""Drives plain dbt commands, and builds what the forecast says. Slower than the gate, as safe."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ods_engine.dbt.invocation import displayed
from ods_engine.dbt.plain import PlainDbt
from ods_engine.errors import OdsError
from ods_engine.planning.assessment import Assessment
from ods_engine.planning.forecast import forecast
from ods_engine.project.artifacts import NodeResult, RunResults, load_run_results
from ods_engine.project.graph import Node, Project
from ods_engine.project.manifest import load_project
from ods_engine.project.selection import exact_selector
from ods_engine.project.settings import load_settings, newer_file
from ods_engine.runs.artifacts import as_executed, compiled_renderings, unwatched, without_races
from ods_engine.runs.context import RunContext
from ods_engine.runs.ledger import Ledger
from ods_engine.runs.report import Ending
from ods_engine.runs.workspace import Workspace
from ods_engine.sql.names import relation_key
from ods_engine.warehouses.probes import Failure


def run_plain(context: RunContext, program: Path) -> Ending:
    invocation = context.invocation
    dbt = PlainDbt(
        program, invocation, context.redactor, context.dbt_line, context.watch, context.is_cancelled
    )
    manifest = context.settings.target_dir / "manifest.json"
    project = None if invocation.options.compile else _existing_project(context, manifest)
    context.notice("dbt compile --inline: which target dbt builds in")
    target = context.enter_target(dbt, alone=True)
    compile_error = None
    if project is None:
        project, compile_error = _compile(context, dbt, manifest)
    workspace = Workspace(context, project, target, dbt, _selection(context, dbt, project))
    context.notice("dbt compile --inline: checking the warehouse")
    workspace.look()
    workspace.planner.foresees_columns = False
    ledger = Ledger(workspace, live=False)
    ending = Ending(ledger, "cli", command="")
    ending.note_other_parents()
    ledger.announce(_forecast(workspace, compile_error))
    if invocation.command == "compile" and compile_error:
        ending.error = f"dbt compile failed: {compile_error}"
    if not invocation.is_dry and not context.is_cancelled():
        _build(dbt, ledger, ending)
        context.health.count_nulls()
    return ending


def _existing_project(context: RunContext, manifest: Path) -> Project:
    project = load_project(manifest)
    if edited := newer_file(project, context.settings.project_dir, manifest):
        shown = context.settings.show(edited)
        context.warn(f"`{shown}` is newer than the manifest, so the plan may miss that edit")
    return project


def _compile(context: RunContext, dbt: PlainDbt, manifest: Path) -> tuple[Project, str | None]:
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


def _selection(context: RunContext, dbt: PlainDbt, project: Project) -> set[str]:
    has_default = context.settings.project_dir.joinpath("selectors.yml").exists()
    takes_all = context.invocation.options.indirect_selection != "empty"
    if takes_all and not context.invocation.selection_args() and not has_default:
        return set(project.nodes)
    context.notice("dbt ls: what is selected")
    selected = dbt.selected()
    if isinstance(selected, Failure):
        raise context.dbt_failure(selected.message)
    return selected


def _forecast(workspace: Workspace, compile_error: str | None) -> dict[str, Assessment]:
    context, planner, nodes = workspace.context, workspace.planner, workspace.nodes
    if compile_error:
        context.warn(f"dbt compile failed, so the whole selection is built: {compile_error}")
        why = "dbt compile failed, so nothing can be compared"
        return forecast(planner, nodes, forced=dict.fromkeys((node.id for node in nodes), why))
    renderings = compiled_renderings(nodes)
    if not context.invocation.options.compile and _compiled_with_other_vars(context):
        context.warn("the artifacts were compiled with other vars, so their SQL is not used")
        renderings = {}
    assessments = forecast(planner, nodes, renderings)
    forced = {}
    for each in assessments.values():
        if each.has_recorded_failure:
            # dbt blocks a failed test's children only when it sees the failure itself.
            forced[each.node.id] = "it failed last time"
        elif each.runs_only_hooks:
            forced[each.node.id] = "its hooks run on any reuse, which takes the worker"
        elif each.builds and each.node.kind == "unit_test":
            forced[each.node.parents[0]] = "dbt runs a unit test only along with its model"
    is_idle = not forced and not any(each.builds for each in assessments.values())
    skips_hooks = is_idle and context.settings.option("state.skip_hooks_when_idle")
    if workspace.project.has_run_hooks and not skips_hooks:
        why = "run hooks can load data, and without the worker ODS can't look after them"
        forced = dict.fromkeys(assessments, why)
    return forecast(planner, nodes, renderings, forced) if forced else assessments


def _compiled_with_other_vars(context: RunContext) -> bool:
    with suppress(OdsError):
        last = load_run_results(context.settings.target_dir / "run_results.json")
        return bool((last.args.get("vars") or {}) != context.invocation.vars)
    return bool(context.invocation.vars)


def _build(dbt: PlainDbt, ledger: Ledger, ending: Ending) -> None:
    workspace, context = ledger.workspace, ledger.context
    held = context.health.held
    building = [a for a in ledger.decisions.values() if a.builds and a.node.id not in held]
    run_results = _invoke(dbt, ledger, ending, building) if building else None
    file_stamps = _file_stamps(workspace)
    results = run_results.results if run_results else {}
    ran = _project_that_ran(workspace, run_results) if run_results else None
    if ran is not None:
        context.notice("dbt compile --inline: looking at what was built")
        # Even a stopped run looks, or what it finished could never be recognised.
        dbt.is_cancelled = lambda: False
        views = workspace.views_at_risk(ledger.started)
        workspace.observer.after_build([each.node for each in building], also=views)
        _doubt_late_looks(workspace, building, results, file_stamps)
        ending.note_dropped(views)
        # What the nodes consumed was read before they ran. Nothing seen later may stand for it.
        workspace.world.views_doubted_at = None
        workspace.planner.probe = None
    # Relations were looked at only now, so another node's hook may have changed one since.
    written = workspace.planner.inputs.written_by_hooks
    hooked = {key for each in building for key in written(each.facts.code) - {each.node.key}}
    for node in workspace.nodes:
        if not ledger.decisions[node.id].builds:
            ledger.reuse(ledger.decisions[node.id])
        elif result := results.get(node.id):
            is_known = ran is not None and _update_facts(ledger, node, ran, results)
            # A skip with a message is a fail-fast stop, which may have interrupted the node.
            untouched = result.status == "skipped" and not result.message
            ledger.finish(
                node, result, untouched=untouched, vouched=is_known and node.key not in hooked
            )
    ledger.doubt_moved_inputs()


def _file_stamps(workspace: Workspace) -> list[tuple[int, int] | None]:
    file = workspace.target.file
    return [_stamp(file), _stamp(file.with_name(f"{file.name}.wal"))] if file else []


def _doubt_late_looks(
    workspace: Workspace,
    building: list[Assessment],
    results: Mapping[str, NodeResult],
    file_stamps: list[tuple[int, int] | None],
) -> None:
    """A table is seen only after dbt has ended, so it takes proof that nobody wrote meanwhile."""
    if file_stamps and file_stamps == _file_stamps(workspace):
        return
    world = workspace.world
    rows = {
        node.relation: results[node.id].adapter_response.get("rows_affected")
        for node in (each.node for each in building)
        if node.id in results and node.relation and not world.is_left_to_ods(node.relation)
        if (seen := world.observations.get(str(node.key))) and seen.kind == "table" and seen.signal
    }
    doubted = rows.keys() - workspace.observer.written_once(rows)
    for key in map(relation_key, doubted):
        unproved = dict.fromkeys(("signal", "storage", "contents"))
        world.observations[key] = world.observations[key].model_copy(update=unproved)


def _invoke(
    dbt: PlainDbt, ledger: Ledger, ending: Ending, building: list[Assessment]
) -> RunResults | None:
    context, workspace = ledger.context, ledger.workspace
    invocation, nodes = context.invocation, [each.node for each in building]
    selection, env = invocation.selection_args(), {}
    if len(nodes) < len(workspace.nodes) or workspace.dropped:
        tested = (workspace.project.nodes[n.parents[0]] for n in nodes if n.kind == "unit_test")
        nodes += [model for model in tested if model.is_ephemeral]
        selection = ["--select", *map(exact_selector, nodes)]
        env = {"DBT_INDIRECT_SELECTION": "empty"}
    args = invocation.build_args(selection)
    # A test's selector can hold the values that it accepts.
    handles = {exact_selector(node): node.public_id for node in nodes if node.is_test}
    ending.command = displayed([handles.get(word, word) for word in args])
    context.notice(f"dbt {invocation.dbt_command}: {len(building)} nodes and tests")
    ledger.start(building)
    context.flush_journal(now=True)
    path = context.settings.target_dir / "run_results.json"
    before = _stamp(path)
    done = dbt.run(args, ending.command, **env)
    ending.dbt_failed = done.status != 0
    if _stamp(path) == before:
        ending.error = context.redactor.line(done.error)
        return None
    run_results = load_run_results(path)
    ledger.run = ledger.run.model_copy(update={"invocation_id": run_results.invocation_id})
    return run_results


def _project_that_ran(workspace: Workspace, run_results: RunResults) -> Project | None:
    """None when its macros, vars or flags are not the ones that were planned with."""
    context = workspace.context
    try:
        ran = load_project(context.settings.target_dir / "manifest.json")
    except OdsError:
        return None
    settings = load_settings(context.settings.project_dir, context.invocation.vars)
    is_same = ran.macros == workspace.project.macros and settings == context.project_settings
    is_same = is_same and not context.invocation.unexpected_flags(run_results.args)
    return ran if is_same and ran.invocation_id == run_results.invocation_id else None


def _update_facts(
    ledger: Ledger, node: Node, ran: Project, results: Mapping[str, NodeResult]
) -> bool:
    """Swaps predictions for what really ran. False if the node was edited since it was planned."""
    planner, decided = ledger.workspace.planner, ledger.decisions[node.id]
    for planned in (node, *planner.project.inlined_ancestry(node)):
        real = ran.nodes.get(planned.id)
        if real is None or _definition(real) != _definition(planned):
            return False
    ledger.context.lineage.compiled(node.id, ran.nodes[node.id].compiled_code)
    fresh = planner.assess(node, as_executed(ran.nodes[node.id]))
    if node.kind == "seed" and fresh.facts.code.fingerprint != decided.facts.code.fingerprint:
        return False
    facts = replace(
        fresh.facts,
        inputs=without_races(planner.project, fresh, results),
        record=decided.facts.record,
        relation=decided.facts.relation,
        changed_fittings=decided.facts.changed_fittings,
    )
    ran_as = unwatched(planner, replace(decided, facts=facts))
    ledger.decisions[node.id] = planner.after_hooks(ran_as, can_look=False)
    return True


def _definition(node: Node) -> tuple[object, ...]:
    keys = ("raw_code", "config", "test_metadata", "given", "expect", "overrides")
    return (node.parents, *(node.raw.get(key) for key in keys))


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_mtime_ns, stat.st_size
    return None

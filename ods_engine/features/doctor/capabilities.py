"""Checks of what ODS can know in this project, and so of what it must build on every run."""

from collections import defaultdict
from collections.abc import Iterator

from ods_engine.context.project_context import ProjectContext
from ods_engine.features.doctor.check_result import DoctorResult, fact, finding, ok, some
from ods_engine.planning.declaration_advice import (
    append_only_advice,
    only_ods_writes_advice,
    unverified_nodes,
    unversioned_sources,
)
from ods_engine.planning.node_plan import NodePlan
from ods_engine.planning.warehouse_state import (
    TIME,
    UNTRACKED,
    USED_STAMP,
    VOLATILE,
    WarehouseState,
    is_relation,
)
from ods_engine.project.node import is_loaded_by_plugin, loaded_at
from ods_engine.results.plan import ReasonCode
from ods_engine.warehouses.probe_context import NO_LOAD_TIME
from ods_engine.warehouses.registry import warehouse_for

_AS_LOGIC = "use `current_date`, or set the model's `evaluate_volatile_sql` state config to false"
_PER_RUN = {"invocation_id", "thread_id", "random", "modules.datetime"}
#: By a part of the reason that a node always runs.
_ALWAYS = {
    "stores its failures": "turn `store_failures` off",
    "overrides": "remove the override, if dbt's own will do",
    "materialization": "use table, view or incremental, if one will do",
    "strategy": "use one of dbt's own incremental strategies, if one will do",
    "Python model": "read its inputs only through `dbt.ref` and `dbt.source`",
    "own table": "make it incremental",
    "hooks run on any reuse": "turn `execute_hooks_on_any_reuse` off",
}


def relation_existence(state: WarehouseState) -> DoctorResult:
    """Checks that ODS would notice if someone else changed a relation that it built."""
    project = state.project
    adapter = fact("adapter", project.adapter or "none", "manifest")
    nodes = unverified_nodes(state, project.buildable)
    if not warehouse_for(project.adapter).has_table_versions and not state.observations:
        nodes = [n for n in project.buildable if not state.declared.has_no_other_writer(n)]
    if not nodes:
        return ok("before a reuse, ODS checks that the relation is the one that it built", adapter)
    return finding(
        "ODS-W0602",
        f"{len(nodes)} of the relations could be changed without ODS noticing, so they build",
        only_ods_writes_advice(state, nodes),
        adapter,
    )


def relation_versions(state: WarehouseState) -> DoctorResult:
    """Checks that ODS has a way to tell when each source has new data."""
    project = state.project
    adapter = fact("adapter", project.adapter or "none", "manifest")
    sources, warehouse = project.of_kind("source"), warehouse_for(project.adapter)
    if not sources:
        return ok("the project has no sources", adapter)
    how = (
        "the warehouse's metadata"
        if warehouse.catalog and warehouse.bills_scans
        else "a scan of their rows"
    )
    lacking = unversioned_sources(state, project.nodes.values())
    if not warehouse.has_table_versions:
        how = "their load times"
        lacking = [s for s in sources if not (state.declared.is_append_only(s) and loaded_at(s))]
    if not lacking:
        return ok(f"sources' versions come from {how}; --connect tries each", adapter)
    bare = [project.label(source) for source in lacking if loaded_at(source) is None]
    return finding(
        "ODS-W0601",
        f"{len(lacking)} of {len(sources)} sources have no version, so the tables that read them "
        "build on every run",
        append_only_advice(state, lacking),
        adapter,
        fact("missing_capability", "relation_versions"),
        *([fact("sources_without_loaded_at_field", some(bare))] if bare else []),
    )


def reuse(context: ProjectContext) -> DoctorResult:
    """Finds the nodes that build on every run, with why and how to stop it."""
    project = context.project
    causes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    unread = []
    for each in context.node_plans.values():
        for cause in dict.fromkeys(_causes(context, each)):
            causes[cause].append(each.node.id)
        if each.node.kind == "model" and each.facts.code.reads is None and not each.facts.record:
            unread.append(project.label(each.node))
    if causes:
        roots = {node for nodes in causes.values() for node in nodes}
        below = sum(project.nodes[node].is_buildable for node in project.descendants(roots) - roots)
        message = f"{len(roots)} node{' runs' if len(roots) == 1 else 's run'} every time"
        evidence = [
            fact(
                some(project.label(project.nodes[node]) for node in nodes),
                why,
                f"to stop it: {fix}",
            )
            for (why, fix), nodes in causes.items()
        ]
        message += f", and can make {below} more below them build" if below else ""
        hint = "none of this is unsafe; it only costs time"
        return finding("ODS-W0608", message, hint, *evidence)
    if unread:
        message = f"ODS has not seen the SQL of {len(unread)} models, so it can't tell yet"
        return finding(
            "ODS-U0609", message, "run `ods state compile`", fact("models", some(unread))
        )
    return ok("nothing has to build on every run")


def _causes(context: ProjectContext, plan: NodePlan) -> Iterator[tuple[str, str]]:
    """Yields why a node builds even if nothing changes, each time with how to stop that."""
    node, facts = plan.node, plan.facts
    code, record = facts.code, facts.record
    forced = facts.forced if facts.forced and facts.forced.code is ReasonCode.ALWAYS_RUNS else None
    for why in filter(None, [code.always, forced.message if forced else None]):
        yield why, next((fix for part, fix in _ALWAYS.items() if part in why), "there is no way")
    if not facts.policy.reuse_allowed:
        yield f"ODS can't honour {', '.join(facts.policy.unknown)}", "correct that config"
    ignored = code.fingerprint.ignored_changes
    if not ignored.rendering:
        reads_it = context.planner.fingerprinter.reads_start_time(node) and not ignored.start_time
        query = record.analysis.query if record else None
        if reads_it and query and query.start_offset is None:
            why = "its code does more with run_started_at than stamp rows, so its SQL can differ"
            yield why, 'use only its date, or set state.run_started_at = "logic"'
        if code.run_time in _PER_RUN:
            why = f"its code reads {code.run_time}, so its SQL can differ on each run"
            yield why, "keep it out of the SQL, or set the `compare_unrendered_code` state config"
    # A recorded run never looked at the warehouse, so its gaps say nothing.
    probed = record if record and record.status == "built" and record.identity else None
    if probed and node.hooks and probed.analysis.hooks is None:
        yield "a hook queries the warehouse while it renders", "make the hook plain SQL"
    inputs = probed.inputs if probed else {}
    if code.reads is not None and not probed:
        inputs = {key: version for key, version in facts.inputs.items() if not is_relation(key)}
    if UNTRACKED in inputs:
        why = f"ODS can't follow what it reads: {inputs[UNTRACKED].why}"
        yield why, "write that part in plain SQL over refs and sources"
    if USED_STAMP in facts.inputs:
        yield str(facts.inputs[USED_STAMP].why), "let its readers only pass that column on"
    if (
        probed
        and probed.may_change_again
        and ReasonCode.MAY_CHANGE_AGAIN in {r.code for r in probed.reasons}
    ):
        yield "each run has changed it, or what its hooks write", "make a second run change nothing"
    if facts.needs_only_shapes:
        return
    if TIME in inputs and not node.is_test:
        yield "the current time can decide its rows", _AS_LOGIC
    if VOLATILE in inputs and facts.policy.evaluate_volatile_sql:
        yield "it reads the time or a random value", "turn `evaluate_volatile_sql` off"
    for key, version in inputs.items():
        if not is_relation(key) or version.data is not None:
            continue
        owner = context.project.by_key.get(key)
        if owner is None:
            yield f"{key} has no data version", f"make it a source; {NO_LOAD_TIME}"
        elif owner.kind == "source":
            why = str(version.why).removesuffix(f"; {NO_LOAD_TIME}")
            fix = "load it outside dbt" if is_loaded_by_plugin(owner) else NO_LOAD_TIME
            yield f"{context.project.label(owner)} has no data version: {why}", fix

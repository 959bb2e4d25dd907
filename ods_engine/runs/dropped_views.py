"""Names the views that a run which stopped midway has left dropped. It needs no store."""

import logging
import shlex
import time
from collections.abc import Collection, Sequence

from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.project.node import Node
from ods_engine.runs.recorder import RunRecorder
from ods_engine.sql.names import TableName, relation_key
from ods_engine.utils.digests import digest
from ods_engine.warehouses.catalog_lookup import CatalogLookup
from ods_engine.warehouses.probe_context import ProbeContext
from ods_engine.warehouses.registry import warehouse_for

_PROBE_SECS = 20
_VIEWS = ("view", "materialized_view")
_log = logging.getLogger(__name__)


def dropped_views(recorder: RunRecorder) -> tuple[list[str], str | None]:
    """Returns the ids of the views that are known to be gone, and a message if any may be."""
    if not recorder.run_scope.warehouse_state.session.binds_views:
        return [], None
    project = recorder.run_scope.project
    at_risk = _views_over(recorder, recorder.started)
    if not at_risk:
        return [], None
    # dbt drops the old table last, and the server can finish that after dbt has gone.
    backups: dict[str, TableName] = {
        node.id: (*node.relation[:-1], f"{node.relation[-1]}__dbt_backup")
        for node in project.in_order(recorder.started - recorder.built)
        if node.relation and not node.is_test
    }
    recorder.context.notice(f"checking whether these views still exist: {_names(at_risk)}")
    kinds = _relation_kinds(
        recorder, [*(view.relation for view in at_risk if view.relation), *backups.values()]
    )
    swapping = {
        node for node, name in backups.items() if kinds.get(relation_key(name)) != "missing"
    }
    doomed = {view.id for view in _views_over(recorder, swapping)}
    gone = [view for view in at_risk if kinds.get(view.key or "") == "missing"]
    unsure = [
        view
        for view in at_risk
        if view not in gone and (view.id in doomed or view.key not in kinds)
    ]
    claims = [
        f"{verb} {_names(views)}"
        for verb, views in (("dropped", gone), ("may have dropped", unsure))
        if views
    ]
    if not claims:
        return [], None
    target = recorder.context.settings.target
    options = ["--select", *(view.name for view in (*gone, *unsure))]
    options += ["--target", target] if target else []
    vars_too = " with the same --vars" if recorder.context.invocation.vars else ""
    return [view.id for view in gone], (
        f"the warehouse {' and '.join(claims)} along with a rebuilt parent; "
        f"to restore those views, run `ods state build {shlex.join(options)}`{vars_too}"
    )


def _views_over(recorder: RunRecorder, rebuilt: Collection[str]) -> list[Node]:
    """The views that CASCADE reaches from these nodes, less those that were built again."""
    scope = recorder.run_scope
    project, reached, views = scope.project, set(rebuilt), []
    for node in project.in_order(project.nodes):
        decision = recorder.decisions.get(node.id)
        record = (
            decision.facts.record if decision else scope.warehouse_state.records.get(node.key or "")
        )
        is_view = node.materialized in _VIEWS or bool(record and record.is_view)
        # A source can be the table of a model.
        parents = (project.by_key.get(each.key or "", each) for each in project.real_parents(node))
        if is_view and any(parent.id in reached for parent in parents):
            reached.add(node.id)
            if node.id not in recorder.built and node.id not in scope.deferred:
                views.append(node)
    return views


def _relation_kinds(recorder: RunRecorder, names: Sequence[TableName]) -> dict[str, str]:
    """By key, the kind of each relation that a new dbt process could find out about in time."""
    scope, deadline = recorder.run_scope, time.monotonic() + _PROBE_SECS
    warehouse = warehouse_for(scope.project.adapter)
    state = WarehouseState(scope.project, {}, checked=True, session=scope.warehouse_state.session)
    try:
        dbt = recorder.context.command_line(quiet=True)
        dbt.is_cancelled = lambda: time.monotonic() > deadline
        connection = warehouse.without_lock_waits(dbt)
        probing = ProbeContext(state, connection, warehouse.catalog, digest, _log.info)
        lookup = CatalogLookup(probing, names, is_busy=True)
        lookup.finish(connection.ask(lookup.probes))
    except Exception:  # The run's own error matters more.
        _log.debug("the views could not be looked at", exc_info=True)
    return {key: seen.kind for key, seen in state.observations.items() if seen.kind != "failed"}


def _names(views: Sequence[Node]) -> str:
    return ", ".join(view.name for view in views)

"""Names the views that a run which stopped midway has left dropped. It needs no store."""

import logging
import shlex
import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from ods_engine.digests import digest
from ods_engine.planning.world import World
from ods_engine.project.graph import Node
from ods_engine.runs.ledger import Ledger
from ods_engine.sql.names import TableName, relation_key
from ods_engine.warehouses.catalogs import Lookup
from ods_engine.warehouses.inquiry import Inquiry
from ods_engine.warehouses.lock_waits import without_lock_waits
from ods_engine.warehouses.observer import WAREHOUSES

_LOOK_SECS = 20
_VIEWS = ("view", "materialized_view")
_log = logging.getLogger(__name__)


def dropped_views(ledger: Ledger) -> tuple[list[str], str | None]:
    """The ids of the views that are known to be gone, and what to tell the user, if anything."""
    if not ledger.workspace.world.session.binds_views:
        return [], None
    project = ledger.workspace.project
    at_risk = _views_over(ledger, ledger.started)
    if not at_risk:
        return [], None
    # dbt drops the old table last, and the server can finish that after dbt has gone.
    backups: dict[str, TableName] = {
        node.id: (*node.relation[:-1], f"{node.relation[-1]}__dbt_backup")
        for node in project.in_order(ledger.started - ledger.built)
        if node.relation and not node.is_test
    }
    ledger.context.notice(f"checking whether these views still exist: {_names(at_risk)}")
    kinds = _look(
        ledger, [*(view.relation for view in at_risk if view.relation), *backups.values()]
    )
    swapping = {
        node for node, name in backups.items() if kinds.get(relation_key(name)) != "missing"
    }
    doomed = {view.id for view in _views_over(ledger, swapping)}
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
    target = ledger.context.settings.target
    options = ["--select", *(view.name for view in (*gone, *unsure))]
    options += ["--target", target] if target else []
    vars_too = " with the same --vars" if ledger.context.invocation.vars else ""
    return [view.id for view in gone], (
        f"the warehouse {' and '.join(claims)} along with a rebuilt parent; "
        f"to restore those views, run `ods state build {shlex.join(options)}`{vars_too}"
    )


def _views_over(ledger: Ledger, rebuilt: Collection[str]) -> list[Node]:
    """The views that CASCADE reaches from these nodes, less those that were built again."""
    workspace = ledger.workspace
    project, reached, views = workspace.project, set(rebuilt), []
    for node in project.in_order(project.nodes):
        decision = ledger.decisions.get(node.id)
        record = decision.facts.record if decision else workspace.world.records.get(node.key or "")
        is_view = node.materialized in _VIEWS or bool(record and record.is_view)
        # A source can be the table of a model.
        parents = (project.by_key.get(each.key or "", each) for each in project.real_parents(node))
        if is_view and any(parent.id in reached for parent in parents):
            reached.add(node.id)
            if node.id not in ledger.built and node.id not in workspace.deferred:
                views.append(node)
    return views


def _look(ledger: Ledger, names: Sequence[TableName]) -> dict[str, str]:
    """By key, the kind of each relation that a new dbt process could find out about in time."""
    workspace, deadline = ledger.workspace, time.monotonic() + _LOOK_SECS
    adapter = workspace.project.adapter
    world = World(workspace.project, {}, checked=True, session=workspace.world.session)
    try:
        dbt = replace(
            ledger.context.plain_dbt(),
            on_line=lambda line: None,
            on_start=lambda pid: None,
            is_cancelled=lambda: time.monotonic() > deadline,
        )
        connection = without_lock_waits(dbt, adapter)
        inquiry = Inquiry(world, connection, WAREHOUSES.get(adapter), digest, _log.info)
        lookup = Lookup(inquiry, names, is_busy=True)
        lookup.finish(connection.ask(lookup.probes))
    except Exception:  # The run's own error matters more.
        _log.debug("the views could not be looked at", exc_info=True)
    return {key: seen.kind for key, seen in world.observations.items() if seen.kind != "failed"}


def _names(views: Sequence[Node]) -> str:
    return ", ".join(view.name for view in views)

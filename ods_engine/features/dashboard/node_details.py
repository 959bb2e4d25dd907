"""The page of one model, seed, snapshot or source."""

from urllib.parse import urlencode

from ods_engine.features.dashboard.node_columns import node_columns
from ods_engine.features.dashboard.node_keys import node_keys
from ods_engine.features.dashboard.node_status import (
    LAYER_SOURCE,
    node_link,
    node_statuses,
    record_of,
)
from ods_engine.features.dashboard.view import DashboardPlan, NotFoundError, View
from ods_engine.features.usage.readers import DEFAULT_DAYS, recent_readers
from ods_engine.project.node import Node
from ods_engine.results.dashboard.catalog import (
    CatalogNode,
    CheckOutcome,
    ChecksPassed,
    NodeCode,
    NodeExposure,
    NodeLink,
    NodePage,
    NodeTest,
    PastBuild,
)
from ods_engine.results.plan import Action, ReasonCode
from ods_engine.results.usage import RecentReaders, UsageEvidence

BUILDS_SHOWN = 15


def node_page(view: View, node_id: str) -> NodePage:
    """Makes every tab of one node's page. Raises NotFoundError."""
    now, project = node_statuses(view), view.project
    if (row := now.nodes.get(node_id)) is None:
        raise NotFoundError("the project has no model, seed, snapshot or source with this id")
    node, dataset = project.nodes[node_id], view.graph.datasets.get(node_id)
    children = (project.nodes[each] for each in project.children[node_id])
    tests = [_test(view, now.planned, node, child) for child in children if child.is_test]
    query = urlencode({"node": node_id})
    links = {"lineage": f"lineage?{query}"}
    if node_id in now.planned.entries:
        links["why"] = f"state/plan?{query}"
    shared = {name: getattr(row, name) for name in CatalogNode.model_fields}
    language = str(node.manifest_entry.get("language") or "sql")
    return NodePage(
        **(shared | {"relation": None, **view.link(node_id)}),
        layer_source=LAYER_SOURCE,
        file=view.local(node.file),
        decisions=now.decisions,
        lineage_notes=list(dataset.analysis.notes) if dataset and dataset.analysis else [],
        contract=bool((node.config.get("contract") or {}).get("enforced")),
        columns=node_columns(view, now.planned, node, tests),
        upstream=_links(view, list(dataset.parents if dataset else node.parents)),
        downstream=_links(view, [each.id for each in view.graph.readers.get(node_id, ())]),
        exposures=_exposures(view, node),
        code=NodeCode(language=language, raw=node.code) if node.code else None,
        tests=sorted(tests, key=lambda test: test.name),
        checks_passed=_checks_passed(now.planned, tests),
        builds=_builds(view, node),
        keys=node_keys(view, node_id),
        usage=_usage(view, node_id),
        links=links,
    )


def _links(view: View, ids: list[str]) -> list[NodeLink]:
    return sorted((node_link(view, each) for each in ids), key=lambda link: link.name)


def _test(view: View, planned: DashboardPlan, node: Node, test: Node) -> NodeTest:
    record, entry = record_of(planned, test), planned.entries.get(test.public_id)
    name, outcome = view.project.label(test), None
    if record and (check := record.check):
        outcome = CheckOutcome(
            outcome=check.status, failures=check.failures, run_id=record.run_id, at=record.at
        )
    # An expression in a column's place is an argument, and can hold values.
    column = str(test.column_name or "").strip('"`')
    is_own = test.attached_node in (None, node.id) and name.endswith(f".{column}")
    return NodeTest(
        id=test.public_id,
        name=name,
        column=column if is_own else None,
        kind="unit" if test.kind == "unit_test" else "data",
        last_outcome=outcome,
        runs_again=entry.reasons[0].message if entry and entry.action is Action.BUILD else None,
    )


def _checks_passed(planned: DashboardPlan, tests: list[NodeTest]) -> ChecksPassed | None:
    passes = [last for t in tests if (last := t.last_outcome) and last.outcome == "pass"]
    if not tests or len(passes) < len(tests):
        return None
    newest = max(passes, key=lambda each: each.at)
    entries = filter(None, (planned.entries.get(test.id) for test in tests))
    codes = {reason.code for entry in entries for reason in entry.reasons}
    is_edited = ReasonCode.CHECKS_CHANGED in codes
    return ChecksPassed(run_id=newest.run_id, at=newest.at, checks_changed_since=is_edited)


def _exposures(view: View, node: Node) -> list[NodeExposure]:
    below = view.project.descendants([node.id])
    return [
        NodeExposure(
            name=each.manifest_entry.get("label") or each.name,
            type=each.type,
            owner=each.owner.get("name"),
            url=each.url,
            description=each.description or None,
        )
        for each in view.project.of_kind("exposure")
        if each.id in below
    ]


def _builds(view: View, node: Node) -> list[PastBuild]:
    records = view.runs.results_of(view.scope, [node.id], BUILDS_SHOWN) if view.runs else []
    return [
        PastBuild(
            run_id=record.run_id,
            at=record.at,
            status=record.status,
            duration_ms=record.build_ms,
            why=record.reasons[0].message if record.reasons else None,
        )
        for record in records
    ]


def _usage(view: View, node_id: str) -> RecentReaders:
    if view.database is not None:
        wanted, project = {node_id: None}, view.project.name
        found = view.cached(
            ("usage", node_id),
            lambda: recent_readers(view.settings, DEFAULT_DAYS, wanted, project=project),
        )
        if found.evidence.sources:
            return found
    # Its own summary would quote an unusable store's error.
    summary = "there is no evidence of usage"
    return RecentReaders(evidence=UsageEvidence(days=DEFAULT_DAYS, summary=summary))

"""The Plan page: what the next run would build, and what it would reuse."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ods_engine.features.dashboard.decision_reasons import why
from ods_engine.features.dashboard.listing import Filter, filtered, first_steps, paged, store_state
from ods_engine.features.dashboard.redacted_text import shown_warnings, state_command
from ods_engine.features.dashboard.view import UnavailableError, View
from ods_engine.project.node import TEST_KINDS
from ods_engine.results.dashboard.plans import PlanCounts, PlanList, PlanPage, PlanRow, Why
from ods_engine.results.dashboard.state import CommandTip
from ods_engine.results.plan import Action, PlanEntry
from ods_engine.results.reasons import REASONS, Trait, codes_with, reason_label

PAGE_SIZE = 100
_ACTIONS = {"build": "Build", "reuse": "Reuse"}


@dataclass(frozen=True)
class PlanQuery:
    """The parameters of the Plan page."""

    action: str | None = None
    #: The code of a main reason.
    reason: str | None = None
    #: A part of a name.
    q: str | None = None
    #: The default is the list that has `node`.
    show: PlanList | None = None
    #: The one for the Why panel. The default is the page's first.
    node: str | None = None
    #: The default is the page that has `node`.
    page: int | None = None


def why_of(view: View, name: str) -> Why:
    """Explains the current plan's decision for one node. Raises if there is no plan."""
    planned = view.planned
    if planned.project_context is None:
        raise UnavailableError(f"there is no plan: {planned.error}")
    return why(view, planned.project_context, name)


def plan_page(view: View, query: PlanQuery) -> PlanPage:
    """Makes one filtered page of the plan, with the explanation of the selected node."""
    planned = view.planned
    project_context, report = planned.project_context, planned.report
    chosen = None if query.action == "all" else query.action
    action = Filter[PlanRow]("action", "Decision", _ACTIONS, lambda row: [row.action], chosen)
    selected = why(view, project_context, query.node) if project_context and query.node else None
    show = query.show or ("tests" if selected and selected.kind in TEST_KINDS else "nodes")
    page = PlanPage(
        scope=view.scope,
        environment=view.scope.rpartition("/")[2],
        state=store_state(view),
        empty=first_steps(view),
        filter=chosen or "all",
        show=show,
        error=planned.error,
    )
    if project_context is None or report is None:
        return page
    plan, text = report.plan, (query.q or "").strip().casefold()
    entries = plan.checks if show == "tests" else plan.entries
    rows = planned.cached(("plan rows", show), lambda: _rows(entries))
    codes = {code: reason_label(code) for code, _ in Counter(r.code for r in rows).most_common()}
    reason = Filter[PlanRow]("reason", "Reason", codes, lambda r: [r.code], query.reason, True)
    rows, facets = filtered([row for row in rows if text in row.name.casefold()], action, reason)
    place = next((at for at, row in enumerate(rows) if selected and row.node == selected.node), 0)
    number = place // PAGE_SIZE + 1 if query.page is None else query.page
    rows, paging = paged(rows, number, PAGE_SIZE)
    if selected is None and rows:
        selected = why(view, project_context, rows[0].node)
    tests_reused = sum(each.action is Action.REUSE for each in plan.checks)
    found = {
        "target": report.recorded_target.name if report.recorded_target else view.settings.target,
        "based_on": report.based_on,
        "created_at": plan.created_at,
        "counts": PlanCounts(
            total=len(plan.entries),
            build=report.build,
            reuse=report.reuse,
            tests_to_run=len(plan.checks) - tests_reused,
            tests_reused=tests_reused,
        ),
        "savings": report.savings,
        "facets": facets,
        "rows": [
            row.model_copy(update={"selected": True}) if row.node == selected.node else row
            for row in rows
            if selected
        ],
        "paging": paging,
        "commands": [
            CommandTip(
                command=state_command(view, "build"),
                does="Checks the warehouse, then builds only what needs it",
            ),
            CommandTip(
                command=state_command(view, "build", "--dry-run"),
                does="Checks the warehouse, and builds nothing",
            ),
        ],
        "warnings": shown_warnings(view, report.warnings),
        "selected": selected,
    }
    return page.model_copy(update=found)


def _rows(entries: Sequence[PlanEntry]) -> list[PlanRow]:
    """Builds first. Within each group, parents stay before their readers."""
    return [
        PlanRow(
            node=entry.node,
            name=entry.name,
            kind=entry.kind,
            action=entry.action,
            code=entry.reasons[0].code,
            reason=reason_label(entry.reasons[0].code),
            why=entry.reasons[0].message,
            unknown_evidence=entry.reasons[0].code in codes_with(Trait.MISSING_EVIDENCE),
            caveats=[
                reason_label(code)
                for code in dict.fromkeys(reason.code for reason in entry.reasons)
                if REASONS[code].caveat
            ],
        )
        for entry in sorted(entries, key=lambda entry: entry.action is Action.REUSE)
    ]

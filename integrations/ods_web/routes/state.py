"""The plan, the runs, and one run."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from ods_engine.features.dashboard import (
    PlanQuery,
    RunPageQuery,
    RunsQuery,
    node_card,
    plan_page,
    run_page,
    runs_page,
    why_of,
)
from ods_engine.results.dashboard.plans import PlanPage, Why
from ods_engine.results.dashboard.runs import RunPage, RunsPage
from ods_web.axes import ticks
from ods_web.frame import CurrentView, render, url
from ods_web.shared_refreshes import SharedRefreshes

router = APIRouter(route_class=SharedRefreshes)


@router.get("/api/state/plan")
def plan(view: CurrentView, query: Annotated[PlanQuery, Depends()]) -> PlanPage:
    """What the next run would build and reuse, from the artifacts and the state alone."""
    return plan_page(view, query)


@router.get("/api/state/plan/{node:path}")
def why(view: CurrentView, node: str) -> Why:
    """The decision for one node, by its id or a name that only it has, with the evidence."""
    return why_of(view, node)


@router.get("/api/state/runs")
def runs(view: CurrentView, query: Annotated[RunsQuery, Depends()]) -> RunsPage:
    """The runs in the store, newest first."""
    return runs_page(view, query)


@router.get("/api/state/runs/{run_id}")
def run(view: CurrentView, run_id: str, query: Annotated[RunPageQuery, Depends()]) -> RunPage:
    """One run, by its id or at least 8 characters of it."""
    return run_page(view, run_id, query)


@router.get("/state", include_in_schema=False)
@router.get("/state/", include_in_schema=False)
async def section(request: Request) -> RedirectResponse:
    """Redirects to the Plan page."""
    return RedirectResponse(url(request, "/state/plan"))


@router.get("/state/plan", include_in_schema=False)
def plan_html(
    request: Request,
    view: CurrentView,
    page: Annotated[PlanPage, Depends(plan)],
    form: Annotated[Literal["why", "json"], Query(alias="view")] = "why",
) -> HTMLResponse:
    """Serves the Plan page."""
    return render(request, view, "state/plan.html", page=page, as_json=form == "json")


@router.get("/state/runs", include_in_schema=False)
def runs_html(
    request: Request, view: CurrentView, page: Annotated[RunsPage, Depends(runs)]
) -> HTMLResponse:
    """Serves the Runs page."""
    return render(request, view, "state/runs.html", page=page)


@router.get("/state/runs/{run_id}", include_in_schema=False)
def run_html(
    request: Request, view: CurrentView, page: Annotated[RunPage, Depends(run)]
) -> HTMLResponse:
    """Serves one run's page."""
    return render(request, view, "state/run.html", page=page, ticks=ticks(page.span_ms))


@router.get("/state/runs/{run_id}/card", include_in_schema=False)
def card_html(request: Request, view: CurrentView, run_id: str, node: str) -> HTMLResponse:
    """Serves the card of one node in a run, as a fragment."""
    return render(request, view, "state/card.html", card=node_card(view, run_id, node))

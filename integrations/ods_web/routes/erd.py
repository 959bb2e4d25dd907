"""The entity-relationship diagram."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse

from ods_engine.features.dashboard import ErdQuery, NotFoundError, erd_page, paged
from ods_engine.results.dashboard.erd import ErdPage
from ods_web import erd_drawing
from ods_web.frame import CurrentView, render

PAGE_SIZE = 100

router = APIRouter()


@router.get("/api/erd")
def erd(view: CurrentView, query: Annotated[ErdQuery, Depends()]) -> ErdPage:
    """Entities, keys and relationships, with the tests that would prove the rest."""
    return erd_page(view, query)


@router.get("/erd", include_in_schema=False)
def erd_html(
    request: Request,
    view: CurrentView,
    page: Annotated[ErdPage, Depends(erd)],
    columns: Literal["keys", "all"] = "keys",
    tab: Literal["diagram", "missing", "table"] = "diagram",
    number: Annotated[int, Query(alias="page")] = 1,
) -> HTMLResponse:
    """Serves the ERD page, as a diagram, a table or a list of missing tests."""
    numbered = list(enumerate(page.erd.relationships))
    listed: Sequence[object] = page.missing if tab == "missing" else numbered
    rows, paging = paged(listed, number, PAGE_SIZE)
    boxes, curves = erd_drawing.draw(page, columns == "all") if tab == "diagram" else ([], [])
    return render(
        request,
        view,
        "erd/page.html",
        page=page,
        names=_names(page),
        tab=tab,
        rows=rows,
        paging=paging,
        boxes=boxes,
        curves=curves,
        drawing=erd_drawing,
    )


@router.get("/erd/detail", include_in_schema=False)
def detail_html(
    request: Request,
    view: CurrentView,
    page: Annotated[ErdPage, Depends(erd)],
    entity: str | None = None,
    relationship: int | None = None,
) -> HTMLResponse:
    """Serves the panel of one entity or relationship.

    `relationship` is a place in the scope's list of them.
    """
    found = next((each for each in page.erd.entities if each.id == entity), None)
    if found is None and relationship not in range(len(page.erd.relationships)):
        raise NotFoundError("the selected part of the diagram has no such entity or relationship")
    context = {"page": page, "names": _names(page), "entity": found, "index": relationship}
    return render(request, view, "erd/detail.html", 200, **context)


def _names(page: ErdPage) -> dict[str, str]:
    return {entity.id: entity.name for entity in page.erd.entities}

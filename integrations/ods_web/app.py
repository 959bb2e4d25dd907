"""The dashboard as an ASGI app."""

import importlib
import pkgutil
from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ods_engine import __version__
from ods_engine.features.dashboard import Dashboard
from ods_engine.results.dashboard.shell import Problem
from ods_web import routes
from ods_web.error_responses import answer_problems
from ods_web.guard import Access, Guard


def create_app(dashboard: Dashboard, access: Access | None = None) -> ASGIApp:
    """Makes the app, with every module of `routes`, behind the guard."""
    access = access or Access()
    dashboard.remote = access.remote
    app = FastAPI(
        title="ODS",
        summary="What the dashboard shows, as JSON. Every route only reads.",
        version=__version__,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": Problem, "description": "Why there is no answer."}},
    )
    app.state.dashboard = dashboard
    for module in pkgutil.iter_modules(routes.__path__, f"{routes.__name__}."):
        app.include_router(importlib.import_module(module.name).router)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    answer_problems(app)
    return Guard(app, access)

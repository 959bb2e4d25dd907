"""Errors as answers: JSON under /api, and a page elsewhere."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ods_engine import ErrorCode, OdsError
from ods_engine.features.dashboard import (
    HIDDEN_ERROR,
    BadQueryError,
    Dashboard,
    NotFoundError,
    UnavailableError,
    shown_error,
)
from ods_web.frame import render, route_path

log = logging.getLogger(__name__)


def answer_problems(app: FastAPI) -> None:
    """Makes the app answer every exception with a fitting status and message."""
    ours = (NotFoundError, BadQueryError, UnavailableError, OdsError)
    for kind in (*ours, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _answer)


def problem(request: Request, status: int, message: str, dashboard: Dashboard | None) -> Response:
    """Makes the response for an error."""
    message = message.encode(errors="replace").decode()
    if route_path(request).startswith("/api/"):
        return JSONResponse({"error": message}, status)
    view = dashboard.view if dashboard and dashboard.has_view else None
    return render(request, view, "error.html", status, status=HTTPStatus(status), message=message)


async def _answer(request: Request, error: Exception) -> Response:
    dashboard: Dashboard = request.app.state.dashboard
    response = problem(request, *_describe(error, dashboard.remote), dashboard)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _describe(error: Exception, remote: bool) -> tuple[int, str]:
    match error:
        case NotFoundError():
            return 404, str(error)
        case BadQueryError():
            return 400, str(error)
        case UnavailableError():
            return 503, str(error)
        case RequestValidationError():
            faults = (f"`{_parameter(each['loc'])}`: {each['msg']}" for each in error.errors())
            return 400, "; ".join(faults)
        case HTTPException(status_code=404, detail="Not Found"):
            return 404, "there is nothing at this address"
        case HTTPException():
            return error.status_code, error.detail
        case OdsError(code=ErrorCode.UNKNOWN_NAME):
            return 404, error.message + (f" ({error.hint})" if error.hint else "")
        case OdsError():
            log.warning("couldn't answer a request: %s", error)
            return 503, shown_error(error, remote)
    return 500, f"{ErrorCode.INTERNAL}: this is a bug in ODS; {HIDDEN_ERROR}"


def _parameter(location: tuple[str | int, ...]) -> str:
    return next(part for part in reversed(location) if isinstance(part, str))

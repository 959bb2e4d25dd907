"""Open pages fetch themselves again while a run goes on. That must not slow the run."""

import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

#: refresh.js sends it.
_HEADER = "x-ods-refresh"
#: A copy serves for so many times as long as it took to make, within these bounds.
_LIFE_PER_COST, _LEAST_SECS, _MOST_SECS = 20, 2.0, 10.0


@dataclass
class _Copy:
    body: bytes
    expires_at: float


class SharedRefreshes(APIRoute):
    """All who refresh one address get the same recent copy of it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Wraps the route, so that a refresh gets a recent copy if there is one."""
        answer = super().get_route_handler()
        copies: dict[tuple[object, str], _Copy] = {}

        async def share(request: Request) -> Response:
            if _HEADER not in request.headers:
                return await answer(request)
            key, began = (request.app, str(request.url)), time.monotonic()
            if copy := copies.get(key):
                if began < copy.expires_at:
                    return HTMLResponse(copy.body)
                # It goes on serving the others while this request makes the next.
                copy.expires_at = began + _MOST_SECS
            response = await answer(request)
            now = time.monotonic()
            for old in [each for each, kept in copies.items() if kept.expires_at < began]:
                del copies[old]
            if isinstance(response, HTMLResponse):
                life = min(max((now - began) * _LIFE_PER_COST, _LEAST_SECS), _MOST_SECS)
                copies[key] = _Copy(bytes(response.body), now + life)
            return response

        return share

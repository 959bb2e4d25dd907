"""What every request passes first, and the headers that every answer gets."""

import re
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ods_web.tokens import SIGN_IN, TokenCheck

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "[::1]"})
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors {}"
)
_PORT = re.compile(r":\d*$")


@dataclass(frozen=True)
class Access:
    """Who may reach the dashboard, and where. The defaults suit a server on loopback."""

    #: Empty, or such as `/ods`.
    base_path: str = ""
    #: The Host names that are answered, in lower case. None is any.
    hosts: frozenset[str] | None = LOOPBACK_NAMES
    #: Hides local paths and error text.
    remote: bool = False
    token: str | None = field(default=None, repr=False)
    #: Lets pages of the same origin show it in a frame.
    framed: bool = False


class Guard:
    """Middleware that checks the Host, method, base path and token, and adds security headers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._token = TokenCheck(access.token, access.base_path) if access.token else None
        self._headers = {
            "Content-Security-Policy": _POLICY.format("'self'" if access.framed else "'none'"),
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cross-Origin-Resource-Policy": "same-origin",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_head = scope["method"] == "HEAD"
        scope = {**scope, "root_path": scope.get("root_path", "") + self._access.base_path}
        scope["method"] = "GET" if is_head else scope["method"]

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(self._headers)
                headers.setdefault("Cache-Control", "no-cache" if "etag" in headers else "no-store")
                await send(message)
                if is_head:
                    await send({"type": "http.response.body"})
            elif not is_head:
                await send(message)

        await self._choose(scope)(scope, receive, send_guarded)

    def _choose(self, scope: Scope) -> ASGIApp:
        access, path, root = self._access, scope["path"], scope["root_path"]
        request, token = Request(scope), self._token
        host = host_name(request.headers.get("host", ""))
        if access.hosts is not None and host not in access.hosts:
            message = "the dashboard doesn't answer to this host name; allow it with --allow-host"
            return JSONResponse({"error": message}, 421)
        if token and (scope["method"], path) == ("POST", root + SIGN_IN):
            return token.sign_in
        if scope["method"] != "GET":
            return JSONResponse({"error": "the dashboard only reads"}, 405, {"Allow": "GET, HEAD"})
        if access.base_path and path in (root, "/"):
            return RedirectResponse(f"{root}/")
        if access.base_path and not path.startswith(f"{root}/"):
            return JSONResponse({"error": f"the dashboard is at {root}/"}, 404)
        if token and not token.admits(request):
            return token.refusal(request)
        return self._app


def host_name(header: str) -> str:
    """Gives a Host header's name, in lower case and without its port."""
    return _PORT.sub("", header).lower()

"""The token: a bearer header for programs, and a cookie for browsers."""

import hmac
import re
import time
from urllib.parse import parse_qs, quote

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.types import Receive, Scope, Send

from ods_web.frame import route_path, templates, url

SIGN_IN = "/sign-in"
SESSION_SECS = 7 * 86_400
MAX_FORM_BYTES = 8192
#: The sign-in page needs these, and a load balancer has no token.
_OPEN = frozenset({"/healthz", "/static/base.css", "/static/theme.js", "/static/icon.svg"})
_SESSION = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})")
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class TokenCheck:
    """Checks requests against the token.

    The cookie holds its expiry, signed with the token, so a new token ends every session.
    """

    def __init__(self, token: str, base_path: str) -> None:
        self._token = _encoded(token.strip())
        self._cookie = "ods_session" + base_path.replace("/", "_")

    def admits(self, request: Request) -> bool:
        """Says whether a request has the token or a valid cookie, or needs neither."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        # Starlette read the header's bytes as Latin-1.
        if scheme.lower() == "bearer" and self._is_token(given.strip().encode("latin-1")):
            return True
        session = _SESSION.fullmatch(request.cookies.get(self._cookie, ""))
        if route_path(request) in _OPEN:
            return True
        if session is None or int(session[1]) <= time.time():
            return False
        return hmac.compare_digest(session[0], self._session(int(session[1])))

    def refusal(self, request: Request) -> Response:
        """Makes the 401: JSON for the API, and the sign-in form for a page."""
        path, query = route_path(request), request.scope["query_string"].decode("latin-1")
        if path.startswith(("/api/", "/static/")):
            message = "send the token as `Authorization: Bearer TOKEN`"
            return JSONResponse({"error": message}, 401, _CHALLENGE)
        return _form(request, quote(path) + (f"?{query}" if query else ""), is_wrong=False)

    async def sign_in(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handles the sign-in form. The right token gets a cookie and a redirect."""
        request, body = Request(scope, receive), b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                await JSONResponse({"error": "the form is too large"}, 413)(scope, receive, send)
                return
        form = {name: values[0] for name, values in parse_qs(body.decode("latin-1")).items()}
        after = form.get("next", "")
        after = after if _LOCAL_PATH.fullmatch(after) and after != SIGN_IN else "/"
        response: Response
        if self._is_token(_encoded(form.get("token", "").strip())):
            response = RedirectResponse(url(request, after), 303)
            forwarded = request.headers.get("x-forwarded-proto")
            response.set_cookie(
                self._cookie,
                self._session(int(time.time()) + SESSION_SECS),
                max_age=SESSION_SECS,
                path=url(request, "/"),
                secure="https" in (scope["scheme"], forwarded),
                httponly=True,
                samesite="lax",
            )
        else:
            response = _form(request, after, is_wrong=True)
        await response(scope, receive, send)

    def _is_token(self, given: bytes) -> bool:
        # Digests, so that the time taken doesn't tell the token's length either.
        ours, theirs = (hmac.digest(self._token, each, "sha256") for each in (self._token, given))
        return hmac.compare_digest(ours, theirs)

    def _session(self, expires_at: int) -> str:
        signature = hmac.digest(self._token, b"session until %d" % expires_at, "sha256")
        return f"{expires_at}.{signature.hex()}"


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _form(request: Request, after: str, is_wrong: bool) -> Response:
    page = templates.get_template("sign-in.html").render(
        request=request, after=after, is_wrong=is_wrong
    )
    return Response(page, 401, _CHALLENGE, "text/html")

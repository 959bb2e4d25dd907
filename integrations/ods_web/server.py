"""Listens on one address, and serves the dashboard until it is told to stop."""

import errno
import ipaddress
import logging
import signal
import socket
from collections.abc import Callable, Sequence
from types import FrameType

import uvicorn

from ods_engine import ErrorCode, OdsError
from ods_engine.features.dashboard import Dashboard
from ods_web.app import create_app
from ods_web.guard import LOOPBACK_NAMES, Access, host_name

#: How long answers that are under way may take to end.
STOP_SECS = 3
#: Longer than clients and proxies keep an idle connection, or they would reuse one as it closes.
IDLE_SECS = 75


def listen(host: str, port: int) -> socket.socket:
    """Opens the listening socket. Raises an OdsError that says which option to change."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=512)
    except (OSError, UnicodeError) as error:
        why = (getattr(error, "strerror", None) or "it is not an address").partition(" (while")[0]
        is_port = getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES)
        raise OdsError(
            ErrorCode.SERVE_FAILED,
            f"can't listen on `{host}`, port {port}: {why}",
            "name another --port; 0 picks a free one"
            if is_port
            else "give --host an address of this machine, such as 127.0.0.1",
        ) from error
    # asyncio does this only for sockets of its own. Without it, a small answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_exposed(address: str) -> bool:
    """Says whether other machines can reach an address."""
    return not ipaddress.ip_address(address).is_loopback


def access_for(address: str, base_path: str, allowed: Sequence[str], token: str | None) -> Access:
    """Works out who may reach a server on this address.

    A Host of another name means a proxy, so its readers are remote even on loopback.
    """
    if token is not None and not token.strip():
        hint = "give its variable a long random value"
        raise OdsError(
            ErrorCode.CONFIG_INVALID, "serve.token is blank, so it would admit anyone", hint
        )
    own = {*LOOPBACK_NAMES, _in_url(address)}
    names = {host_name(name) for name in allowed}
    return Access(
        base_path=base_path,
        hosts=None if is_exposed(address) and not names else frozenset(own | names),
        remote=is_exposed(address) or not names <= own,
        token=token,
    )


def url_of(listener: socket.socket, base_path: str) -> str:
    """Gives the URL to open in a browser."""
    address, port = listener.getsockname()[:2]
    is_every = ipaddress.ip_address(address).is_unspecified
    return f"http://{'localhost' if is_every else _in_url(address)}:{port}{base_path}/"


def serve(
    dashboard: Dashboard, listener: socket.socket, access: Access, on_ready: Callable[[], None]
) -> None:
    """Serves until SIGINT or SIGTERM. It loads the project first, so that can still raise."""
    config = uvicorn.Config(
        create_app(dashboard, access),
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=IDLE_SECS,
        timeout_graceful_shutdown=STOP_SECS,
    )
    server = _Server(config, dashboard)
    _ = dashboard.view
    # Having stopped, uvicorn raises the signal again for whichever handler it found.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    on_ready()
    server.run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, dashboard: Dashboard) -> None:
        super().__init__(config)
        self._dashboard = dashboard

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.force_exit = self.should_exit
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._dashboard.close()  # This ends the streams, which would otherwise be waited for.
        # It would give a traceback for each answer that it cuts short, as to a stalled client.
        logging.getLogger("uvicorn.error").disabled = True
        await super().shutdown(sockets)


def _in_url(address: str) -> str:
    return f"[{address}]" if ":" in address else address

"""The SDK's stdio transport, kept open until what was asked has been answered.

On its own it drops the requests in hand when stdin ends, as it does at once for a script's pipe.
"""

from collections import Counter
from typing import Any

import anyio
from mcp import stdio_server, types
from mcp.server import Server
from mcp.shared.message import SessionMessage

_CANCELLED = "notifications/cancelled"
_LAST_ANSWERS_SECS = 300


class _Unanswered:
    def __init__(self) -> None:
        self._ids: Counter[str] = Counter()
        self._settled = anyio.Event()

    def note_received(self, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCRequest):
            self._ids[str(message.id)] += 1
        elif isinstance(message, types.JSONRPCNotification) and message.method == _CANCELLED:
            self._settle((message.params or {}).get("requestId"))

    def note_sent(self, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            self._settle(message.id)

    async def wait(self) -> None:
        while self._ids:
            self._settled = anyio.Event()
            await self._settled.wait()

    def _settle(self, request_id: object) -> None:
        self._ids -= Counter([str(request_id)])
        self._settled.set()


async def run_on_stdio(server: Server[Any]) -> None:
    """Runs the server on stdin and stdout.

    Meanwhile the SDK sends any other write to stdout to stderr.
    """
    unanswered = _Unanswered()
    to_server, requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
    replies, from_server = anyio.create_memory_object_stream[SessionMessage]()

    async with stdio_server() as (stdin, stdout), anyio.create_task_group() as tasks:

        async def pass_requests() -> None:
            async with stdin, to_server:
                async for item in stdin:
                    if isinstance(item, SessionMessage):
                        unanswered.note_received(item.message)
                    await to_server.send(item)
                with anyio.move_on_after(_LAST_ANSWERS_SECS):
                    await unanswered.wait()

        async def pass_replies() -> None:
            async with stdout, from_server:
                async for item in from_server:
                    await stdout.send(item)
                    unanswered.note_sent(item.message)

        tasks.start_soon(pass_requests)
        tasks.start_soon(pass_replies)
        async with requests, replies:
            await server.run(requests, replies, server.create_initialization_options())

"""The worker's end of the pipe: one JSON message per line."""

from __future__ import annotations

import itertools
import json
import os
import queue
import signal
import threading
from typing import Any, Callable


class Channel:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        for descriptor in (read_fd, write_fd):
            os.set_inheritable(descriptor, False)
        self._reader = os.fdopen(read_fd, "rb")
        self._writer = os.fdopen(write_fd, "wb")
        self._lock = threading.Lock()
        self._ids = itertools.count()
        self._replies: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self._calls: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="ods-channel", daemon=True).start()

    def send(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"type": kind, **fields}, default=str).encode() + b"\n"
        try:
            with self._lock:
                self._writer.write(line)
                self._writer.flush()
        except BrokenPipeError:
            _die()

    def ask(self, kind: str, **fields: Any) -> dict[str, Any]:
        """Blocks this thread until the engine answers."""
        question = next(self._ids)
        self._replies[question] = queue.SimpleQueue()
        self.send(kind, id=question, **fields)
        reply = self._replies[question].get()
        del self._replies[question]
        return reply

    def answer_calls(self, handle: Callable[[dict[str, Any]], Any]) -> None:
        """Serves the engine's own requests, one at a time, for ever."""
        while True:
            call = self._calls.get()
            try:
                self.send("return", value=handle(call))
            except Exception as error:
                self.send("return", error=str(error) or type(error).__name__)

    def _listen(self) -> None:
        for line in self._reader:
            if not line.endswith(b"\n"):
                break
            message = json.loads(line)
            (self._replies[message["reply_to"]] if "reply_to" in message else self._calls).put(
                message
            )
        _die()


def _die() -> None:
    """With the engine gone, nothing would record what dbt does next."""
    os.killpg(0, signal.SIGKILL)

"""The engine's end of the pipe to the worker."""

import json
import queue
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from ods_engine.dbt.process import STOP_GRACE_SECS
from ods_engine.dbt.worker_process import WorkerProcess
from ods_engine.planning.renderings import Rendering
from ods_engine.project.graph import Project
from ods_engine.project.manifest import load_project
from ods_engine.redaction.redactor import Redactor
from ods_engine.warehouses.probes import Answer, ProbeFailure, Query, needs_macros

Message = dict[str, Any]
POLL_SECS = 0.1


class WorkerUnusableError(Exception):
    """Raised only before dbt has touched anything, so the command line can take over."""


class Worker:
    """dbt pauses before its parse, and goes on only when something needs that."""

    is_cheap = True

    def __init__(
        self,
        process: WorkerProcess,
        redactor: Redactor,
        on_line: Callable[[str], None],
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._redactor = redactor
        self._is_cancelled = is_cancelled
        #: While this is true, a cancelled run keeps dbt alive to look at what it has built.
        self.is_needed: Callable[[], bool] = lambda: False
        self._process, self._child = process, process.child
        self._child.listen(on_line)
        self.pid, self.args = self._child.pid, process.args
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._set_aside: deque[Message] = deque()
        self._is_gone = False
        self._has_finished = False
        self._is_paused = False
        self._folder = tempfile.TemporaryDirectory(prefix="ods-")
        #: A private copy: another run may be rewriting the manifest in the target folder.
        self._manifest = Path(self._folder.name, "manifest.json")
        #: The question that dbt is paused at, or the message that it ended with instead.
        self._pause: Message | None = None
        self._listener = threading.Thread(target=self._listen, name="ods-pipe", daemon=True)
        self._listener.start()

    @property
    def is_parsed(self) -> bool:
        return bool(self.pause()["type"] != "configured")

    def has_news(self) -> bool:
        return not self._inbox.empty() or self._is_cancelled()

    def pause(self) -> Message:
        """Waits until dbt has paused or ended."""
        while self._pause is None:
            self._pause = self.receive()
            self._is_paused = self._pause is not None and "id" in self._pause
        return self._pause

    def parse(self) -> Message:
        """The `parsed` question, or what came in its place."""
        if not self.is_parsed:
            self.reply(self.pause(), action="parse", manifest_copy=str(self._manifest))
            self._pause = None
        return self.pause()

    def stop(self) -> None:
        """Ends dbt at its pause."""
        self.reply(self.pause(), action="stop")

    def receive(self) -> Message | None:
        """The next message, or None after a short wait. `gone` means that the worker has ended."""
        message = self._set_aside.popleft() if self._set_aside else self._take()
        self._has_finished |= message is not None and message["type"] == "finished"
        return message

    def reply(self, question: Message, **fields: object) -> None:
        self._is_paused = False
        self._send({"reply_to": question["id"], **fields})

    def ask(self, probes: Sequence[str]) -> list[Answer]:
        answers: list[Answer] = []
        for probe in probes:
            if isinstance(probe, Query):
                answers.append(self._call("query", statements=probe.statements))
                continue
            if not self.is_parsed and needs_macros(probe):
                self.parse()
            value = self._call("probe", template=probe)
            answers.append(value if isinstance(value, ProbeFailure) else json.loads(value))
        return answers

    def compile(self, node_id: str, timeless: bool) -> Rendering | ProbeFailure:
        self.parse()
        value = self._call("compile", node=node_id, timeless=timeless)
        return value if isinstance(value, ProbeFailure) else Rendering.from_json(value)

    def preview(self, node_id: str) -> Rendering | ProbeFailure:
        """Like `compile`, for a node that dbt is still to run."""
        self.parse()
        value = self._call("preview", node=node_id)
        return value if isinstance(value, ProbeFailure) else Rendering.from_json(value)

    def defer(self, places: Mapping[str, Mapping[str, str | None]]) -> ProbeFailure | None:
        """Makes every ref to these nodes mean another relation, while nodes compile and run."""
        self.parse()
        value = self._call("defer", places=places)
        return value if isinstance(value, ProbeFailure) else None

    def project(self) -> Project | ProbeFailure:
        self.parse()
        if not self._manifest.exists():
            failure = self._call("write_manifest", path=str(self._manifest))
            if isinstance(failure, ProbeFailure):
                return failure
        return load_project(self._manifest)

    def manifest(self) -> bytes:
        """What `project` was read from."""
        return self._manifest.read_bytes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Killed, dbt would leave its connection open. After an interrupt it may be deep in a query.
        is_interrupted = self._is_cancelled() or not isinstance(error, Exception | None)
        with closing(self):
            if self._is_paused and not is_interrupted:
                self.stop()
                while not (self._has_finished or self._is_gone):
                    self.receive()

    def close(self) -> None:
        if self._has_finished:
            # DuckDB checkpoints its file as the process exits.
            self._child.wait(STOP_GRACE_SECS * 6)
        self._process.close()
        self._folder.cleanup()

    def _call(self, name: str, **fields: object) -> Any:
        if self.pause()["type"] not in ("configured", "parsed"):
            return ProbeFailure("dbt has stopped")
        if not self._is_gone:
            self._send({"call": name, **fields})
        while not self._is_gone:
            message = self._take()
            if message is None:
                continue
            if message["type"] != "return":
                self._set_aside.append(message)
            elif "error" in message:
                return ProbeFailure(self._redactor.line(message["error"]))
            else:
                return message["value"]
        return ProbeFailure("dbt has stopped")

    def _take(self) -> Message | None:
        if self._is_cancelled() and not self.is_needed():
            self._child.interrupt()
        try:
            message = self._inbox.get(timeout=POLL_SECS)
        except queue.Empty:
            # A process that dbt forked can keep the pipe open after dbt has gone.
            if self._child.wait(0) is not None:
                self._listener.join(POLL_SECS * 10)
                self._inbox.put({"type": "gone"})
            return None
        self._is_gone |= message["type"] == "gone"
        return message

    def _send(self, message: Message) -> None:
        # A worker that has died shows as `gone` on the reading side.
        with suppress(OSError):
            self._process.writer.write(json.dumps(message).encode() + b"\n")
            self._process.writer.flush()

    def _listen(self) -> None:
        with self._process.reader:
            for line in self._process.reader:
                if line.endswith(b"\n"):
                    self._inbox.put(json.loads(line))
        self._inbox.put({"type": "gone"})

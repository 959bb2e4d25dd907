"""Has dbt parse the project as it is on disk now, and compile nodes without the warehouse.

dbt works in a folder of its own and can't connect. So it holds no database file, takes no lease,
and changes nothing that the user's own dbt or ODS commands read or write.
"""

import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ods_engine.context.dbt_session import DbtSession
from ods_engine.context.file_watch import project_stamps
from ods_engine.context.session_memory import SessionMemory
from ods_engine.dbt.invocation import Invocation
from ods_engine.dbt.target import TargetFacts
from ods_engine.dbt.worker.protocol import AfterParse, Disconnect, PreviewOffline, RenderDraft
from ods_engine.dbt.worker_client import Worker, WorkerUnusableError
from ods_engine.dbt.worker_process import wants_worker
from ods_engine.planning.renderings import Rendering
from ods_engine.project.graph import Project
from ods_engine.project.manifest import load_project
from ods_engine.project.node import Node
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.warehouses.probes import ProbeFailure

_SAVED_PARSE = "partial_parse.msgpack"
#: Saving a file is not a dbt command that the user has run.
_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}


class DbtUnavailableError(OdsError):
    """dbt can't start here, as when it isn't installed or has no profile. Artifacts may do."""

    def __init__(self, cause: str) -> None:
        message = f"dbt can't be run: {cause}"
        super().__init__(ErrorCode.RUN_FAILED, message, "`ods doctor` checks dbt and its profile")


class ParsedProject:
    """One parse of the project. dbt stays paused after it, until `close`, to compile nodes."""

    def __init__(self, invocation: Invocation, dbt: DbtSession) -> None:
        """Raises `DbtUnavailableError`, or an `OdsError` if the project doesn't parse."""
        #: The plain build that it was parsed for, with the user's own target folder.
        self.invocation = invocation
        self.dbt = dbt
        self.project: Project
        self.manifest: bytes
        #: Only the worker tells these: where dbt builds, and the ids that the build selects.
        self.target: TargetFacts | None = None
        self.selected: frozenset[str] | None = None
        self._worker: Worker | None = None
        self._renderings: dict[tuple[str, bool, bool], Rendering | ProbeFailure | None] = {}
        self._lock, self._open = threading.Lock(), ExitStack()
        with ExitStack() as stack:
            with suppress(WorkerUnusableError):
                if wants_worker(invocation):
                    self._parse_with(stack.enter_context(dbt.start_worker()))
            if self._worker is None:
                stack.close()
                self._parse_with_command()
            dbt.redactor.learn(self.project)
            self._open = stack.pop_all()

    @property
    def can_compile(self) -> bool:
        """Whether dbt is still there, with the worker."""
        return self._worker is not None and not self.has_lost_dbt

    @property
    def has_lost_dbt(self) -> bool:
        """Whether the paused dbt has died."""
        return self._worker is not None and self._worker.has_news()

    def render(
        self, node: Node, *, exists: bool = False, timeless: bool = False, anew: bool = False
    ) -> Rendering | ProbeFailure | None:
        """Compiles a node as a build would if its relation `exists`, or says why that fails.

        Returns None if it takes the warehouse, or a dbt that has the worker. It gives the same
        answer as before, unless a node that may read the clock is asked for `anew`.
        """
        key = node.id, exists, timeless
        with self._lock:
            if self._worker and (key not in self._renderings or (anew and self._renderings[key])):
                fields = self._worker.request(PreviewOffline(*key))
                self._renderings[key] = self._read(fields)
            return self._renderings.get(key)

    def render_draft(self, node: Node, code: str, is_incremental: bool) -> str | None:
        """Renders code as if it were the node's. None if that fails, or takes the warehouse."""
        request = RenderDraft(node.id, code, is_incremental)
        with self._lock:
            sql = self._worker.request(request) if self._worker else None
        return sql if isinstance(sql, str) else None

    def close(self) -> None:
        """Ends dbt. The project stays readable."""
        with self._lock:
            self._worker = None
            self._open.close()

    def _read(
        self, fields: dict[str, Any] | ProbeFailure | None
    ) -> Rendering | ProbeFailure | None:
        if not isinstance(fields, dict):
            return None
        if "error" in fields:
            return ProbeFailure(self.dbt.redactor.line(fields["error"]))
        return Rendering.from_json(fields)

    def _parse_with(self, worker: Worker) -> None:
        if failure := worker.failure():
            raise DbtUnavailableError(failure.message)
        if worker.request(Disconnect(passes_bad_refs=False)) is not None:
            raise WorkerUnusableError
        parsed = worker.parse()
        if failure := worker.failure():
            raise _unparsed(failure.message)
        project = None
        with suppress(OSError):
            project = self.dbt.memory.project_of(worker.manifest())
        if isinstance(loaded := project or worker.project(), ProbeFailure):
            raise _unparsed(loaded.message)
        self.project, self.manifest = loaded, worker.manifest()
        assert isinstance(parsed, AfterParse)
        self.selected = frozenset(parsed.selected)
        if isinstance(target := self.dbt.ask_target(worker), TargetFacts):
            self.target = target
        self.dbt.connection = self._worker = worker

    def _parse_with_command(self) -> None:
        dbt, invocation = self.dbt, self.dbt.invocation
        dbt.connection = command_line = dbt.command_line(quiet=True)
        args = ["parse", *invocation.place_args(), *invocation.options.dbt_args]
        if (done := command_line.run(args, None)).status:
            cause = dbt.redactor.line(done.error)
            raise DbtUnavailableError(cause) if "profile" in cause.lower() else _unparsed(cause)
        self.project = load_project(dbt.settings.manifest)
        self.manifest = dbt.settings.manifest.read_bytes()


class ProjectParser:
    """Parses the project again whenever a file has changed. Any thread can use it."""

    def __init__(
        self, memory: SessionMemory, is_cancelled: Callable[[], bool] = lambda: False
    ) -> None:
        self._memory, self._is_cancelled = memory, is_cancelled
        self._folder = tempfile.TemporaryDirectory(prefix="ods-", ignore_cleanup_errors=True)
        #: Private to this process's user, and gone after `close`.
        self.folder = Path(self._folder.name)
        self._lock = threading.Lock()
        self._inputs: object = None
        self._parsed: ParsedProject | None = None
        self._failure: OdsError | None = None

    def parse(self, invocation: Invocation) -> ParsedProject:
        """Returns the same object, or raises the same error, until a file or a var changes."""
        with self._lock:
            inputs = project_stamps(invocation.settings), repr(invocation.vars)
            earlier = self._parsed
            if inputs != self._inputs or (earlier and not self._failure and earlier.has_lost_dbt):
                self._inputs = None
                try:
                    self._parsed, self._failure = self._parse(invocation), None
                except OdsError as error:
                    # The last good parse stays open, to render drafts until the next.
                    self._failure = error
                if earlier is not None and earlier is not self._parsed:
                    earlier.close()
                self._inputs = inputs
            if self._failure is not None:
                raise self._failure.with_traceback(None)
            assert self._parsed is not None
            return self._parsed

    def close(self) -> None:
        """Ends dbt, and removes its folder."""
        with self._lock:
            if self._parsed is not None:
                self._parsed.close()
            self._folder.cleanup()

    def _parse(self, invocation: Invocation) -> ParsedProject:
        settings, target_dir = invocation.settings, self.folder / "target"
        if not (target_dir / _SAVED_PARSE).exists():
            target_dir.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):
                shutil.copyfile(settings.target_dir / _SAVED_PARSE, target_dir / _SAVED_PARSE)
        own = replace(settings, target_dir=target_dir, env={**settings.env, **_NO_TELEMETRY})
        options = replace(invocation.asked, dbt_args=[f"--log-path={self.folder}"])
        dbt = DbtSession(Invocation(own, "build", options), None, self._is_cancelled)
        dbt.memory = self._memory
        try:
            dbt.command_line(quiet=True)
        except OdsError as error:
            raise DbtUnavailableError(error.message) from error
        return ParsedProject(invocation, dbt)


def _unparsed(cause: str) -> OdsError:
    message = f"the project doesn't parse: {cause}"
    return OdsError(ErrorCode.RUN_FAILED, message, "`dbt parse` shows the whole error")

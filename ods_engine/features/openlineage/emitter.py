"""The thread that does a run's OpenLineage work: analysis, translation and queueing."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from ods_engine.config.run_options import ParentRun
from ods_engine.config.settings import Settings
from ods_engine.features.openlineage.configuration import Backend
from ods_engine.features.openlineage.parents import find_parent
from ods_engine.features.openlineage.size_limit import Json
from ods_engine.project.project_files import read_yaml_file
from ods_engine.redaction import Redactor
from ods_engine.utils.errors import OdsError

if TYPE_CHECKING:
    from ods_engine.features.openlineage.events import Translator
    from ods_engine.features.openlineage.outbox_writer import OutboxWriter

Step = Callable[["Translator"], Iterable[Json]]

_WAIT_AFTER_CANCEL_SECS = 3
#: Column analysis may go on for this share of the run's time after the run has ended.
_ANALYSIS_SHARE = 0.1
_SHORTEST_ANALYSIS_SECS = 3
#: Queueing is waited for while it advances. Only a store that hangs stops it for this long.
_STALL_SECS = 10
_SHORTEST_SEND_SECS = 1
_BATCH_SECS = 0.25
_POLL_SECS = 0.1
_log = logging.getLogger(__name__)


class RunDescription(NamedTuple):
    """What was asked of dbt, by ODS or by someone else."""

    settings: Settings
    command: str
    vars: Mapping[str, Any]
    parent: ParentRun | None


class Emitter:
    """Turns the steps that a run submits into queued events, on a thread of its own."""

    def __init__(
        self,
        description: RunDescription,
        backend: Backend,
        run_id: str,
        started_at: datetime,
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._description = description
        self._settings = description.settings
        self._backend = backend
        self._run_id = run_id
        self._started_at = started_at
        self._is_cancelled = is_cancelled
        self._wait_secs: float = self._settings.values.openlineage.wait_secs
        self._steps: queue.SimpleQueue[Step | None] = queue.SimpleQueue()
        self._warnings: list[str] = []
        self._redactor = Redactor(description.vars, self._settings.env, self._settings.project_dir)
        self._sql: dict[str, str] = {}
        self._ended_at = 0.0
        self._has_store = True
        self._is_hurried = False
        self._untraced = 0
        self._is_stored = threading.Event()
        self._is_done = threading.Event()
        threading.Thread(target=self._work, name="ods-openlineage", daemon=True).start()

    def submit(self, step: Step) -> None:
        """Hands the thread a step, which makes events with the translator. It never blocks."""
        if not self._is_done.is_set():
            self._steps.put(step)

    def sql_to_trace(self, translator: "Translator", node_id: str, sql: str | None) -> str | None:
        """Keeps a node's SQL for its event, and returns it for column analysis.

        For use inside a step. None once there is no time left for the analysis.
        """
        if sql and self._settings.values.openlineage.sql:
            self._sql[translator.node_run_id(node_id)] = self._redactor.sql(sql)
        if sql and self._is_hurried:
            self._untraced += 1
            return None
        return sql

    def finish(self, outcome: str, problem: str | None, has_store: bool = True) -> list[str]:
        """Waits for the events to be queued, and briefly for the backend. Returns warnings."""
        self._has_store = has_store
        now = datetime.now(UTC)
        self._ended_at = time.monotonic()
        self.submit(
            lambda translator: translator.close(now, outcome, problem, self._project_name())
        )
        self._steps.put(None)
        elapsed = (now - self._started_at).total_seconds()
        if not self._wait(self._is_stored, max(_SHORTEST_ANALYSIS_SECS, elapsed * _ANALYSIS_SHARE)):
            self._is_hurried = True
        is_stored, left = False, None
        while not is_stored and self._steps.qsize() != left:
            left = self._steps.qsize()
            is_stored = self._is_stored.wait(_STALL_SECS)
        if not is_stored or not self._is_done.wait(self._send_secs() + _SHORTEST_SEND_SECS):
            return [*self._warnings, "gave up waiting for the store to take OpenLineage's work"]
        return list(dict.fromkeys(self._warnings))

    def _wait(self, event: threading.Event, secs: float) -> bool:
        """Waits for `event`. A cancelled run waits only briefly, whatever is configured."""
        deadline = time.monotonic() + secs
        patience = time.monotonic() + _WAIT_AFTER_CANCEL_SECS
        while not event.wait(min(_POLL_SECS, max(deadline - time.monotonic(), 0))):
            now = time.monotonic()
            if now >= deadline or (now >= patience and self._is_cancelled()):
                return False
        return True

    def _send_secs(self) -> float:
        left = self._ended_at + self._wait_secs - time.monotonic()
        return max(left, min(_SHORTEST_SEND_SECS, self._wait_secs))

    def _work(self) -> None:
        try:
            self._emit()
        except OdsError as error:
            self._warnings.append(f"OpenLineage events may be missing: {error.message}")
        except Exception as error:
            self._note_fault(error)
        finally:
            self._is_stored.set()
            self._is_done.set()

    def _emit(self) -> None:
        # These take half a second to import, which dbt's start-up now hides.
        from ods_engine.features.openlineage.client import Client
        from ods_engine.features.openlineage.outbox_writer import OutboxWriter

        client, translator = Client(self._backend), self._translator()
        # By the first step, the run has made its store or has failed to.
        step = self._steps.get()
        writer = OutboxWriter(self._settings, self._backend, client, self._run_id, self._has_store)
        writer.sender.sql = self._sql
        try:
            while step is not None:
                step = self._store_batch(step, translator, writer)
            writer.store([])
            if self._untraced:
                self._warnings.append(
                    f"time ran out, so {self._untraced} node(s) have no OpenLineage column lineage"
                )
            self._is_stored.set()
        finally:
            self._warnings += writer.close(lambda done: self._wait(done, self._send_secs()))

    def _store_batch(
        self, first: Step, translator: "Translator", writer: "OutboxWriter"
    ) -> Step | None:
        """Shares one write among the steps that are ready. Returns the step after them."""
        batch: list[Json] = []
        step: Step | None = first
        due = time.monotonic() + _BATCH_SECS
        while step is not None:
            try:
                for event in step(translator):
                    batch.append(event)
            except Exception as error:
                self._note_fault(error)
            if self._steps.empty() or time.monotonic() > due:
                writer.store(batch)
                return self._steps.get()
            step = self._steps.get()
        writer.store(batch)
        return None

    def _translator(self) -> "Translator":
        from ods_engine.features.openlineage.events import RunIdentity, Translator

        env, options = self._settings.env, self._settings.values.openlineage
        identity = RunIdentity(
            run_id=self._run_id,
            command=self._description.command,
            started_at=self._started_at,
            job_namespace=env.get("OPENLINEAGE_NAMESPACE", "").strip() or "ods",
            job_name=(options.job_name or "").strip() or None,
            parent=find_parent(self._description.parent, env, self._warnings.append),
            dataset_namespace=options.dataset_namespace,
            dataset_case=options.dataset_case,
            indirect_in_fields=options.indirect_in_fields,
        )
        return Translator(identity, self._redactor)

    def _project_name(self) -> str:
        """Not from the manifest, which some other run wrote."""
        folder = self._settings.project_dir
        with suppress(OSError, ValueError, KeyError):
            return str(read_yaml_file(folder / "dbt_project.yml")["name"])
        return folder.name

    def _note_fault(self, error: Exception) -> None:
        _log.debug("the OpenLineage fault came from here", exc_info=error)
        self._warnings.append(fault(error))


def fault(error: Exception) -> str:
    """Words the warning for an unexpected error."""
    # An unforeseen message can quote SQL, so only its type is shown.
    return f"OpenLineage events may be missing: internal error ({type(error).__name__})"

"""Queues a run's events, and empties the queue on another thread while the run goes on."""

import json
import logging
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ods_engine.config.settings import Settings
from ods_engine.config.store_address import Address
from ods_engine.features.openlineage.client import Client
from ods_engine.features.openlineage.configuration import Backend
from ods_engine.features.openlineage.events import standby_for
from ods_engine.features.openlineage.outbox_sender import BUSY, OutboxSender, events
from ods_engine.features.openlineage.size_limit import Json, encode, fit
from ods_engine.store.database import Database
from ods_engine.store.outbox import OutboxEvent
from ods_engine.utils.errors import OdsError

_TURN_RETRY_SECS = 0.2
_FIRST_RETRY_SECS = 1.0
_LONGEST_RETRY_SECS = 30.0
_log = logging.getLogger(__name__)


class OutboxWriter:
    """Stores events and has them sent. Without a usable store, the queue is a temporary one.

    Storing and sending have a thread each, so a backend that hangs can't cost an event.
    """

    def __init__(
        self, settings: Settings, backend: Backend, client: Client, run_id: str, has_store: bool
    ) -> None:
        self._backend = backend
        self._run_id = run_id
        self._max_bytes = settings.values.openlineage.max_event_bytes
        self._queue_bytes = settings.values.openlineage.max_queue_bytes
        self._is_durable = False
        self._unstored: list[OutboxEvent] = []
        self._dropped = 0
        self._problem: str | None = None
        self._has_news = threading.Event()
        self._is_last_call = threading.Event()
        self._is_drained = threading.Event()
        with ExitStack() as resources:
            with suppress(OdsError):
                if has_store:
                    self.sender = self._connect(settings.store, client, resources)
                    self._is_durable = True
            if not self._is_durable:
                # The run fails for the same reason, and the backend should hear of that.
                folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="ods-"))
                spare = Address("a temporary queue", Path(folder, "queue.db"))
                self.sender = self._connect(spare, client, resources)
            self.sender.close_dead_runs()
            self._resources = resources.pop_all()
        threading.Thread(target=self._send, name="ods-openlineage-send", daemon=True).start()

    def store(self, batch: Sequence[Json]) -> None:
        """Queues events. Any that the store can't take now go with the next batch."""
        for event in batch:
            # Events of one job share their datasets, and shortening works in place.
            event = json.loads(encode(event))
            standby = encode(standby_for(event)) if event["eventType"] == "START" else None
            fit(event, self._max_bytes)
            self._unstored.append(OutboxEvent(event["run"]["runId"], encode(event), standby))
        if not self._unstored:
            return
        try:
            self.sender.outbox.add(self._run_id, self._unstored)
            self._unstored = []
            self._has_news.set()
            self._dropped += self.sender.outbox.trim(self._queue_bytes)
        except OdsError as error:
            _log.info("couldn't queue OpenLineage events: %s", error.message)

    def close(self, wait: Callable[[threading.Event], bool]) -> list[str]:
        """Sends what it can while `wait` allows, then closes the queue. Returns warnings."""
        self._is_last_call.set()
        self._has_news.set()
        is_drained = wait(self._is_drained)
        try:
            return self._warnings(is_drained)
        finally:
            self.sender.stopped.set()
            # A request that is still in flight keeps its turn, or a later event could overtake it.
            if is_drained:
                self._resources.close()
            else:
                threading.Thread(target=self._close_later, daemon=True).start()

    def _connect(self, address: Address, client: Client, resources: ExitStack) -> OutboxSender:
        database = resources.enter_context(closing(Database.open(address)))
        sender = OutboxSender(database, self._backend, client, self._run_id, self._max_bytes)
        return resources.enter_context(closing(sender))

    def _close_later(self) -> None:
        self._is_drained.wait()
        self._resources.close()

    def _send(self) -> None:
        sender, pause = self.sender, _FIRST_RETRY_SECS
        while not sender.stopped.is_set():
            self._has_news.clear()
            is_last_call = self._is_last_call.is_set()
            try:
                self._problem = sender.drain()
            except Exception as error:
                _log.debug("couldn't empty the OpenLineage queue", exc_info=True)
                is_coded = isinstance(error, OdsError)
                self._problem = str(error) if is_coded else f"{type(error).__name__} in ODS"
            if self._problem == BUSY:
                sender.stopped.wait(_TURN_RETRY_SECS)
            elif is_last_call:
                break
            elif self._problem is None:
                pause = _FIRST_RETRY_SECS
                self._has_news.wait()
            else:
                self._is_last_call.wait(pause)
                pause = min(pause * 2, _LONGEST_RETRY_SECS)
        self._is_drained.set()

    def _warnings(self, is_drained: bool) -> list[str]:
        found = self.sender.warnings()
        if self._dropped:
            found.append(
                f"the queue is full, so its oldest {events(self._dropped)} had to go; "
                "see openlineage.max_queue_bytes"
            )
        if self._unstored:
            found.append(f"the store couldn't take {events(len(self._unstored))}")
        elif waiting := self.sender.outbox.backlog().waiting:
            why = self._problem if is_drained or self._problem == BUSY else "time ran out"
            fate = "the next run or `ods lineage flush` sends what waits"
            if not self._is_durable:
                fate = "the store can't be used, so nothing is kept"
            found.append(
                f"{events(waiting)} didn't reach {self._backend.display} "
                f"({why or 'another run has just queued more'}); {fate}"
            )
        return found

"""Empties the queue into the backend, in order, one sender at a time across all machines."""

import json
import threading
from collections import Counter
from contextlib import suppress

from openlineage.client.facet_v2 import sql_job
from openlineage.client.serde import Serde

from ods_engine.features.openlineage.client import Client, SendFailure, SendOutcome
from ods_engine.features.openlineage.configuration import Backend
from ods_engine.features.openlineage.facets import PRODUCER
from ods_engine.features.openlineage.size_limit import ODS_FACET, encode, fit
from ods_engine.store.database import Database
from ods_engine.store.leases import LeaseManager
from ods_engine.store.outbox import Outbox, Queued
from ods_engine.utils.errors import OdsError

BUSY = "another ODS process is sending them"
_SPACE = "openlineage"
_SENDING = "sending"
_TRIES_BEFORE_SUSPICION = 3
_RETRY_PAUSE_SECS = 0.1


class OutboxSender:
    """Delivers the queued events of one backend.

    An event leaves the store only once the backend has taken it, so it can arrive twice.
    """

    def __init__(
        self,
        database: Database,
        backend: Backend,
        client: Client,
        run_id: str,
        max_event_bytes: int,
    ) -> None:
        self.outbox = Outbox(database, backend.key)
        #: Compiled SQL by OpenLineage run. It joins an event on the way out, and is never stored.
        self.sql: dict[str, str] = {}
        self.sent = 0
        #: The jobs whose events lost facets, with the facets' names.
        self.shortened: dict[str, list[str]] = {}
        #: How many events were set aside, by the backend's answer.
        self.refusals: Counter[str] = Counter()
        self.stopped = threading.Event()
        self._database = database
        self._backend = backend
        self._client = client
        self._run_id = run_id
        self._max_bytes = max_event_bytes
        self._leases = LeaseManager(database, run_id)
        # Whoever can take this lease knows that the run's process is gone.
        self._leases.acquire(run_id, _SPACE, writes=[run_id], reads=[])

    def close_dead_runs(self) -> None:
        """Queues the ABORT events of runs whose process has died."""
        for run_id in self.outbox.open_runs():
            if run_id != self._run_id and not self._leases.acquire(run_id, _SPACE, [run_id], []):
                self.outbox.release_standbys(run_id)
                self._release(run_id)

    def drain(self) -> str | None:
        """Sends until the queue is empty, or returns why it had to stop."""
        if self.outbox.first() is None:
            return None
        if self._leases.acquire(_SENDING, _SPACE, writes=[self._backend.key], reads=[]):
            return BUSY
        try:
            while not self.stopped.is_set() and (event := self.outbox.first()):
                with self._database.reading() as connection:
                    if not self._leases.is_held(connection):
                        return BUSY
                if why := self._deliver(event):
                    return why
            return None
        finally:
            self._release(_SENDING)

    def warnings(self) -> list[str]:
        """Describes the events that were shortened or refused."""
        found = []
        if shortened := dict(self.shortened):
            names = dict.fromkeys(name for each in shortened.values() for name in each)
            jobs = ", ".join(list(shortened)[:3]) + (" and others" if len(shortened) > 3 else "")
            found.append(
                f"OpenLineage events of {jobs} were too large or were refused whole, "
                f"so they went without: {', '.join(names)}"
            )
        for why, count in dict(self.refusals).items():
            found.append(
                f"{self._backend.display} refused {events(count)} ({why}); "
                "`ods lineage flush --all` tries again"
            )
        return found

    def close(self) -> None:
        """Closes the client and gives up the leases."""
        self._client.close()
        with suppress(OdsError):
            self._leases.close()

    def _deliver(self, event: Queued) -> str | None:
        """None when the queue can go on."""
        failure = self._send(event)
        if failure is None:
            return None
        if failure.verdict is not SendOutcome.UNCLEAR:
            return failure.why
        if event.attempts + 1 < _TRIES_BEFORE_SUSPICION:
            self.stopped.wait(_RETRY_PAUSE_SECS)
            return None
        # Only a backend that takes another event shows that this one is at fault.
        witness = self.outbox.first_of_another_subject(event.subject)
        sent = self.sent
        if witness is None or self.stopped.is_set() or self._send(witness) or self.sent == sent:
            return failure.why
        last = self._send(event, is_suspect=True)
        return last.why if last else None

    def _send(self, queued: Queued, is_suspect: bool = False) -> SendFailure | None:
        """None when it has left the queue: delivered, or set aside."""
        try:
            event = json.loads(queued.doc)
            about = event["run"]["facets"][ODS_FACET]
        except (ValueError, KeyError, TypeError):
            return self._set_aside(queued, "it is damaged in the store")
        if sql := self.sql.get(queued.subject):
            facet = sql_job.SQLJobFacet(sql, producer=PRODUCER)
            event["job"]["facets"]["sql"] = Serde.to_dict(facet)
        fit(event, self._max_bytes)
        at_fault = [SendOutcome.REFUSED, SendOutcome.TOO_LARGE]
        at_fault += [SendOutcome.UNCLEAR] if is_suspect else []
        while (failure := self._client.send(event)) and failure.verdict in at_fault:
            # A bare ending still closes its run, which would otherwise look busy for ever.
            is_too_large = failure.verdict is SendOutcome.TOO_LARGE
            if not fit(event, len(encode(event)) - 1 if is_too_large else 0):
                return self._set_aside(queued, failure.why)
        if failure is None:
            self.outbox.remove(queued)
            self.sent += 1
            if omitted := about.get("omitted"):
                self.shortened[event["job"]["name"]] = omitted
            if event["eventType"] != "START":
                self.sql.pop(queued.subject, None)
        elif failure.verdict is SendOutcome.UNCLEAR:
            self.outbox.count_attempt(queued)
        return failure

    def _set_aside(self, queued: Queued, why: str) -> SendFailure | None:
        self.outbox.set_aside(queued)
        self.refusals[why] += 1
        return None

    def _release(self, name: str) -> None:
        with self._database.writing() as connection:
            self._leases.release(connection, name)


def events(count: int) -> str:
    """Counts events in words."""
    return f"{count} OpenLineage event{'' if count == 1 else 's'}"

"""Sends what earlier runs left in the queue."""

import uuid
from contextlib import closing

from ods_engine.config.settings import Settings
from ods_engine.features.openlineage.client import Client
from ods_engine.features.openlineage.configuration import find_backend
from ods_engine.features.openlineage.outbox_sender import BUSY, OutboxSender
from ods_engine.results.openlineage import FlushReport
from ods_engine.store.database import Database
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.polling import poll

_TURN_WAIT_SECS = 30
_TURN_RETRY_SECS = 0.2


def flush(settings: Settings, everything: bool) -> FlushReport:
    """Sends the queued events. `everything` adds those refused or meant for another backend."""
    backend = find_backend(settings.env, settings.working_dir)
    if backend is None:
        raise OdsError(
            ErrorCode.CONFIG_INVALID,
            "OpenLineage is disabled or has no transport, so there is nowhere to send events",
            "set OPENLINEAGE_URL or write an openlineage.yml, and unset OPENLINEAGE_DISABLED",
        )
    client = Client(backend)
    report = FlushReport(state_db=settings.store.display, backend=backend.display)
    database = Database.open_existing(settings.store, read_only=False)
    if database is None:
        return report
    max_bytes = settings.values.openlineage.max_event_bytes
    with (
        closing(database),
        closing(OutboxSender(database, backend, client, str(uuid.uuid4()), max_bytes)) as sender,
    ):
        sender.close_dead_runs()
        if everything:
            sender.outbox.adopt_all()
        problem = poll(
            sender.drain,
            lambda why: why == BUSY,
            timeout_secs=_TURN_WAIT_SECS,
            pause_secs=_TURN_RETRY_SECS,
        )
        backlog = sender.outbox.backlog()
    return report.model_copy(
        update={
            "sent": sender.sent,
            "waiting": backlog.waiting,
            "refused": backlog.refused,
            "for_other_backends": backlog.elsewhere,
            "problem": problem if backlog.waiting else None,
            "warnings": sender.warnings(),
        }
    )

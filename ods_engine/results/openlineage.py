"""What became of the OpenLineage events that waited in the store."""

from ods_engine.results.base import Result


class FlushReport(Result):
    """How many waiting events were sent, and how many the store still holds."""

    state_db: str
    #: Where events go, without any credential.
    backend: str
    sent: int = 0
    #: The rest are what the store still holds.
    waiting: int = 0
    refused: int = 0
    for_other_backends: int = 0
    #: Why some events still wait; None when none does.
    problem: str | None = None
    warnings: list[str] = []

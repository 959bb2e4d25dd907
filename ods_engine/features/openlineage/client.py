"""Sends one stored event through openlineage-python, and says what its failure means."""

import copy
import logging
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

import requests
from openlineage.client.client import OpenLineageClient, OpenLineageConfig
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.transport import CompositeTransport, HttpTransport, Transport
from urllib3.exceptions import ProtocolError

from ods_engine.features.openlineage.configuration import Backend, unusable
from ods_engine.features.openlineage.events import parent_facet
from ods_engine.features.openlineage.parents import read_parent
from ods_engine.features.openlineage.size_limit import Json

_REDIRECTS_WITH_BODY = (307, 308)
_log = logging.getLogger(__name__)


class SendOutcome(Enum):
    """What a failure to send says about the backend and the event."""

    #: No event would get through now.
    UNAVAILABLE = auto()
    #: It may be the backend, or this event.
    UNCLEAR = auto()
    TOO_LARGE = auto()
    REFUSED = auto()


_BY_STATUS = {
    400: SendOutcome.REFUSED,
    409: SendOutcome.REFUSED,
    413: SendOutcome.TOO_LARGE,
    422: SendOutcome.REFUSED,
    500: SendOutcome.UNCLEAR,
    # A gateway gives up on an event that takes too long to store.
    504: SendOutcome.UNCLEAR,
}


class SendFailure(NamedTuple):
    """Why an event was not delivered."""

    verdict: SendOutcome
    #: Never the library's own message, which can quote a URL with its credentials.
    why: str


class _ConfiguredClient(OpenLineageClient):
    """Takes its whole configuration from the caller, and leaves the process's variables alone."""

    def __init__(self, config: OpenLineageConfig) -> None:
        self._given = config
        super().__init__()

    @property
    def config(self) -> OpenLineageConfig:
        return self._given

    def _alias_env_vars(self) -> None:
        pass


class Client:
    """Sends events through the configured transport."""

    def __init__(self, backend: Backend) -> None:
        try:
            config = OpenLineageConfig.from_dict(copy.deepcopy(dict(backend.config)))
            self._client = _ConfiguredClient(config)
            _watch_redirects(self._client.transport)
        except Exception as error:
            why = f"openlineage-python refuses it ({type(error).__name__})"
            raise unusable(why) from error

    def send(self, event: Json) -> SendFailure | None:
        """Tries once to send an event. Returns None if the backend took it."""
        try:
            self._client.emit(_typed(event))
        except Exception as error:
            failure = _explain(error)
            _log.debug("couldn't send an OpenLineage event: %s", failure.why)
            return failure
        return None

    def close(self) -> None:
        """Closes the transport, waiting at most a second."""
        with suppress(Exception):
            self._client.close(1.0)


def _watch_redirects(transport: Transport) -> None:
    if isinstance(transport, HttpTransport):
        transport.session.hooks["response"].append(_refuse_lossy_redirect)
    elif isinstance(transport, CompositeTransport):
        for member in transport.transports:
            _watch_redirects(member)


def _refuse_lossy_redirect(response: requests.Response, **_: Any) -> None:
    """It would be followed with a GET, and a login page's 200 would pass for delivery."""
    if 300 <= response.status_code < 400 and not (
        response.is_redirect and response.status_code in _REDIRECTS_WITH_BODY
    ):
        response.close()
        raise requests.HTTPError(response=response)


def _typed(event: Json) -> RunEvent:
    """The client takes only its own classes. Facets can stay JSON, but Kafka's key reads one."""
    facets: dict[str, Any] = dict(event["run"]["facets"])
    if "parent" in facets:
        facets["parent"] = parent_facet(read_parent(facets["parent"]))
    job = event["job"]
    return RunEvent(
        eventType=RunState(event["eventType"]),
        eventTime=event["eventTime"],
        producer=event["producer"],
        run=Run(event["run"]["runId"], facets),
        job=Job(job["namespace"], job["name"], dict(job["facets"])),
        inputs=[InputDataset(**each) for each in event["inputs"]],
        outputs=[OutputDataset(**each) for each in event["outputs"]],
    )


def _explain(error: BaseException) -> SendFailure:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return SendFailure(
            _BY_STATUS.get(status, SendOutcome.UNAVAILABLE), f"it answered HTTP {status}"
        )
    if isinstance(error, requests.ReadTimeout):
        return SendFailure(SendOutcome.UNCLEAR, "it didn't answer in time")
    if isinstance(error, requests.exceptions.SSLError):
        return SendFailure(SendOutcome.UNAVAILABLE, "the TLS connection failed")
    if isinstance(error, requests.ConnectionError):
        if error.args and isinstance(error.args[0], ProtocolError):
            return SendFailure(SendOutcome.UNCLEAR, "it closed the connection")
        return SendFailure(SendOutcome.UNAVAILABLE, "it can't be reached")
    if isinstance(error.__cause__, requests.RequestException):
        return _explain(error.__cause__)
    return SendFailure(SendOutcome.UNCLEAR, f"its transport failed with {type(error).__name__}")

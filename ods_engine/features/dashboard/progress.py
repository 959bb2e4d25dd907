"""Where each node of a run stands, from its journal."""

from dataclasses import dataclass, field
from datetime import datetime

from ods_engine.features.dashboard.journal import JournalRead
from ods_engine.results import events
from ods_engine.results.dashboard.live import CheckResult
from ods_engine.results.dashboard.runs import NodeState
from ods_engine.results.plan import Action
from ods_engine.results.run import CheckStatus

CHECK_RESULTS: dict[CheckStatus, CheckResult] = {
    "fail": "failed",
    "error": "failed",
    "warn": "warned",
    "skipped": "skipped",
    "pass": "passed",
}
_LABELS = {"success": "built", "error": "failed", "unknown": "no result"}


@dataclass
class RunProgress:
    """The state of each node and test of a run, so far."""

    updated_at: datetime
    #: Every selected node.
    states: dict[str, NodeState] = field(default_factory=dict)
    started: dict[str, events.NodeStarted] = field(default_factory=dict)
    finished: dict[str, events.NodeFinished] = field(default_factory=dict)
    checks: list[events.CheckFinished] = field(default_factory=list)

    def label(self, node: str) -> str:
        """Gives a node's state in the word that pages show."""
        state, ended = self.states[node], self.finished.get(node)
        is_clone = ended and ended.decision and ended.decision.action is Action.CLONE
        return "cloned" if is_clone and state == "success" else _LABELS.get(state, state)


def progress(reading: JournalRead) -> RunProgress:
    """Replays a journal into each node's state, once for each read."""
    return reading.cached("progress", lambda: _fold(reading))


def _fold(reading: JournalRead) -> RunProgress:
    """A run that has died is running nothing, and will never reach the rest."""
    waiting: NodeState = "queued" if reading.is_alive else "skipped"
    working: NodeState = "running" if reading.is_alive else "unknown"
    # Plain dbt commands report nothing until they end, so any node may have been touched.
    if not reading.run.live and not reading.is_alive:
        waiting = "unknown"
    found = RunProgress(reading.run.started_at)
    for event in reading.events:
        found.updated_at = max(found.updated_at, event.at)
        match event:
            case events.RunStarted():
                found.states = dict.fromkeys(event.nodes, waiting)
            case events.NodeStarted():
                found.states[event.node], found.started[event.node] = working, event
            case events.NodeFinished():
                found.states[event.node], found.finished[event.node] = event.stats.status, event
            case events.CheckFinished():
                found.checks.append(event)
    return found

"""What a run's results and the health findings say about each thing that can go wrong."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ods_engine.config.settings import Settings
from ods_engine.features.health.alerts import messages
from ods_engine.features.health.checks import HealthContext
from ods_engine.features.health.findings import ConfiguredCheck
from ods_engine.models.records import NodeRecord
from ods_engine.planning.node_plan import record_key
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.events import CheckFinished, FailureExplained, NodeFinished, RunEvent
from ods_engine.results.health import HealthFinding
from ods_engine.utils.digests import digest

#: `unknown` neither opens an incident nor ends one.
State = Literal["error", "warning", "fine", "unknown"]
RUN, BUILD, TEST = "run", "build", "test"
_BUILD_STATES: dict[str, State] = {"error": "error", "success": "fine", "reused": "fine"}
_TEST_STATES: dict[str, State] = {
    "fail": "error",
    "error": "error",
    "warn": "warning",
    "pass": "fine",
}


class AlertSignal(NamedTuple):
    """The present state of one check on one node, which may open or close an incident."""

    check: str
    state: State
    summary: str
    name: str
    command: str | None = None
    #: The node's public id and its record key. None for a whole run.
    node: str | None = None
    key: str | None = None


def result_signals(project: Project, events: Sequence[RunEvent]) -> Iterator[AlertSignal]:
    """Yields a signal for each build and test of a run. A skipped node gives none."""
    finished = [event for event in events if isinstance(event, NodeFinished)]
    skipped = {event.node for event in finished if event.stats.status == "skipped"}
    explained = {e.failure.node: e.failure for e in events if isinstance(e, FailureExplained)}
    for event in events:
        if isinstance(event, NodeFinished) and (state := _BUILD_STATES.get(event.stats.status)):
            text = messages.node_result(project, event, skipped, explained.get(event.node))
            command = messages.run_command(event.run_id)
            yield _about(project, project.nodes[event.node], BUILD, state, text, command)
        elif isinstance(event, CheckFinished) and (state := _TEST_STATES.get(event.result.status)):
            text = messages.test_result(project, event.result, skipped)
            command = messages.run_command(event.run_id)
            yield _about(project, project.nodes[event.node], TEST, state, text, command)


def recorded_state(record: NodeRecord) -> State:
    """Returns the state that a node's stored record implies."""
    if record.status == "unsettled":
        return "unknown"
    if record.check is not None:
        return _TEST_STATES.get(record.check.status, "unknown")
    return "fine" if record.status == "built" else "error"


def placement(project: Project, node: Node) -> str:
    """Digests the config that decides where a node is built.

    Moves when an edit gives the node another record key, and not when a target does.
    """
    nodes = [node, *project.real_parents(node)] if node.is_test else [node]
    configs = {each.id: each.unrendered_config or each.config for each in nodes}
    names = ("database", "schema", "alias", "materialized")
    return digest({id: [config.get(name) for name in names] for id, config in configs.items()})


def run_signal(problem: str | None, command: str | None) -> AlertSignal:
    """Makes the signal of a whole run, for a failure that is no node's, or for its end."""
    if problem is None:
        return AlertSignal(RUN, "fine", "runs work again", "the run")
    return AlertSignal(RUN, "error", f"the run failed: {problem}", "the run", command)


def finding_signals(
    context: HealthContext,
    checks: Iterable[ConfiguredCheck],
    findings: Mapping[str, list[HealthFinding]],
) -> Iterator[AlertSignal]:
    """Yields a signal for each finding of the checks that alert."""
    alerting = {each.check.id for each in checks if each.check.alerts}
    command = _health_command(context.settings)
    for node in context.nodes:
        for finding in findings[node.id]:
            if finding.check in alerting:
                text = f"{context.project.label(node)}, {finding.check}: {finding.reason}"
                yield _about(context.project, node, finding.check, _state(finding), text, command)


def _state(finding: HealthFinding) -> State:
    if finding.status == "unknown":
        return "unknown"
    if finding.status != "fail" or finding.severity == "info":
        return "fine"
    return "error" if finding.severity == "error" else "warning"


def _health_command(settings: Settings) -> str:
    return messages.command(
        "health check", target=settings.target, environment=settings.environment
    )


def _about(
    project: Project, node: Node, check: str, state: State, summary: str, command: str
) -> AlertSignal:
    name, key = project.label(node), record_key(project, node)
    return AlertSignal(check, state, summary, name, command, node.public_id, key)

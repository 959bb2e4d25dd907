"""Gathers all that is known of one run, for explaining its failures."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import networkx as nx

from ods_engine.config.settings import Settings
from ods_engine.models.observations import Observation
from ods_engine.models.records import NodeRecord
from ods_engine.planning.decide import DecisionFacts
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.base import RunOrigin
from ods_engine.results.events import CheckFinished, NodeFinished, RunEvent
from ods_engine.results.failures import FailureImpact
from ods_engine.results.run import CheckRun
from ods_engine.store.database import Database
from ods_engine.store.journals import readable_events
from ods_engine.store.requests import SavedRequest
from ods_engine.store.runs import RunRow, Runs

_RESULTS_READ = 30
#: When everything fails at once, as with a lost connection, history adds nothing but delay.
_MAX_HISTORIES = 200


@dataclass
class FailureContext:
    """A run's events, with the project and the store's history as far as they are at hand."""

    settings: Settings
    #: None for a run that failed before it had a plan.
    run: RunRow | None = None
    request: SavedRequest | None = None
    origin: RunOrigin | None = None
    events: Sequence[RunEvent] = ()
    database: Database | None = None
    project: Project | None = None
    #: Whether `project` is the code that the run ran. Only that can confirm a cause.
    is_its_code: bool = False
    #: The rest is known only while the run is still open.
    facts: Mapping[str, DecisionFacts] = field(default_factory=dict)
    observations: Mapping[str, Observation] = field(default_factory=dict)
    dropped_views: Collection[str] = ()
    _results: dict[str, list[NodeRecord]] = field(default_factory=dict)

    @cached_property
    def finished(self) -> dict[str, NodeFinished]:
        """The last event of each node that finished, by id."""
        return {event.node: event for event in self.events if isinstance(event, NodeFinished)}

    @cached_property
    def checks(self) -> list[CheckRun]:
        """The results of the run's tests."""
        return [event.result for event in self.events if isinstance(event, CheckFinished)]

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """The project's nodes by id, and its tests by handle."""
        return {n.public_id: n for n in self.project.nodes.values()} if self.project else {}

    def label(self, node_id: str) -> str:
        """Returns the name to show for a node, even one that has left the project."""
        node = self.nodes.get(node_id)
        return self.project.label(node) if self.project and node else node_id.split(".", 2)[-1]

    def results(self, node_id: str) -> list[NodeRecord]:
        """Returns a node's results up to the end of this run, newest first."""
        if self.database is None or self.run is None:
            return []
        if node_id not in self._results and len(self._results) < _MAX_HISTORIES:
            records = Runs(self.database).results_of(self.run.scope, [node_id], _RESULTS_READ)
            self._results[node_id] = [
                record
                for record in records
                if record.run_id == self.run.run_id or record.at < self.run.started_at
            ]
        return self._results.get(node_id, [])

    def earlier(self, node_id: str) -> list[NodeRecord]:
        """Returns a node's results from before this run, newest first."""
        run_id = self.run and self.run.run_id
        return [record for record in self.results(node_id) if record.run_id != run_id]

    def last_good(self, node_id: str) -> NodeRecord | None:
        """Returns a node's last successful build before this run."""
        return next((each for each in self.earlier(node_id) if each.status == "built"), None)

    def earlier_messages(self, node_id: str, run_ids: Collection[str]) -> list[str]:
        """Returns the error messages that a node had in these runs."""
        if self.database is None:
            return []
        events, _ = readable_events(self.database, run_ids, holding=f'"{node_id}"')
        ours = (each for each in events if isinstance(each, NodeFinished) and each.node == node_id)
        return [each.stats.error.message for each in ours if each.stats.error]

    def impact(self, above: Collection[str], *, inclusive: bool = False) -> FailureImpact:
        """Finds the skipped nodes that are below all of `above`, as dbt blocks for a test."""
        below = [nx.descendants(self._graph, node) for node in above if node in self._graph]
        reach = set.intersection(*below) if below else set()
        reach.update(above if inclusive else ())
        blocked = [each for each in self._skipped if each.node in reach]
        return FailureImpact(
            blocked=[each.node for each in blocked],
            kept=[
                each.node
                for each in blocked
                if each.decision and each.decision.before and each.node not in self.dropped_views
            ],
        )

    @cached_property
    def _skipped(self) -> list[NodeFinished]:
        return [event for event in self.finished.values() if event.stats.status == "skipped"]

    @cached_property
    def _graph(self) -> "nx.DiGraph[str]":
        decisions = [event.decision for event in self.finished.values() if event.decision]
        if self.project and (self.is_its_code or not decisions):
            return self.project.graph
        return nx.DiGraph([(parent, each.node) for each in decisions for parent in each.depends_on])

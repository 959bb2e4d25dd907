"""What a check is, what it may look at, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from ods_engine.config.schema import HealthSection
from ods_engine.config.settings import Settings
from ods_engine.context.project_context import ProjectContext
from ods_engine.features.drift.source_history import pending_drift
from ods_engine.models.records import NodeRecord
from ods_engine.planning.node_plan import record_key
from ods_engine.project.artifacts import Freshness
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.drift import SourceDrift
from ods_engine.results.health import FindingStatus, Severity
from ods_engine.store.database import Database
from ods_engine.store.measurements import Measurements, Point, Watch
from ods_engine.store.runs import RunRow, Runs

BUILT_KINDS = ("model", "seed", "snapshot")
ALL_KINDS = (*BUILT_KINDS, "source")


class HealthOutcome(NamedTuple):
    """What one check says about one node."""

    status: FindingStatus
    reason: str
    #: Values become text; one that is None is left out.
    evidence: Mapping[str, object] = {}
    #: It counts as a warning at most.
    is_mild: bool = False
    #: For want of history. Unless the check's severity is configured, it changes no badge.
    is_learning: bool = False


@dataclass
class HealthContext:
    """The nodes to judge, and what is known of them. Each part is read when first wanted."""

    settings: Settings
    health: HealthSection
    project: Project
    nodes: Sequence[Node]
    database: Database | None
    scope: str
    location: str
    #: By record key.
    records: Mapping[str, NodeRecord]
    freshness: Freshness | None = None
    #: Only in `ods health check`: a run doesn't pay for loading the project again.
    project_context: ProjectContext | None = None
    now: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def min_days(self) -> int:
        """The days of history that a baseline needs."""
        return self.health.min_history_days

    @cached_property
    def last_run(self) -> RunRow | None:
        """The scope's newest run."""
        if self.project_context is not None:
            return self.project_context.last_run  # The one whose warehouse `records` belong to.
        runs = Runs(self.database).in_scope(self.scope, 1) if self.database else []
        return runs[0] if runs else None

    @cached_property
    def watch(self) -> Watch:
        """What the latest runs saw of sources, skips and deadlines."""
        return self._measurements.watch() if self._measurements else Watch()

    @cached_property
    def drift(self) -> Mapping[str, SourceDrift]:
        """The drift of each tracked source, by id."""
        return pending_drift(self.settings) if self.database else {}

    def key(self, node: Node) -> str:
        """Returns the key of a node's record and of its measurements."""
        return record_key(self.project, node)

    def record(self, node: Node) -> NodeRecord | None:
        """Returns a node's stored record, if it has one."""
        return self.records.get(self.key(node))

    def points(self, node: Node) -> list[Point]:
        """Returns a node's measurements, oldest first."""
        return self._series.get(self.key(node), [])

    def tests(self, node: Node) -> list[Node]:
        """Returns the tests that read a node."""
        children = (self.project.nodes[each] for each in self.project.children[node.id])
        return [child for child in children if child.is_test]

    @cached_property
    def _measurements(self) -> Measurements | None:
        return Measurements(self.database, self.location) if self.database else None

    @cached_property
    def _series(self) -> dict[str, list[Point]]:
        keys = [self.key(node) for node in self.nodes]
        return self._measurements.series(keys) if self._measurements else {}


@dataclass(frozen=True)
class HealthCheckDefinition:
    """A health check: its id, its default severity and the function that decides it."""

    id: str
    severity: Severity
    about: str
    #: None when the check says nothing about such a node.
    judge: Callable[[HealthContext, Node], HealthOutcome | None]
    #: The nodes that it is asked about, unless `select` names others.
    kinds: Sequence[str] = BUILT_KINDS
    #: Whether its failures are alerts. With `[alerts]`, it is then also made after each run.
    alerts: bool = True


def moment(at: datetime) -> str:
    """Prints a time in UTC, to the second."""
    return at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

"""Probes the relations that builds have left, and records them. Quick builds share one probe."""

import time
from collections.abc import Iterable
from dataclasses import replace

from ods_engine.planning.node_plan import NodePlan
from ods_engine.planning.output_versions import NOT_HASHED, HashedColumns
from ods_engine.planning.relation_properties import outside_hooks
from ods_engine.project.artifacts import NodeResult
from ods_engine.project.node import Node
from ods_engine.runs.fixed_point_checks import FixedPointChecks
from ods_engine.runs.recorder import RunRecorder
from ods_engine.runs.scope import RunScope
from ods_engine.sql.names import relation_key

#: A build that took longer is recorded at once, and no other waits for longer.
_WAIT_SECS = 1.0


class ColumnHashes:
    """Proves that the columns which a build should leave alone were left alone."""

    def __init__(self, scope: RunScope) -> None:
        self._scope = scope
        self._before: dict[str, tuple[list[str], str]] = {}

    def before_build(self, plan: NodePlan) -> None:
        """Hashes the columns that the build is not expected to change."""
        node, scope = plan.node, self._scope
        if node.relation is None or node.is_test:
            return
        recorder = scope.planner.recorder
        scope.observer.leave_out_stamps(node.relation, recorder.stamp_columns(plan))
        if (columns := recorder.columns_to_verify(plan)) is None:
            return
        if before := scope.observer.hash_columns(node.relation, columns):
            self._before[node.id] = (columns, before)

    def start_over(self, plan: NodePlan) -> None:
        """Discards the hash of a build that did other things than were expected of it."""
        node, scope = plan.node, self._scope
        self._before.pop(node.id, None)
        if node.relation is not None:
            stamps = scope.planner.recorder.stamp_columns(plan)
            scope.observer.leave_out_stamps(node.relation, stamps)

    def after_build(self, node: Node) -> HashedColumns:
        """Hashes the same columns again, and returns whether they stayed the same."""
        if node.id not in self._before or node.relation is None:
            return NOT_HASHED
        columns, before = self._before.pop(node.id)
        after = self._scope.observer.hash_columns(node.relation, columns)
        return HashedColumns(columns) if after == before else HashedColumns(is_disproved=True)


class FinishedBuilds:
    """The builds that dbt has finished and that wait to be probed and recorded."""

    def __init__(
        self, recorder: RunRecorder, hashes: ColumnHashes, proofs: FixedPointChecks
    ) -> None:
        self._recorder, self._hashes, self._proofs = recorder, hashes, proofs
        scope = self._scope = recorder.run_scope
        # A table may wait only where nothing else can change it meanwhile.
        self._may_wait = scope.target.is_single_user and not any(
            node.hooks or node.is_python for node in scope.nodes
        )
        self._waiting: dict[str, tuple[Node, NodeResult]] = {}
        self._due = 0.0

    def add(self, node: Node, result: NodeResult) -> None:
        """Takes a finished build. It is recorded at once unless it can safely wait."""
        if not self._waiting:
            self._due = time.monotonic() + _WAIT_SECS
        self._waiting[str(node.key)] = (node, result)
        self._scope.observer.forget([str(node.key)])
        is_quick = result.status == "success" and (result.seconds or 0) < _WAIT_SECS
        if not (self._may_wait and is_quick and node.key):
            self.settle()

    def stop_waiting(self) -> None:
        """Records all builds at once from now on. Call it before a node may change any table."""
        self.settle()
        self._may_wait = False

    def has_waiting(self) -> bool:
        """Whether a build is still to be probed, for which dbt must stay alive."""
        return self._may_wait and bool(self._waiting)

    def settle_for(self, keys: Iterable[str | None]) -> bool:
        """Records the waiting builds if one is among these relations, and says whether it did."""
        if self._waiting.keys().isdisjoint(keys):
            return False
        self.settle()
        return True

    def settle_if_due(self) -> None:
        """Records the waiting builds if they have waited long enough, or on cancellation."""
        if time.monotonic() > self._due or self._scope.context.is_cancelled():
            self.settle()

    def settle(self) -> None:
        """Probes the waiting builds together, and records each."""
        builds = list(self._waiting.values())
        if builds:
            self._scope.observer.after_build([node for node, _ in builds])
        self._waiting = {}
        for node, result in builds:
            decisions = self._recorder.decisions
            if result.status == "success" and (
                proof := self._proofs.after_build(decisions[node.id])
            ):
                decisions[node.id] = replace(decisions[node.id], proof=proof)
            self._recorder.finish(node, result, held=self._hashes.after_build(node))

    def adopt_properties(self) -> None:
        """Takes what later hooks gave a new relation, such as a grant, for part of its build."""
        scope, context = self._scope, self._scope.context
        built = {
            node.relation: (record, hooks)
            for node in scope.nodes
            if node.id in self._recorder.started and node.relation and not node.is_test
            if (record := scope.warehouse_state.records.get(str(node.key)))
            and record.status == "built"
            if (hooks := outside_hooks(scope.project, node))
        }
        if not built:
            return
        assert context.database and scope.records
        properties = scope.observer.relation_properties(built)
        with context.database.writing() as connection:
            for name, now in properties.items():
                record, hooks = built[name]
                if now != record.relation_properties:
                    record = record.model_copy(
                        update={"relation_properties": now, "fitted_by": hooks}
                    )
                    scope.records.amend(connection, context.scope, relation_key(name), record)

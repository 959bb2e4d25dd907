"""Looks at what builds left, and records them. Quick builds share one look."""

import time
from collections.abc import Iterable
from dataclasses import replace

from ods_engine.planning.relation_properties import outside_hooks
from ods_engine.project.artifacts import NodeResult
from ods_engine.project.node import Node
from ods_engine.runs.column_hashes import ColumnHashes
from ods_engine.runs.fixed_point_checks import FixedPointChecks
from ods_engine.runs.recorder import RunRecorder
from ods_engine.sql.names import relation_key

#: A build that took longer is recorded at once, and no other waits for longer.
_WAIT_SECS = 1.0


class FinishedBuilds:
    def __init__(
        self, run_recorder: RunRecorder, hashes: ColumnHashes, proofs: FixedPointChecks
    ) -> None:
        self._run_recorder, self._hashes, self._proofs = run_recorder, hashes, proofs
        run_scope = self._run_scope = run_recorder.run_scope
        # A table may wait only where nothing else can change it meanwhile.
        self._may_wait = run_scope.target.is_single_user and not any(
            node.hooks or node.is_python for node in run_scope.nodes
        )
        self._waiting: dict[str, tuple[Node, NodeResult]] = {}
        self._due = 0.0

    def add(self, node: Node, result: NodeResult) -> None:
        if not self._waiting:
            self._due = time.monotonic() + _WAIT_SECS
        self._waiting[str(node.key)] = (node, result)
        self._run_scope.observer.forget([str(node.key)])
        is_quick = result.status == "success" and (result.seconds or 0) < _WAIT_SECS
        if not (self._may_wait and is_quick and node.key):
            self.settle()

    def stop_waiting(self) -> None:
        """Before a node runs that may change any table."""
        self.settle()
        self._may_wait = False

    def has_waiting(self) -> bool:
        return self._may_wait and bool(self._waiting)

    def settle_for(self, keys: Iterable[str | None]) -> bool:
        """Before anything is decided on these relations. True if one of them was waiting."""
        if self._waiting.keys().isdisjoint(keys):
            return False
        self.settle()
        return True

    def settle_if_due(self) -> None:
        if time.monotonic() > self._due or self._run_scope.context.is_cancelled():
            self.settle()

    def settle(self) -> None:
        builds = list(self._waiting.values())
        if builds:
            self._run_scope.observer.after_build([node for node, _ in builds])
        self._waiting = {}
        for node, result in builds:
            decisions = self._run_recorder.decisions
            if result.status == "success" and (
                proof := self._proofs.after_build(decisions[node.id])
            ):
                decisions[node.id] = replace(decisions[node.id], proof=proof)
            self._run_recorder.finish(node, result, held=self._hashes.after_build(node))

    def adopt_properties(self) -> None:
        """Takes what later hooks gave a new relation, such as a grant, for part of its build."""
        run_scope, context = self._run_scope, self._run_scope.context
        built = {
            node.relation: (record, hooks)
            for node in run_scope.nodes
            if node.id in self._run_recorder.started and node.relation and not node.is_test
            if (record := run_scope.warehouse_state.records.get(str(node.key)))
            and record.status == "built"
            if (hooks := outside_hooks(run_scope.project, node))
        }
        if not built:
            return
        assert context.database and run_scope.records
        relation_properties = run_scope.observer.relation_properties(built)
        with context.database.writing() as connection:
            for name, now in relation_properties.items():
                record, hooks = built[name]
                if now != record.relation_properties:
                    record = record.model_copy(
                        update={"relation_properties": now, "fitted_by": hooks}
                    )
                    run_scope.records.amend(connection, context.scope, relation_key(name), record)

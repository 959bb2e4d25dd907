"""Looks at what builds left, and records them. Quick builds share one look."""

import time
from collections.abc import Iterable
from dataclasses import replace

from ods_engine.planning.fittings import outside_hooks
from ods_engine.project.artifacts import NodeResult
from ods_engine.project.graph import Node
from ods_engine.runs.hashing import ColumnHashes
from ods_engine.runs.ledger import Ledger
from ods_engine.runs.proofs import Proofs
from ods_engine.sql.names import relation_key

#: A build that took longer is recorded at once, and no other waits for longer.
_WAIT_SECS = 1.0


class Settler:
    def __init__(self, ledger: Ledger, hashes: ColumnHashes, proofs: Proofs) -> None:
        self._ledger, self._hashes, self._proofs = ledger, hashes, proofs
        workspace = self._workspace = ledger.workspace
        # A table may wait only where nothing else can change it meanwhile.
        self._may_wait = workspace.target.is_single_user and not any(
            node.hooks or node.is_python for node in workspace.nodes
        )
        self._waiting: dict[str, tuple[Node, NodeResult]] = {}
        self._due = 0.0

    def add(self, node: Node, result: NodeResult) -> None:
        if not self._waiting:
            self._due = time.monotonic() + _WAIT_SECS
        self._waiting[str(node.key)] = (node, result)
        self._workspace.observer.forget([str(node.key)])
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
        if time.monotonic() > self._due or self._workspace.context.is_cancelled():
            self.settle()

    def settle(self) -> None:
        builds = list(self._waiting.values())
        if builds:
            self._workspace.observer.after_build([node for node, _ in builds])
        self._waiting = {}
        for node, result in builds:
            decisions = self._ledger.decisions
            if result.status == "success" and (
                proof := self._proofs.after_build(decisions[node.id])
            ):
                decisions[node.id] = replace(decisions[node.id], proof=proof)
            self._ledger.finish(node, result, held=self._hashes.after_build(node))

    def adopt_fittings(self) -> None:
        """Takes what later hooks gave a new relation, such as a grant, for part of its build."""
        workspace, context = self._workspace, self._workspace.context
        built = {
            node.relation: (record, hooks)
            for node in workspace.nodes
            if node.id in self._ledger.started and node.relation and not node.is_test
            if (record := workspace.world.records.get(str(node.key))) and record.status == "built"
            if (hooks := outside_hooks(workspace.project, node))
        }
        if not built:
            return
        assert context.database and workspace.records
        fittings = workspace.observer.fittings(built)
        with context.database.writing() as connection:
            for name, now in fittings.items():
                record, hooks = built[name]
                if now != record.fittings:
                    record = record.model_copy(update={"fittings": now, "fitted_by": hooks})
                    workspace.records.amend(connection, context.scope, relation_key(name), record)

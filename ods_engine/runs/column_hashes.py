"""Proves that the columns which a build should leave alone were left alone."""

from ods_engine.planning.node_plan import NodePlan
from ods_engine.planning.output_versions import NOT_HASHED, HashedColumns
from ods_engine.project.node import Node
from ods_engine.runs.scope import RunScope


class ColumnHashes:
    """Hashes those columns before and after each build."""

    def __init__(self, run_scope: RunScope) -> None:
        self._run_scope = run_scope
        self._before: dict[str, tuple[list[str], str]] = {}

    def before_build(self, node_plan: NodePlan) -> None:
        """Hashes the columns that the build is not expected to change."""
        node, run_scope = node_plan.node, self._run_scope
        if node.relation is None or node.is_test:
            return
        recorder = run_scope.planner.recorder
        run_scope.observer.leave_out_stamps(node.relation, recorder.stamp_columns(node_plan))
        if (columns := recorder.columns_to_verify(node_plan)) is None:
            return
        if before := run_scope.observer.hash_columns(node.relation, columns):
            self._before[node.id] = (columns, before)

    def start_over(self, node_plan: NodePlan) -> None:
        """Discards the hash of a build that did other things than were expected of it."""
        node, run_scope = node_plan.node, self._run_scope
        self._before.pop(node.id, None)
        if node.relation is not None:
            stamps = run_scope.planner.recorder.stamp_columns(node_plan)
            run_scope.observer.leave_out_stamps(node.relation, stamps)

    def after_build(self, node: Node) -> HashedColumns:
        """Hashes the same columns again, and returns whether they stayed the same."""
        if node.id not in self._before or node.relation is None:
            return NOT_HASHED
        columns, before = self._before.pop(node.id)
        after = self._run_scope.observer.hash_columns(node.relation, columns)
        return HashedColumns(columns) if after == before else HashedColumns(is_disproved=True)

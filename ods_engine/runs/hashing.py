"""Proves that the columns which a build should leave alone were left alone."""

from ods_engine.planning.assessment import Assessment
from ods_engine.planning.outputs import NOT_HASHED, Held
from ods_engine.project.graph import Node
from ods_engine.runs.workspace import Workspace


class ColumnHashes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._before: dict[str, tuple[list[str], str]] = {}

    def before_build(self, assessment: Assessment) -> None:
        node, workspace = assessment.node, self._workspace
        if node.relation is None or node.is_test:
            return
        recorder = workspace.planner.recorder
        workspace.observer.leave_out_stamps(node.relation, recorder.stamp_columns(assessment))
        if (columns := recorder.columns_to_verify(assessment)) is None:
            return
        if before := workspace.observer.hash_columns(node.relation, columns):
            self._before[node.id] = (columns, before)

    def start_over(self, assessment: Assessment) -> None:
        """For a build that turned out to do other things than were expected of it."""
        node, workspace = assessment.node, self._workspace
        self._before.pop(node.id, None)
        if node.relation is not None:
            stamps = workspace.planner.recorder.stamp_columns(assessment)
            workspace.observer.leave_out_stamps(node.relation, stamps)

    def after_build(self, node: Node) -> Held:
        if node.id not in self._before or node.relation is None:
            return NOT_HASHED
        columns, before = self._before.pop(node.id)
        after = self._workspace.observer.hash_columns(node.relation, columns)
        return Held(columns) if after == before else Held(is_disproved=True)

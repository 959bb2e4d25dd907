"""Lists a finished node's columns for its event, with where their values come from."""

from collections.abc import Sequence

from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.project.node import Node
from ods_engine.results.events import ColumnInput, NodeColumn
from ods_engine.sql.columns.dialects import rules_for


def node_columns(
    state: WarehouseState, node: Node, columns: Sequence[tuple[str, str]]
) -> list[NodeColumn]:
    """Pairs each column with its inputs, from the node's record, so a reuse needs no compile."""
    record = state.records.get(node.key or "")
    flow = record.flow if record else None
    if flow is None or not columns:
        return [NodeColumn(name=name, type=type_) for name, type_ in columns]
    project, rules = state.project, rules_for(state.project.dialect)
    declared = {parent.key: parent for parent in project.real_parents(node)}
    parents = [declared.get(key) or project.by_key.get(key) for key in flow.uses]
    seen = [state.observations.get(key) for key in flow.uses]
    spellings = [
        {rules.fold(name, quoted=True): name for name, _ in (each.columns if each else ())}
        for each in seen
    ]

    def inputs(name: str) -> list[ColumnInput] | None:
        step = flow.columns.get(rules.fold(name, quoted=True))
        return step and [
            ColumnInput(node=parent.id, column=spellings[place].get(column, column))
            for place, column, is_direct in step.inputs
            if is_direct and (parent := parents[place])
        ]

    return [NodeColumn(name=name, type=type_, inputs=inputs(name)) for name, type_ in columns]

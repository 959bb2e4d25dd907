"""The impact of one change to one dataset: to a column, or to which rows it has."""

from ods_engine.lineage.changes import Difference, named_changes, same_table
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.impact import as_listed, node_impact, pruned_readers
from ods_engine.lineage.propagation import VERDICTS, propagate
from ods_engine.results.dashboard.explorer import ChangeImpact
from ods_engine.results.lineage import ChangeKind, Impact, NodeImpact


def column_spec(graph: LineageGraph, dataset: Dataset, column: str, kind: ChangeKind) -> str:
    """Spells a change as `ods lineage impact --column` takes it.

    A known name is quoted, to stay as it is.
    """
    name = f'"{column}"' if column in graph.column_names(dataset) else column
    return f"{dataset.id}.{name}={kind}"


def change_impact(
    graph: LineageGraph, dataset: Dataset, column: str | None, kind: ChangeKind
) -> ChangeImpact:
    """Follows one change downstream. Without a column, any of its rows may change."""
    if column is None:
        changes = {each.id: Difference("it is asked about") for each in same_table(graph, dataset)}
    else:
        changes = named_changes(graph, [column_spec(graph, dataset, column, kind)])
    state, effects = propagate(graph, changes)
    nodes: dict[str, NodeImpact] = {}
    for key, each in graph.datasets.items():
        if key in effects and effects[key].causes:
            nodes[key] = node_impact(each, effects[key], state[key], False, nodes)
    return ChangeImpact(
        change=next(as_listed(dataset, changes[dataset.id])),
        impact=Impact(
            nodes=dict(sorted(nodes.items(), key=lambda item: VERDICTS.index(item[1].verdict))),
            pruned=list(pruned_readers(graph, state, {*nodes, *changes})),
        ),
        run=sorted(k for k in nodes if (node := graph.datasets[k].node) and node.is_buildable),
    )

"""What must run after a change, what can be skipped, and whom it concerns."""

import shlex
from collections.abc import Collection, Iterator, Mapping

from ods_engine.lineage.changes import Difference, differences, named_changes, same_table
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.propagation import VERDICTS, Effect, propagate
from ods_engine.project.node import Node
from ods_engine.results.dashboard.explorer import ChangeImpact
from ods_engine.results.lineage import (
    Change,
    ChangeKind,
    Impact,
    ImpactReason,
    ImpactReport,
    LineageSummary,
    NodeImpact,
    PrunedReader,
    ReachedContract,
    ReachedExposure,
)
from ods_engine.warehouses.registry import warehouse_for


def impact_report(
    graph: LineageGraph,
    specs: Collection[str],
    builds: tuple[LineageGraph, LineageGraph] | None,
    summary: LineageSummary,
) -> ImpactReport:
    """Follows the named changes, and those between two builds, through the graph.

    `builds` are the base and the present one, both without observed lineage.
    """
    base = builds[0] if builds else None
    changes, edited = differences(*builds) if builds else ({}, [])
    # The rest of `changes` follows from these, and is kept in case propagation missed any.
    origins = {key: changes[key] for key in edited}
    for key, difference in named_changes(graph, specs).items():
        origins[key] = changes.setdefault(key, Difference())
        origins[key].merge(difference)
    state, effects = propagate(graph, changes)

    nodes: dict[str, NodeImpact] = {}
    for key, dataset in graph.datasets.items():
        effect = effects.get(key, Effect())
        differs = key in changes and (key in edited or key not in origins)
        if effect.causes or (differs and (dataset.is_query or dataset.kind == "seed")):
            nodes[key] = _node_impact(dataset, effect, state[key], key in edited, nodes)
    reached = {key for key in graph.datasets if state[key] or key in nodes}
    impact = _impact(graph, nodes, state, origins)
    deleted = [each for each in base.datasets.values() if _is_deleted(each, graph)] if base else []
    to_build = [
        dataset
        for key, dataset in graph.datasets.items()
        if (key in nodes or key in origins) and dataset.node and dataset.node.is_buildable
    ]
    to_build += bound_views(graph, to_build)
    near = reached | {reader.node for reader in impact.pruned}
    listed = [(graph.datasets[key], difference) for key, difference in origins.items()]
    listed += ((each, Difference("it is deleted")) for each in deleted)
    contracts = [_contract(graph, key, state[key]) for key in graph.datasets if key in reached]
    contracts += (_contract(base, each.id, _all_removed(each)) for each in deleted if base)
    base_warnings = (f"in the base, {text}" for text in (base.warnings if base else ()))
    command = ["ods", "state", "build", "-s", *(each.name for each in to_build)]
    return ImpactReport(
        summary=summary,
        warnings=[*graph.warnings, *base_warnings],
        changes=[change for each in listed for change in _as_listed(*each)],
        changed_models=sorted([*edited, *(each.id for each in deleted)]),
        run=sorted(dataset.id for dataset in to_build if dataset.id in nodes),
        impact=impact,
        exposures=[
            _exposure(node, reached)
            for node in graph.project.of_kind("exposure")
            if reached.intersection(node.parents)
        ],
        contracts=list(filter(None, contracts)),
        tests=sorted(
            graph.project.label(node)
            for node in graph.project.of_kind("test", "unit_test")
            if reached.intersection(node.parents)
        ),
        untouched=sum(key not in near and bool(d.node) for key, d in graph.datasets.items()),
        command=shlex.join(command) if to_build else None,
    )


def changed_parts(report: ImpactReport) -> dict[str, set[str] | None]:
    """Gives each affected node's changed columns, or None where any row may change."""
    columns = {key: set(node.changed_columns) for key, node in report.impact.nodes.items()}
    whole = [key for key, node in report.impact.nodes.items() if node.rows_changed]
    for change in report.changes:
        if change.column is not None:
            columns.setdefault(change.node, set()).add(change.column.column)
        elif change.change == "rows":
            whole.append(change.node)
    return {**columns, **dict.fromkeys(whole)}


def bound_views(graph: LineageGraph, rebuilt: Collection[Dataset]) -> list[Dataset]:
    """Views that go when dbt drops a table with `cascade`, whichever columns they use."""
    if not warehouse_for(graph.project.adapter).binds_views:
        return []
    dropped, views = {dataset.id for dataset in rebuilt}, []
    for dataset in graph.datasets.values():
        node = dataset.node
        if node is None or dataset.id in dropped or dropped.isdisjoint(dataset.parents):
            continue
        is_bound = node.materialized.endswith("view") and node.config.get("bind") is not False
        if is_bound or dataset.is_ephemeral or dataset.mirrors:
            dropped.add(dataset.id)
            views += [dataset] if is_bound else []
    return views


def _is_deleted(dataset: Dataset, graph: LineageGraph) -> bool:
    return dataset.node is not None and dataset.id not in graph.datasets


def _all_removed(dataset: Dataset) -> Difference:
    declared = dataset.node.columns if dataset.node else None
    return Difference(columns=dict.fromkeys(dataset.columns or declared or (), "removed"))


def _node_impact(
    dataset: Dataset,
    effect: Effect,
    total: Difference,
    is_edited: bool,
    earlier: Mapping[str, NodeImpact],
) -> NodeImpact:
    """Describes what a change does to one node. `earlier` has the nodes above it."""
    own = []
    if is_edited or not effect.causes:
        message = total.rows if total.rows and not effect.causes else "it differs from the base"
        own.append(ImpactReason(reason="changed", message=message))
    is_inferred = dataset.confidence in ("inferred", "observed") or (
        bool(effect.causes)
        and not own
        and all(key in earlier and earlier[key].lineage == "opaque" for key in effect.causes)
    )
    return NodeImpact(
        name=dataset.name,
        verdict=effect.verdict,
        lineage="opaque" if dataset.is_opaque else "inferred" if is_inferred else "parsed",
        reasons=[*own, *effect.reasons],
        changed_columns=sorted(total.columns),
        lost_columns=sorted(name for name, kind in total.columns.items() if kind == "removed"),
        rows_changed=bool(total.rows),
    )


def _as_listed(dataset: Dataset, difference: Difference) -> Iterator[Change]:
    """Yields a dataset's difference as the changes that a report lists."""
    key, relation = dataset.id, dataset.address
    if difference.rows:
        yield Change(change="rows", node=key, relation=relation, why=difference.rows)
    for name, kind in sorted(difference.columns.items()):
        column = dataset.column_address(name)
        yield Change(change="column", node=key, relation=relation, column=column, kind=kind)
    if difference.reordered:
        yield Change(change="order", node=key, relation=relation)


def _impact(
    graph: LineageGraph,
    nodes: Mapping[str, NodeImpact],
    state: Mapping[str, Difference],
    origins: Collection[str],
) -> Impact:
    """The nodes, worst first, and the models that read a change but use nothing of it."""
    pruned = [
        PrunedReader(
            node=reader.id,
            upstream=graph.datasets[parent].address,
            unused_changed_columns=sorted(state[parent].columns),
        )
        for reader in graph.queries
        for parent in reader.parents
        if state[parent] and reader.id not in nodes and reader.id not in origins
    ]
    worst_first = sorted(nodes.items(), key=lambda item: VERDICTS.index(item[1].verdict))
    return Impact(nodes=dict(worst_first), pruned=pruned)


def owner_of(exposure: Node) -> str | None:
    """Gives the name of an exposure's owner, or else their email."""
    owner = exposure.owner
    contact: str | list[str] | None = owner.get("name") or owner.get("email")
    return ", ".join(contact) if isinstance(contact, list) else contact


def _exposure(node: Node, reached: set[str]) -> ReachedExposure:
    return ReachedExposure(
        unique_id=node.id,
        name=node.name,
        type=node.type,
        owner=owner_of(node),
        url=node.url,
        reads=sorted(reached.intersection(node.parents)),
    )


def _contract(graph: LineageGraph, key: str, change: Difference) -> ReachedContract | None:
    dataset = graph.datasets[key]
    if dataset.node is None or not (dataset.node.config.get("contract") or {}).get("enforced"):
        return None
    promised = {graph.spell(dataset, name) for name in dataset.node.columns}
    removed, added, modified = (
        {name for name, found in change.columns.items() if found == kind}
        for kind in ("removed", "added", "modified")
    )
    return ReachedContract(
        node=key,
        missing_columns=sorted(promised & removed),
        undeclared_columns=sorted(added - promised),
        changed_columns=sorted(promised & modified),
        must_change=bool(promised & removed or added - promised),
    )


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
            nodes[key] = _node_impact(each, effects[key], state[key], False, nodes)
    return ChangeImpact(
        change=next(_as_listed(dataset, changes[dataset.id])),
        impact=_impact(graph, nodes, state, changes),
        run=sorted(k for k in nodes if (node := graph.datasets[k].node) and node.is_buildable),
    )

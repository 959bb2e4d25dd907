"""A node's columns: what the code selects, what the YAML declares and what the warehouse had."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ods_engine.features.dashboard.node_status import record_of
from ods_engine.features.dashboard.view import DashboardPlan, View
from ods_engine.project.catalog import KnownColumns, read_catalog
from ods_engine.project.node import Node
from ods_engine.results.dashboard.catalog import NodeColumn, NodeTest


def node_columns(
    view: View, planned: DashboardPlan, node: Node, tests: list[NodeTest]
) -> list[NodeColumn]:
    """Lists a node's columns, each with its type, tests, constraints and inputs."""
    dataset = view.graph.datasets.get(node.id)
    analysis = dataset.analysis if dataset and dataset.is_query and not dataset.is_opaque else None
    derived = {plain(each.name): each for each in analysis.columns} if analysis else {}
    declared = {plain(name): each for name, each in node.columns.items()}
    listing = _newest_listing(view, planned, node)
    types = {plain(name): kind for name, kind in listing.columns} if listing else {}
    # A star over unknown columns, or dbt itself in a snapshot, can add more than was analysed.
    is_whole = bool(dataset and dataset.confidence == "exact" and node.kind == "model")
    names: dict[str, str] = {}
    for name in (
        *(each.name for each in derived.values()),
        *(name for name, _ in (listing.columns if listing else ())),
        *(view.graph.column_names(dataset) if dataset else ()),
        *(node.columns),
    ):
        names.setdefault(plain(name), name)
    constraints = _constraints(node.manifest_entry)

    def column(key: str, name: str) -> NodeColumn:
        said, seen = declared.get(key, {}), types.get(key)
        derivation = derived[key].derivation if key in derived else None
        inputs = derivation.inputs if derivation else ()
        upstream = (f"{view.graph.datasets[table].name}.{read}" for table, read, _ in inputs)
        is_observed = bool(dataset and dataset.is_observed)
        return NodeColumn(
            name=name,
            data_type=seen or said.get("data_type"),
            type_source="warehouse" if seen else "declared" if said.get("data_type") else None,
            type_as_of=listing.seen_at if listing and seen else None,
            possibly_stale=is_whole and key not in derived,
            description=said.get("description") or None,
            tests=[t.name.partition(" on ")[0] for t in tests if plain(t.column or "") == key],
            constraints=constraints[key],
            upstream=sorted(set(upstream)),
            upstream_inferred=bool(derivation and (derivation.certainty or is_observed)),
        )

    return [column(key, name) for key, name in names.items()]


def plain(name: str) -> str:
    """Gives a column's name without quotes or case, since warehouses fold and YAML may quote."""
    return name.strip('"`').lower()


def _newest_listing(view: View, planned: DashboardPlan, node: Node) -> KnownColumns | None:
    path = view.settings.target_dir / "catalog.json"
    listings = [view.cached_for_project("catalog.json", lambda: read_catalog(path)).get(node.id)]
    record = record_of(planned, node)
    if record and record.columns:
        listings.append(KnownColumns(record.at, record.columns))
    seen = (
        planned.project_context.warehouse_state.observations.get(node.key or "")
        if planned.project_context
        else None
    )
    if seen and seen.columns:
        listings.append(KnownColumns(seen.seen_at, seen.columns))
    return max(filter(None, listings), key=lambda listing: listing.seen_at, default=None)


def _constraints(raw: Mapping[str, Any]) -> defaultdict[str, list[str]]:
    found = defaultdict(list)
    for name, column in (raw.get("columns") or {}).items():
        found[plain(name)] = [str(each.get("type")) for each in column.get("constraints") or []]
    for each in raw.get("constraints") or []:
        for name in each.get("columns") or []:
            found[plain(name)].append(str(each.get("type")))
    return found

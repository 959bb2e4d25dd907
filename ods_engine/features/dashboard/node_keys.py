"""One node's key and relationships, as the ERD has them."""

from ods_engine.features.dashboard.entity_diagram import entity_graph
from ods_engine.features.dashboard.node_status import node_link
from ods_engine.features.dashboard.view import View
from ods_engine.results.dashboard.catalog import NodeKeys, NodeRelationship


def node_keys(view: View, node_id: str) -> NodeKeys:
    """Gives a node's primary key and its relationships, guesses included."""
    diagram = entity_graph(view, infer=True).diagram
    key = next((each.primary_key for each in diagram.entities if each.id == node_id), None)
    relationships = [
        NodeRelationship(
            direction="references" if is_own else "referenced_by",
            columns=each.from_columns if is_own else each.to_columns,
            other=node_link(view, each.to if is_own else each.source),
            other_columns=each.to_columns if is_own else each.from_columns,
            cardinality=each.cardinality,
            directed=each.directed,
            basis=each.basis,
        )
        for each in diagram.relationships
        if (is_own := each.source == node_id) or each.to == node_id
    ]
    return NodeKeys(
        primary_key=key.columns if key else [],
        basis=key.basis if key else None,
        relationships=sorted(relationships, key=lambda each: each.direction, reverse=True),
    )

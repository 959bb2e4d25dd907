"""What the run's loop knows of a node at one moment, copied so that another thread can read it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ods_engine.models.observations import Observation
from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.project.node import Node
from ods_engine.results.plan import PlanEntry
from ods_engine.sql.names import TableName, relation_key


@dataclass(frozen=True)
class NodeSnapshot:
    """A node's SQL, its plan and the observed relations around it."""

    sql: str | None = field(default=None, repr=False)
    decision: PlanEntry | None = None
    #: The node's relation and those it reads, by their whole names.
    relations: Mapping[TableName, Observation] = field(default_factory=dict)
    #: The whole name of each table that the SQL names in part.
    resolved: Mapping[TableName, TableName] = field(default_factory=dict)


def snapshot_node(
    state: WarehouseState,
    node: Node,
    tables: Iterable[TableName] = (),
    sql: str | None = None,
    decision: PlanEntry | None = None,
) -> NodeSnapshot:
    """Copies what the run knows of a node and the relations that it reads.

    Only looks things up: it runs on the loop's thread, and must ask the warehouse nothing.
    """

    def seen(name: TableName) -> Observation | None:
        observation = state.observations.get(relation_key(name))
        return observation if observation and observation.exists else None

    resolved = {}
    for table in tables:
        resolved[table] = next(filter(seen, state.candidates(table)), table)
    declared = [each.relation for each in (node, *state.project.real_parents(node))]
    names = filter(None, [*declared, *resolved.values()])
    relations = {name: observation for name in names if (observation := seen(name))}
    return NodeSnapshot(sql, decision, relations, resolved)

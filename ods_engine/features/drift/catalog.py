"""Reads the schemas of a project's relations from the warehouse."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from ods_engine.features.drift.versions import ObservedSchema, outline, source_subject
from ods_engine.models.observations import WarehouseSession
from ods_engine.models.table_schemas import TableSchema
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.sql.names import relation_key
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Connection, ProbeFailure
from ods_engine.warehouses.registry import warehouse_for
from ods_engine.warehouses.schemas import SchemaContents, SchemaName, read_schemas

LEFTOVER = re.compile(r"__dbt_(tmp|backup)\w*$", re.IGNORECASE)


class CatalogReader:
    """Inspects relations through the catalog, or through dbt where that can't be read."""

    def __init__(self, connection: Connection, project: Project, database: str | None) -> None:
        self._connection = connection
        self._project = project
        self._warehouse = warehouse_for(project.adapter)
        self._session = WarehouseSession(database=database and database.lower())
        self.schemas: dict[SchemaName, SchemaContents] = {}

    def inspect(
        self, nodes: Collection[Node], also_list: Collection[Node] = ()
    ) -> list[ObservedSchema]:
        """Returns the schema of each of `nodes`. The schemas around `also_list` are only listed."""
        seen_at = datetime.now(UTC)
        wanted = defaultdict[SchemaName, set[str]](set)
        wanted |= {place: set() for node in also_list if (place := self._place(node))}
        described = {}
        for node in nodes:
            if node.relation and (place := self._place(node)):
                wanted[place].add(node.relation[-1])
            elif node.relation and "*" not in node.relation[-1]:
                described[node.id] = probes.description(node)
        self.schemas = read_schemas(self._connection, self._warehouse, wanted)
        answers = dict(zip(described, self._connection.ask([*described.values()]), strict=True))
        observations = []
        for node in nodes:
            subject = source_subject(node, seen_at)
            if node.relation and (place := self._place(node)):
                contents, table = self.schemas[place], node.relation[-1]
                problem, shape = contents.problem, shape_of(contents, table, self._project)
                is_there = table in contents.names
            elif node.id in answers:
                answer = answers[node.id]
                problem = answer.message if isinstance(answer, ProbeFailure) else None
                rows = [] if isinstance(answer, ProbeFailure) else answer
                columns = [(str(name), str(type_)) for name, type_ in rows[1:]]
                shape, is_there = outline(columns, self._project) if columns else None, bool(rows)
            else:
                observations.append(ObservedSchema(subject))
                continue
            if is_there and shape is None:
                problem = problem or "the catalog shows none of its columns"
            if problem:
                observations.append(ObservedSchema(subject, problem=problem))
            else:
                observations.append(ObservedSchema(subject, shape, is_gone=shape is None))
        return observations

    @property
    def leftovers(self) -> Mapping[str, tuple[str, ...]]:
        """The temporary and backup tables that dbt left behind, by each schema that was listed."""
        return {
            relation_key(place): tuple(
                relation_key((*place, name)) for name in sorted(each.names) if LEFTOVER.search(name)
            )
            for place, each in self.schemas.items()
            if not each.problem
        }

    @property
    def warnings(self) -> list[str]:
        """One for each schema whose constraints and nested fields couldn't be read."""
        return [
            f"constraints and nested fields in {relation_key(place)} were not inspected: {problem}"
            for place, each in self.schemas.items()
            if (problem := each.details_problem) and not each.problem
        ]

    def _place(self, node: Node) -> SchemaName | None:
        """None where the catalog can't show it, so that dbt has to describe it."""
        name, warehouse = node.relation or (), self._warehouse.catalog
        is_reached = len(name) == 3 and warehouse and warehouse.reaches(name, self._session)
        return (name[0], name[1]) if is_reached else None


def shape_of(contents: SchemaContents, table: str, project: Project) -> TableSchema | None:
    """Extracts one table's schema. None if the catalog shows none of its columns."""
    if not contents.columns.get(table):
        return None
    shape = outline(contents.columns[table], project)
    if contents.details_problem:
        return shape
    details = {
        "fields": tuple(contents.fields[table]),
        "constraints": tuple(sorted(set(contents.constraints[table]))),
    }
    return shape.model_copy(update=details | {"unread": ()})

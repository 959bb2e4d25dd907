"""Reads whole schemas: their tables' names, columns, nested fields and constraints.

Where constraints and nested fields have probes of their own, a role that may not read them still
gets the columns.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ods_engine.models.table_schemas import FieldPath, TableConstraint
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Connection, ProbeFailure, Row

if TYPE_CHECKING:
    from ods_engine.warehouses.base import Warehouse

#: (name, type), in order.
Columns = tuple[tuple[str, str], ...]
#: (database, schema)
SchemaName = tuple[str, str]


@dataclass
class SchemaContents:
    """What one schema holds. Tables are keyed as the last part of a `TableName`."""

    database: str
    schema: str
    #: Every relation, with its name as the catalog spells it.
    names: dict[str, str] = field(default_factory=dict)
    #: Of at least the tables that were asked for.
    columns: dict[str, Columns] = field(default_factory=dict)
    constraints: defaultdict[str, list[TableConstraint]] = field(
        default_factory=lambda: defaultdict(list)
    )
    #: The nested fields that their column's type doesn't spell out.
    fields: defaultdict[str, list[tuple[FieldPath, str]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    #: Why nothing here can be believed.
    problem: str | None = None
    #: Why `constraints` and `fields` can't be.
    details_problem: str | None = None


class SchemaProbe(NamedTuple):
    """A probe with the function that reads its rows. If a detail fails, the columns still count."""

    probe: str
    read: Callable[[SchemaContents, Sequence[Row]], None]
    is_detail: bool = False


def read_schemas(
    connection: Connection, warehouse: "Warehouse", wanted: Mapping[SchemaName, Collection[str]]
) -> dict[SchemaName, SchemaContents]:
    """Lists each schema, and describes the tables that are named for it, in one trip to dbt."""
    if not wanted or not (catalog := warehouse.catalog):
        return {}
    found = {name: SchemaContents(*name) for name in wanted}
    steps = [(found[n], step) for n in wanted for step in catalog.schema_probes(*n, wanted[n])]
    answers = warehouse.for_metadata(connection).ask([step.probe for _, step in steps])
    for (contents, step), answer in zip(steps, answers, strict=True):
        if not isinstance(answer, ProbeFailure):
            step.read(contents, answer)
        elif step.is_detail:
            contents.details_problem = answer.message
        else:
            contents.problem = contents.problem or f"the catalog can't be read: {answer.message}"
    return found


def listing_probe(source: str, key: str = "table_name") -> SchemaProbe:
    """Lists the tables in `source`, which is a `from` clause with any condition."""

    def read(contents: SchemaContents, rows: Sequence[Row]) -> None:
        contents.names |= {str(name): str(spelling) for name, spelling in rows}

    return SchemaProbe(
        probes.query(f"select {key} as name, table_name as spelling from {source}"), read
    )


def not_null_sql(columns: str, condition: str) -> str:
    """Selects the not-null columns in the view `columns`, as rows for `read_keys`."""
    return f"""
        select table_name, 'not null' as kind, column_name as name, 1 as place, column_name,
            '' as parent
        from {columns} where {condition} and is_nullable = 'NO'"""


def keys_sql(view: Callable[[str], str], condition: str) -> str:
    """Selects the keys in the standard information schema, as rows for `read_keys`."""
    return f"""
        select distinct c.table_name, lower(c.constraint_type) as kind, c.constraint_name,
            k.ordinal_position, k.column_name, concat(p.table_schema, '.', p.table_name) as parent
        from {view("table_constraints")} as c
        join {view("key_column_usage")} as k on k.table_name = c.table_name
            and k.constraint_schema = c.constraint_schema and k.constraint_name = c.constraint_name
        left join {view("constraint_column_usage")} as p on c.constraint_type = 'FOREIGN KEY'
            and p.constraint_schema = c.constraint_schema and p.constraint_name = c.constraint_name
        where {condition}"""


def read_keys(contents: SchemaContents, rows: Sequence[Row]) -> None:
    """Adds constraints to `contents`.

    A row is (table, kind, the constraint's name, position, column, the table referred to).
    """
    keys = defaultdict(list)
    for table, kind, name, place, column, parent in rows:
        keys[str(table), str(kind), name, parent].append((int(str(place)), str(column)))
    for (table, kind, _, parent), columns in keys.items():
        detail = f"REFERENCES {parent}" if kind == "foreign key" else ""
        names = tuple(column for _, column in sorted(columns))
        contents.constraints[table].append(TableConstraint(kind, names, detail))


def read_json_tables(contents: SchemaContents, rows: Sequence[Row]) -> None:
    """Reads rows of (name, spelling, members as JSON, constraints as JSON), one per table.

    A row with no name says that the connection can see the database.
    """
    if all(row[0] is not None for row in rows):
        contents.problem = f"dbt's connection can't see the database {contents.database}"
        return
    for name, spelling, described, rules in rows:
        if name is None:
            continue
        contents.names[name] = str(spelling)
        members = json.loads(described or "[]")
        contents.columns[name] = tuple((path[0], kind) for path, kind, _ in members if not path[1:])
        contents.fields[name] = [(tuple(path), kind) for path, kind, _ in members if path[1:]]
        required = [("not null", path, "") for path, _, is_required in members if is_required]
        contents.constraints[name] = [
            TableConstraint(kind, tuple(on), text)
            for kind, on, text in required + json.loads(rules or "[]")
        ]

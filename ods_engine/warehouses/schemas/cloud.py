"""The cloud warehouses, whose catalogs come as flat rows.

Constraints and nested fields have probes of their own, so that a role that may not read them
still gets the columns.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from ods_engine.features.drift.nested_types import MAX_DEPTH
from ods_engine.models.table_schemas import FieldPath, TableConstraint
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Row
from ods_engine.warehouses.schemas.base import Contents, SchemaProbe, SchemaReader

_KEY_DEFINITION = re.compile(r"([A-Z ]+?) \((.*?)\)(?: (.*))?", re.DOTALL)
#: SHOW's columns vary with Snowflake's release, so they are taken by name.
_SHOW_KEYS = """
    {%- for kind, side in [("primary", ""), ("unique", ""), ("imported", "fk_")] -%}
      {%- for key in adapter.execute("show " ~ kind ~ " keys in " ~ place, fetch=True)[1].rows -%}
        {%- do rows.append([
          key[side ~ "table_name"],
          {"primary": "primary key", "unique": "unique", "imported": "foreign key"}[kind],
          key["fk_name" if side else "constraint_name"] | string,
          key["key_sequence"] | int,
          key[side ~ "column_name"],
          key["pk_schema_name"] ~ "." ~ key["pk_table_name"] if side else none,
        ]) -%}
      {%- endfor -%}
    {%- endfor -%}"""


class _LikeARun(SchemaReader):
    """Takes the columns from the probe that a run uses."""

    def column_steps(
        self, database: str, schema: str, tables: Collection[str]
    ) -> Iterator[SchemaProbe]:
        names, size = [(database, schema, table) for table in sorted(tables)], 1000
        for at in range(0, len(names), size):
            yield SchemaProbe(
                self.warehouse.catalog_probe(names[at : at + size], ()), self._read_columns
            )

    def _read_columns(self, contents: Contents, rows: Sequence[Row]) -> None:
        for entry in self.warehouse.read_catalog(rows):
            contents.columns[entry.name[-1]] = entry.columns


class SnowflakeSchemas(_LikeARun):
    def steps(self, database: str, schema: str, tables: Collection[str]) -> list[SchemaProbe]:
        quoted, name = self.warehouse.identifier, self.warehouse.text(schema)
        views = f"{quoted(database)}.information_schema"
        listing = _listing(f"{views}.tables where table_schema = {name}")
        if not tables:
            return [listing]
        wanted = f"table_schema = {name} and {self.among('table_name', tables)}"
        place = probes.literal(f"schema {quoted(database)}.{quoted(schema)}")
        keys = probes.collecting(
            f"{{%- set place = {place} -%}}{_SHOW_KEYS}",
            probes.fetch(_not_null_sql(f"{views}.columns", wanted)),
        )
        nested = f"{views}.columns where {wanted} and data_type in ('OBJECT', 'ARRAY', 'MAP')"
        structured = f"""
            select table_name, '' as parent, column_name, data_type, dtd_identifier, 0 as place
            from {nested}"""
        inside = f"""
            select object_name, row_identifier, field_name, data_type, dtd_identifier,
                ordinal_position
            from {views}.fields where object_schema = {name}
            union all
            select object_name, collection_type_identifier, null, data_type, dtd_identifier, 0
            from {views}.element_types where object_schema = {name} order by 6"""
        any_nested = probes.literal(f"select column_name from {nested} limit 1")
        fields = probes.collecting(
            probes.fetch(structured, when=f"adapter.execute({any_nested}, fetch=True)[1].rows"),
            probes.fetch(inside, when="rows"),
        )
        return [
            listing,
            *self.column_steps(database, schema, tables),
            SchemaProbe(keys, _read_keys, is_detail=True),
            SchemaProbe(fields, _read_structured_types, is_detail=True),
        ]


class DatabricksSchemas(_LikeARun):
    def steps(self, database: str, schema: str, tables: Collection[str]) -> list[SchemaProbe]:
        views = f"{self.warehouse.identifier(database)}.information_schema"
        here = f"table_schema = {self.warehouse.text(schema)}"
        listing = _listing(f"{views}.tables where {here}")
        if not tables:
            return [listing]
        keys = probes.query(
            _keys_sql(f"{views}.{{}}".format, f"c.{here}"), _not_null_sql(f"{views}.columns", here)
        )
        columns = self.column_steps(database, schema, tables)
        return [listing, *columns, SchemaProbe(keys, _read_keys, is_detail=True)]


class RedshiftSchemas(_LikeARun):
    def steps(self, database: str, schema: str, tables: Collection[str]) -> list[SchemaProbe]:
        name = self.warehouse.text(schema)
        listing = _listing(f"svv_tables where lower(table_schema) = {name}", "lower(table_name)")
        if not tables:
            return [listing]
        relations = "pg_class c join pg_namespace n on n.oid = c.relnamespace"
        rules = probes.query(f"""
            select lower(c.relname) as name, pg_get_constraintdef(k.oid) as definition
            from {relations} join pg_constraint k on k.conrelid = c.oid
            where lower(n.nspname) = {name} and k.contype in ('p', 'u', 'f')
            union all
            select lower(c.relname), 'NOT NULL (' || quote_ident(a.attname) || ')'
            from {relations} join pg_attribute a on a.attrelid = c.oid
            where lower(n.nspname) = {name} and a.attnum > 0 and a.attnotnull""")
        columns = self.column_steps(database, schema, tables)
        return [listing, *columns, SchemaProbe(rules, _read_definitions, is_detail=True)]


class BigQuerySchemas(SchemaReader):
    """A run calls the API once for each table. Here one query covers a dataset."""

    def steps(self, database: str, schema: str, tables: Collection[str]) -> list[SchemaProbe]:
        dataset = ".".join(map(self.warehouse.identifier, (database, schema)))

        def view(name: str) -> str:
            return f"{dataset}.INFORMATION_SCHEMA.{name.upper()}"

        if not tables:
            return [_listing(view("tables"))]
        columns = f"""
            select table_name, column_name, data_type, is_nullable from {view("columns")}
            where is_hidden = 'NO' and {self.among("table_name", tables)}
            order by table_name, ordinal_position"""
        return [
            _listing(view("tables")),
            SchemaProbe(probes.query(columns), _read_bigquery_columns),
            SchemaProbe(probes.query(_keys_sql(view, "true")), _read_keys, is_detail=True),
        ]


def _listing(source: str, key: str = "table_name") -> SchemaProbe:
    def read(contents: Contents, rows: Sequence[Row]) -> None:
        contents.names |= {str(name): str(spelling) for name, spelling in rows}

    return SchemaProbe(
        probes.query(f"select {key} as name, table_name as spelling from {source}"), read
    )


def _not_null_sql(columns: str, condition: str) -> str:
    return f"""
        select table_name, 'not null' as kind, column_name as name, 1 as place, column_name,
            '' as parent
        from {columns} where {condition} and is_nullable = 'NO'"""


def _keys_sql(view: Callable[[str], str], condition: str) -> str:
    """In the standard's views."""
    return f"""
        select distinct c.table_name, lower(c.constraint_type) as kind, c.constraint_name,
            k.ordinal_position, k.column_name, concat(p.table_schema, '.', p.table_name) as parent
        from {view("table_constraints")} as c
        join {view("key_column_usage")} as k on k.table_name = c.table_name
            and k.constraint_schema = c.constraint_schema and k.constraint_name = c.constraint_name
        left join {view("constraint_column_usage")} as p on c.constraint_type = 'FOREIGN KEY'
            and p.constraint_schema = c.constraint_schema and p.constraint_name = c.constraint_name
        where {condition}"""


def _read_keys(contents: Contents, rows: Sequence[Row]) -> None:
    """A row is (table, kind, the constraint's name, position, column, the table referred to)."""
    keys = defaultdict(list)
    for table, kind, name, place, column, parent in rows:
        keys[str(table), str(kind), name, parent].append((int(str(place)), str(column)))
    for (table, kind, _, parent), columns in keys.items():
        detail = f"REFERENCES {parent}" if kind == "foreign key" else ""
        names = tuple(column for _, column in sorted(columns))
        contents.constraints[table].append(TableConstraint(kind, names, detail))


def _read_definitions(contents: Contents, rows: Sequence[Row]) -> None:
    for table, definition in rows:
        if match := _KEY_DEFINITION.fullmatch(str(definition)):
            columns = tuple(name.strip('"') for name in match[2].split(", "))
            constraint = TableConstraint(match[1].lower(), columns, match[3] or "")
            contents.constraints[str(table)].append(constraint)


def _read_bigquery_columns(contents: Contents, rows: Sequence[Row]) -> None:
    for table, column, type_, is_nullable in (map(str, row) for row in rows):
        contents.columns[table] = (*contents.columns.get(table, ()), (column, type_))
        if is_nullable == "NO" and not type_.startswith("ARRAY"):
            contents.constraints[table].append(TableConstraint("not null", (column,)))


def _read_structured_types(contents: Contents, rows: Sequence[Row]) -> None:
    """A row is (table, its parent's type id, name, type, its own type id, position)."""
    children = defaultdict(list)
    for row in rows:
        children[row[0], row[1] or ""].append(row)
    for table, _, column, _, type_id, _ in (row for row in rows if not row[1] and row[4]):
        contents.fields[str(table)] += _fields(children, table, type_id, (str(column),))


def _fields(
    children: Mapping[tuple[str | None, str], Sequence[Row]],
    table: str | None,
    parent: str | None,
    path: FieldPath,
) -> Iterator[tuple[FieldPath, str]]:
    for _, _, name, type_, type_id, _ in children.get((table, parent or "?"), ()):
        # An array's element has no name.
        inner = (*path, name or "element")
        yield inner, str(type_)
        if len(inner) < MAX_DEPTH:
            yield from _fields(children, table, type_id, inner)

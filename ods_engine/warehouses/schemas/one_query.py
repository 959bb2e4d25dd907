"""Postgres and DuckDB, where one query gives a whole schema, with a row for each table.

Types are spelled exactly as in each warehouse's `catalog_probe`, or a run and a refresh would
see each other as drift.
"""

import json
from collections.abc import Collection, Sequence

from ods_engine.models.table_schemas import TableConstraint
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Row
from ods_engine.warehouses.schemas.base import Contents, SchemaProbe, SchemaReader


class PostgresSchemas(SchemaReader):
    def steps(self, database: str, schema: str, tables: Collection[str]) -> list[SchemaProbe]:
        text = self.warehouse.text
        sql = f"""
            with recursive relations as (
                select c.oid, c.relname, {self.among("c.relname", tables)} as is_wanted
                from pg_class c join pg_namespace n on n.oid = c.relnamespace
                where n.nspname = {text(schema)} and c.relkind in ('r', 'p', 'm', 'v', 'f')
            ), members as (
                select r.oid, array[a.attname::text collate "C"] as path,
                    array[a.attnum] as place, a.atttypid, a.atttypmod, a.attnotnull
                from relations r join pg_attribute a on a.attrelid = r.oid
                where r.is_wanted and a.attnum > 0 and not a.attisdropped
                union all
                select m.oid, m.path || a.attname::text, m.place || a.attnum, a.atttypid,
                    a.atttypmod, false
                from members m
                join pg_type t on t.oid = m.atttypid
                join pg_type inner_type on inner_type.oid in (t.oid, t.typelem, t.typbasetype)
                    and inner_type.typrelid <> 0
                join pg_attribute a on a.attrelid = inner_type.typrelid
                where a.attnum > 0 and not a.attisdropped
            ), described as (
                select m.oid, json_agg(json_build_array(
                    m.path,
                    format_type(m.atttypid, m.atttypmod) || coalesce((
                        select ' ' || json_agg(enumlabel order by enumsortorder)::text
                        from pg_enum where enumtypid in (m.atttypid, t.typelem)
                    ), ''),
                    m.attnotnull
                ) order by m.place)::text as members
                from members m join pg_type t on t.oid = m.atttypid group by m.oid
            ), rules as (
                select r.oid, json_agg(json_build_array(
                    case k.contype when 'p' then 'primary key' when 'u' then 'unique'
                        when 'f' then 'foreign key' when 'c' then 'check' else 'exclusion' end,
                    array(
                        select attname from pg_attribute
                        where attrelid = r.oid and attnum = any(k.conkey)
                        order by array_position(k.conkey, attnum)
                    ),
                    case when k.contype in ('p', 'u') then '' else regexp_replace(
                        pg_get_constraintdef(k.oid, true), '^(CHECK |FOREIGN KEY .*?\\) )', ''
                    ) end
                ))::text as rules
                from relations r join pg_constraint k on k.conrelid = r.oid
                where r.is_wanted and k.contype in ('p', 'u', 'f', 'c', 'x') group by r.oid
            )
            select relname::text as name, relname::text as spelling, members, rules
            from relations left join described using (oid) left join rules using (oid)
            union all
            select null, null, null, null where current_database() = {text(database)}"""
        # Its estimates are wild, and compiling the query would take longer than running it.
        return [SchemaProbe(probes.query(f"set local jit = off; {sql}"), _read)]


class DuckDBSchemas(SchemaReader):
    def steps(self, database: str, schema: str, tables: Collection[str]) -> list[SchemaProbe]:
        text = self.warehouse.text
        here = f"lower(database_name) = {text(database)} and lower(schema_name) = {text(schema)}"
        wanted = f"{here} and {self.among('lower(table_name)', tables)}"
        sql = f"""
            with relations as (
                select table_name from duckdb_tables() where {here}
                union all
                select view_name from duckdb_views() where {here}
            ), described as (
                select table_name, to_json(list(
                    json_array([column_name], data_type, not is_nullable) order by column_index
                ))::varchar as members
                from duckdb_columns() where {wanted} group by table_name
            ), constrained as (
                select table_name, to_json(list(json_array(
                    lower(constraint_type),
                    constraint_column_names,
                    regexp_extract(constraint_text, '^(?:CHECK|FOREIGN KEY .*?\\) )(.*)', 1)
                )))::varchar as rules
                from duckdb_constraints() where {wanted} and constraint_type <> 'NOT NULL'
                group by table_name
            )
            select lower(table_name) as name, table_name as spelling, members, rules
            from relations left join described using (table_name)
            left join constrained using (table_name)
            union all
            select null, null, null, null from duckdb_databases()
            where lower(database_name) = {text(database)}"""
        return [SchemaProbe(probes.query(sql), _read)]


def _read(contents: Contents, rows: Sequence[Row]) -> None:
    """A row with no name says that the connection can see the database."""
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
        contents.constraints[name] = [
            *(
                TableConstraint("not null", tuple(path))
                for path, _, required in members
                if required
            ),
            *(
                TableConstraint(kind, tuple(on), text)
                for kind, on, text in json.loads(rules or "[]")
            ),
        ]

"""Proposes declarations for the tables of a schema that the project doesn't declare yet."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from ods_engine.context.dbt_session import DbtSession
from ods_engine.features.drift.catalog import LEFTOVER, shape_of
from ods_engine.features.drift.source_yaml import column_entry, declared_type, is_plain_name
from ods_engine.features.drift.versions import ObservedSchema, record, target_space, with_stand_ins
from ods_engine.models.table_schemas import TableSchema, TrackedSource
from ods_engine.project.jinja_reach import has_jinja
from ods_engine.results.metadata import GeneratedSources, TableNote
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.names import relation_key
from ods_engine.store.database import Database
from ods_engine.utils.atomic_writes import write_user_file
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.warehouses.registry import known_warehouses, warehouse_for
from ods_engine.warehouses.schemas import SchemaContents, read_schemas


def generate_sources(
    dbt: DbtSession,
    schema: str,
    database: str | None,
    name: str | None,
    with_columns: bool,
    output_file: Path | None,
) -> GeneratedSources:
    """Writes dbt source YAML for a schema's undeclared tables.

    With `output_file`, it saves the YAML and records the tables' first versions.
    """
    project, settings = dbt.project, dbt.settings
    contents = _find_schema(dbt, database or dbt.target.database or "", schema)
    place = tuple(filter(None, (contents.database, contents.schema)))
    sources = project.of_kind("source")
    neighbours = (s.source_name for s in sources if s.relation and s.relation[:-1] == place)
    name = name or str(next(neighbours, _as_written(contents.schema, project.dialect)))
    taken = {source.name for source in sources if source.source_name == name}
    tables: dict[str, tuple[str, TableSchema | None]] = {}
    skipped = []
    for key, spelling in sorted(contents.names.items()):
        shape, owner = (
            shape_of(contents, key, project),
            project.by_key.get(relation_key((*place, key))),
        )
        written = _as_written(spelling, project.dialect)
        texts = [spelling, *(shape.columns if shape and with_columns else ())]
        if owner:
            why = "it is declared already" if owner.kind == "source" else "the project builds it"
        elif LEFTOVER.search(key):
            why = "dbt left it behind"
        elif written in taken:
            why = f"{name}.{written} names another table; give another --name"
        elif has_jinja(repr(texts)):
            why = "dbt would read its name, or a column's, as Jinja"
        else:
            tables[written] = (key, shape)
            continue
        skipped.append(TableNote(name=spelling, why=why))
    source: dict[str, Any] = {"name": name}
    if database:
        source["database"] = database
    source["schema"] = _as_written(contents.schema, project.dialect)
    keeps_case = warehouse_for(project.adapter).keeps_schema_case
    if not is_plain_name(contents.schema, project.dialect) and not keeps_case:
        source["quoting"] = {"schema": True}
    source["tables"] = [
        _table(written, contents.names[key], shape if with_columns else None, project.dialect)
        for written, (key, shape) in tables.items()
    ]
    text = yaml.safe_dump({"version": 2, "sources": [source]}, sort_keys=False, allow_unicode=True)
    if tables and output_file:
        write_user_file(output_file, text.encode(), may_replace=False)
        observations = [
            ObservedSchema(_subject(project.name, name, written, (*place, key)), shape)
            for written, (key, shape) in tables.items()
        ]
        declared = {*(each.id for each in sources), *(each.subject.id for each in observations)}
        with closing(Database.open(settings.store)) as store:
            hidden = [with_stand_ins(each, dbt.hidden_names) for each in observations]
            record(store, target_space(dbt.settings, dbt.project, dbt.target), hidden, declared)
    return GeneratedSources(
        source=name,
        tables=list(tables),
        skipped=skipped,
        yaml=text if tables else None,
        output_file=settings.show(output_file) if tables and output_file else None,
        warnings=dbt.warnings,
    )


def _find_schema(dbt: DbtSession, database: str, schema: str) -> SchemaContents:
    """As it was typed, or else as the warehouse folds it."""
    adapter, rules = dbt.project.adapter, rules_for(dbt.project.dialect)
    warehouse = warehouse_for(adapter)
    if not warehouse.catalog:
        hint = (
            f"it works on {', '.join(each.adapter for each in known_warehouses() if each.catalog)}"
        )
        raise OdsError(ErrorCode.NOT_INSPECTED, f"ODS can't list a schema on {adapter}", hint)
    places = [(database, schema)]
    if not warehouse.keeps_schema_case:
        databases = [rules.fold(database, quoted) for quoted in (True, False)]
        places = [(each, rules.fold(schema, q)) for each in databases for q in (True, False)]
    problems = []
    for place in dict.fromkeys(places):
        contents = read_schemas(dbt.connection, warehouse, {place: ()})[place]
        if contents.names and not contents.problem:
            contents = read_schemas(dbt.connection, warehouse, {place: contents.names})[place]
        if contents.names and not contents.problem:
            return contents
        problems.append(contents.problem)
    if all(problems):
        hint = "check --database, and the profile with `dbt debug`"
        raise OdsError(
            ErrorCode.NOT_INSPECTED, f"`{schema}` was not inspected: {problems[0]}", hint
        )
    raise OdsError(
        ErrorCode.UNKNOWN_NAME,
        f"dbt's connection sees no table in `{database}.{schema}`",
        "check the schema's name, --database and the role's grants",
    )


def _as_written(name: str, dialect: str) -> str:
    return name.lower() if rules_for(dialect).upper_case and is_plain_name(name, dialect) else name


def _table(written: str, spelling: str, shape: TableSchema | None, dialect: str) -> dict[str, Any]:
    table: dict[str, Any] = {"name": written}
    if not is_plain_name(spelling, dialect):
        table["quoting"] = {"identifier": True}
    if shape:
        is_upper = rules_for(dialect).upper_case
        entries = (column_entry(n, declared_type(t), dialect, is_upper) for n, t in shape.columns)
        table["columns"] = list(entries)
    return table


def _subject(project: str, source: str, table: str, relation: tuple[str, ...]) -> TrackedSource:
    return TrackedSource(
        id=f"source.{project}.{source}.{table}",
        connection=source,
        table=table,
        schema_name=relation[1],
        relation=relation_key(relation),
        seen_at=datetime.now(UTC),
    )

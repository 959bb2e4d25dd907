"""Asks for many schemas in one trip to dbt."""

from collections.abc import Callable, Collection, Mapping

from ods_engine.warehouses.base import Warehouse
from ods_engine.warehouses.metadata_warehouse import OnMetadataWarehouse
from ods_engine.warehouses.observer import WAREHOUSES
from ods_engine.warehouses.probes import Connection, ProbeFailure
from ods_engine.warehouses.schemas import cloud, one_query
from ods_engine.warehouses.schemas.base import Contents, SchemaReader

#: (database, schema)
Place = tuple[str, str]
READERS: dict[str, Callable[[Warehouse], SchemaReader]] = {
    "bigquery": cloud.BigQuerySchemas,
    "databricks": cloud.DatabricksSchemas,
    "duckdb": one_query.DuckDBSchemas,
    "postgres": one_query.PostgresSchemas,
    "redshift": cloud.RedshiftSchemas,
    "snowflake": cloud.SnowflakeSchemas,
}


def read_schemas(
    connection: Connection, adapter: str, wanted: Mapping[Place, Collection[str]]
) -> dict[Place, Contents]:
    """Lists each schema, and describes the tables that are named for it."""
    if not wanted:
        return {}
    reader = READERS[adapter](WAREHOUSES[adapter])
    found = {place: Contents(*place) for place in wanted}
    steps = [(found[p], step) for p, tables in wanted.items() for step in reader.steps(*p, tables)]
    if adapter == "snowflake":
        connection = OnMetadataWarehouse(connection)
    answers = connection.ask([step.probe for _, step in steps])
    for (contents, step), answer in zip(steps, answers, strict=True):
        if not isinstance(answer, ProbeFailure):
            step.read(contents, answer)
        elif step.is_detail:
            contents.details_problem = answer.message
        else:
            contents.problem = contents.problem or f"the catalog can't be read: {answer.message}"
    return found

"""Finds the warehouse object for a dbt adapter type.

To add a warehouse, write a module in `adapters/` and add its class to `_CLASSES`. Subclass
`Warehouse` to state facts about it, or `CatalogWarehouse` to read its catalog as well.
"""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ods_engine.warehouses.base import Warehouse

#: Each class is imported on first use.
_CLASSES = {
    "athena": "others:Athena",
    "bigquery": "bigquery:BigQuery",
    "databricks": "databricks:Databricks",
    "duckdb": "duckdb:DuckDB",
    "fabric": "others:Fabric",
    "mariadb": "others:MySql",
    "mysql": "others:MySql",
    "postgres": "postgres:Postgres",
    "redshift": "redshift:Redshift",
    "snowflake": "snowflake:Snowflake",
    "spark": "others:Spark",
    "sqlserver": "others:SqlServer",
    "synapse": "others:Synapse",
    "trino": "others:Trino",
    "watsonx_presto": "others:Presto",
}


@cache
def warehouse_for(adapter: str) -> "Warehouse":
    """Returns the warehouse of an adapter type, or cautious defaults for an unknown one.

    It needs no connection.
    """
    name = f"adapters.{_CLASSES[adapter]}" if adapter in _CLASSES else "base:Warehouse"
    warehouse: Warehouse = resolve_name(f"ods_engine.warehouses.{name}")(adapter)
    return warehouse


def known_warehouses() -> list["Warehouse"]:
    """Returns every registered warehouse, in the order of their adapter types."""
    return [warehouse_for(adapter) for adapter in _CLASSES]


def is_busy_message(text: str) -> bool:
    """Tells whether an error says that another process holds a warehouse's file."""
    return any(each.busy_message and each.busy_message in text for each in known_warehouses())


def dataset_namespace(target: Mapping[str, str]) -> str:
    """Returns the OpenLineage namespace of Jinja's `target`, whichever warehouse it is on."""
    return warehouse_for(target.get("type", "")).dataset_namespace(target)

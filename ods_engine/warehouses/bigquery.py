"""BigQuery. `tables.get` costs nothing, and is the only place that shows a streaming buffer."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ods_engine.models.observations import WarehouseSession
from ods_engine.sql.names import TableName
from ods_engine.utils.digests import digest
from ods_engine.warehouses import probes
from ods_engine.warehouses.base import CatalogEntry, Columns, Warehouse
from ods_engine.warehouses.probes import Row

#: A wildcard, or a decorator that picks a partition or a past time.
_NOT_ONE_TABLE = re.compile(r"[*$@]")
_STAMPS = ("creationTime", "lastModifiedTime", "numRows", "numBytes")
#: Fields of a table whose rows can change while its stamps stand still.
_UNVERSIONED = {
    "streamingBuffer": "it has a streaming buffer",
    "maxStaleness": "it applies captured changes in the background",
    "biglakeConfiguration": "it is an Iceberg table",
    "tableReplicationInfo": "it is a replica",
}
_GET_TABLES = """
    {%- for name in names -%}
      {%- set table = adapter.get_bq_table(api.Relation.create(name[0], name[1], name[2])) -%}
      {%- if table -%}
        {%- do rows.append(name + [tojson(table.to_api_repr())]) -%}
      {%- endif -%}
    {%- endfor -%}"""


class BigQuery(Warehouse):
    """Its functions are not listed. A call to one always names a dataset, and so means build."""

    dialect = "bigquery"
    text_type = "string"
    names_per_probe = 100
    session_probe = probes.query(
        "select cast(current_date() as string) as today, @@time_zone as time_zone, "
        "@@project_id as project, session_user() as principal, "
        "cast(unix_seconds(current_timestamp()) as string) as epoch_seconds"
    )

    def read_session(self, rows: Sequence[Row]) -> WarehouseSession:
        date, timezone, project, principal, epoch = rows[0]
        return WarehouseSession(
            date=date,
            timezone=timezone,
            epoch=int(epoch) if epoch else None,
            # Every TIMESTAMP follows the zone, and a policy can show each principal other rows.
            settings=digest(timezone, principal),
            database=project,
        )

    def reaches(self, name: TableName, session: WarehouseSession) -> bool:
        return not _NOT_ONE_TABLE.search(name[-1])

    def place(self, name: TableName) -> TableName:
        return name[:2]

    def catalog_probe(self, names: Collection[TableName], with_sql: Collection[TableName]) -> str:
        return probes.collecting(
            f"{{%- set names = {probes.literal(list(names))} -%}}{_GET_TABLES}"
        )

    def read_catalog(self, rows: Sequence[Row]) -> Iterable[CatalogEntry]:
        return (_entry(tuple(map(str, row[:3])), json.loads(str(row[3]))) for row in rows)

    def values_hash(self, entry: CatalogEntry, columns: Columns) -> str | None:
        if entry.layout:
            return None
        # %T writes a literal of each value, in UTC, and tells a JSON null from NULL.
        values = ", ".join(["0", *(self.identifier(name) for name, _ in columns)])
        return f"cast(farm_fingerprint(format('%T', struct({values}))) as bignumeric)"


def _entry(name: TableName, table: Mapping[str, Any]) -> CatalogEntry:
    fields = table.get("schema", {}).get("fields", [])
    entry = partial(CatalogEntry, name, columns=tuple((f["name"], _type(f)) for f in fields))
    kind = table.get("type", "")
    if kind == "VIEW":
        view = table.get("view", {})
        sql = view.get("query")
        # The field is true when it is absent.
        is_legacy = view.get("useLegacySql", True)
        return entry(
            "view",
            definition=sql,
            sql=None if is_legacy else sql,
            why="it is written in legacy SQL" if is_legacy else None,
        )
    if kind not in ("TABLE", "SNAPSHOT"):
        return entry(
            "other", why=f"BigQuery keeps no reliable version for its kind, {kind.lower()}"
        )
    partitioning = table.get("timePartitioning", {})
    why = next((why for field, why in _UNVERSIONED.items() if field in table), None)
    if partitioning.get("expirationMs"):
        why = "its partitions expire"
    if any(map(_has_policy, fields)):
        why = "a column policy decides what it shows"
    if not int(table.get("lastModifiedTime") or 0):
        why = "the catalog has no time for it"
    return entry(
        "table",
        # Readers can select _PARTITIONTIME, which is in no column.
        layout="by ingestion time" if partitioning and not partitioning.get("field") else None,
        storage=digest([table.get(field) for field in _STAMPS], table.get("streamingBuffer")),
        is_versioned=why is None,
        why=why,
        estimated_rows=int(table.get("numRows") or 0),
    )


def _has_policy(field: Mapping[str, Any]) -> bool:
    policies = field.get("policyTags", {}).get("names") or field.get("dataPolicies")
    return bool(policies) or any(map(_has_policy, field.get("fields", [])))


def _type(field: Mapping[str, Any]) -> str:
    text = str(field["type"])
    if members := field.get("fields"):
        text += f"<{', '.join(each['name'] + ' ' + _type(each) for each in members)}>"
    if element := field.get("rangeElementType"):
        text += f"<{element['type']}>"
    if sizes := [str(field[key]) for key in ("maxLength", "precision", "scale") if key in field]:
        text += f"({','.join(sizes)})"
    if collation := field.get("collation"):
        text += f" COLLATE '{collation}'"
    return f"ARRAY<{text}>" if field.get("mode") == "REPEATED" else text

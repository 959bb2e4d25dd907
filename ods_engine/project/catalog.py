"""Reads the columns of each relation from dbt's catalog.json."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ods_engine.project.artifacts import parse_time, reading_artifact
from ods_engine.utils.errors import ErrorCode


class KnownColumns(NamedTuple):
    """The columns that a relation had at one time."""

    seen_at: datetime
    #: (name, type), as the warehouse spells them.
    columns: tuple[tuple[str, str | None], ...]


def read_catalog(path: Path) -> dict[str, KnownColumns]:
    """Gives each node's columns, by its id. Empty when there is no catalog."""
    if not path.exists():
        return {}
    hint = "write it again with `dbt docs generate`, or delete it"
    with reading_artifact(path, ErrorCode.ARTIFACTS, hint) as document:
        seen_at = parse_time(document["metadata"]["generated_at"])
        entries = {**(document.get("sources") or {}), **document["nodes"]}
        return {
            node_id: KnownColumns(seen_at, _top_level(entry["columns"].values()))
            for node_id, entry in entries.items()
            if entry["columns"]
        }


def _top_level(columns: Iterable[Mapping[str, str]]) -> tuple[tuple[str, str | None], ...]:
    """Leaves out the fields of a struct, which some catalogs list too, as `address.zip`."""
    ordered = sorted(columns, key=lambda column: int(column["index"]))
    names = {column["name"] for column in ordered}
    return tuple(
        (column["name"], str(column["type"]) if column.get("type") else None)
        for column in ordered
        if "." not in column["name"] or column["name"].partition(".")[0] not in names
    )

"""Links to a relation in the warehouse's own UI. Cheap to import: cached lineage needs it."""

import re
from typing import TypedDict
from urllib.parse import quote

from ods_engine.config.settings import Settings
from ods_engine.sql.names import TableName

_HOST = re.compile(r"(?:https://)?([a-z0-9.-]+(?::\d+)?)(?:[/?#].*)?", re.IGNORECASE)


class Link(TypedDict, total=False):
    """The fields of `Linked`."""

    relation: str | None
    relation_url: str
    relation_url_label: str
    relation_url_unavailable: str


def ui_host(settings: Settings) -> str | None:
    """Gives the address of the warehouse's UI, from the environment or the settings."""
    configured = (
        setting.value
        for setting in settings.config.under("providers")
        if setting.path[2:] == ("settings", "host") and isinstance(setting.value, str)
        if (kind := settings.config.settings.get((*setting.path[:2], "kind")))
        if kind.value == "databricks"
    )
    return settings.env.get("DATABRICKS_HOST") or next(configured, None)


def relation_link(name: TableName, is_ephemeral: bool, adapter: str, host: str | None) -> Link:
    """Links to a relation, or says why there is no link. `name` is empty if it has none."""
    relation = ".".join(name) if name else None
    # Only the host is kept, so a credential or a query in the setting never reaches a link.
    match = _HOST.fullmatch((host or "").strip())
    if adapter != "databricks":
        why = f"ODS has no links into {adapter or 'this warehouse'}"
    elif match is None:
        why = "set DATABRICKS_HOST to the workspace's https URL"
    elif is_ephemeral:
        why = "an ephemeral model builds no relation"
    elif len(name) != 3:
        why = "it has no catalog, schema and table"
    elif {"", ".", ".."} & set(name):
        why = "a browser would read part of its name as another address"
    else:
        path = "/".join(quote(part, safe="") for part in name)
        return Link(
            relation=relation,
            relation_url=f"https://{match[1]}/explore/data/{path}",
            relation_url_label="Open in Catalog Explorer",
        )
    return Link(relation=relation, relation_url_unavailable=why)

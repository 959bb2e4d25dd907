"""Links to a relation in the warehouse's own UI."""

import re
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import quote

from ods_engine.config.settings import Settings

if TYPE_CHECKING:
    from ods_engine.lineage.graph import Dataset

_HOST = re.compile(r"(?:https://)?([a-z0-9.-]+(?::\d+)?)(?:[/?#].*)?", re.IGNORECASE)


class Link(TypedDict, total=False):
    """The fields of `Linked`."""

    relation: str | None
    relation_url: str
    relation_url_label: str
    relation_url_unavailable: str


def databricks_host(settings: Settings) -> str | None:
    configured = (
        setting.value
        for setting in settings.config.under("providers")
        if setting.path[2:] == ("settings", "host") and isinstance(setting.value, str)
        if (kind := settings.config.settings.get((*setting.path[:2], "kind")))
        if kind.value == "databricks"
    )
    return settings.env.get("DATABRICKS_HOST") or next(configured, None)


def link(dataset: "Dataset", adapter: str, host: str | None) -> Link:
    relation = ".".join(dataset.relation) if dataset.relation else None
    # Only the host is kept, so a credential or a query in the setting never reaches a link.
    match = _HOST.fullmatch((host or "").strip())
    if adapter != "databricks":
        why = f"ODS has no links into {adapter or 'this warehouse'}"
    elif match is None:
        why = "set DATABRICKS_HOST to the workspace's https URL"
    elif dataset.is_ephemeral:
        why = "an ephemeral model builds no relation"
    elif len(dataset.relation or ()) != 3:
        why = "it has no catalog, schema and table"
    elif {"", ".", ".."} & set(dataset.address):
        why = "a browser would read part of its name as another address"
    else:
        path = "/".join(quote(part, safe="") for part in dataset.address)
        return Link(
            relation=relation,
            relation_url=f"https://{match[1]}/explore/data/{path}",
            relation_url_label="Open in Catalog Explorer",
        )
    return Link(relation=relation, relation_url_unavailable=why)

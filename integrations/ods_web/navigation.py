"""The links of the sidebar."""

from typing import NamedTuple


class Item(NamedTuple):
    """One link of the sidebar."""

    label: str
    path: str
    icon: str


SECTIONS = {
    "": [Item("Home", "/", "home")],
    "State": [Item("Plan", "/state/plan", "plan"), Item("Runs", "/state/runs", "runs")],
    "Catalog": [
        Item("Models", "/catalog", "table"),
        Item("Freshness", "/catalog/sources", "clock"),
        Item("Source drift", "/catalog/drift", "drift"),
    ],
    "Graph": [
        Item("Lineage", "/lineage", "lineage"),
        Item("Impact", "/lineage/impact", "impact"),
        Item("ERD", "/erd", "key"),
    ],
}


def current(path: str) -> Item | None:
    """Gives the link that a path falls under."""
    items = (item for section in SECTIONS.values() for item in section)
    above = (item for item in items if path == item.path or path.startswith(f"{item.path}/"))
    return max(above, key=lambda item: len(item.path), default=None)

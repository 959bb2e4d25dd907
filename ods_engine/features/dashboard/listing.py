"""Filters with counts, and pages, for the lists of the State section."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from ods_engine.features.dashboard.redacted_text import state_command
from ods_engine.features.dashboard.view import BadQueryError, View
from ods_engine.results.dashboard.state import (
    CommandTip,
    Facet,
    FacetOption,
    FirstSteps,
    Paging,
    StorePlace,
    StoreState,
)

Item = TypeVar("Item")


@dataclass(frozen=True)
class Filter(Generic[Item]):
    """One filter of a list, with the value that is chosen. An unlisted one is an error."""

    key: str
    label: str
    #: Labels, by value.
    options: Mapping[str, str]
    #: The values that an item counts under.
    values_of: Callable[[Item], Iterable[str]]
    chosen: str | None
    #: For values that come from the data: one that nothing has is then no mistake.
    is_open: bool = False

    def __post_init__(self) -> None:
        if self.chosen and not self.is_open and self.chosen not in self.options:
            raise BadQueryError(f"`{self.key}` must be one of {', '.join(self.options)}")

    def admits(self, item: Item) -> bool:
        """Says whether an item passes."""
        return not self.chosen or self.chosen in self.values_of(item)

    def facet(self, items: Sequence[Item]) -> Facet:
        """Counts the items under each of its options."""
        labels = {"": "All", **self.options}
        labels.setdefault(self.chosen or "", self.chosen or "")
        counts = dict.fromkeys(labels, 0) | {"": len(items)}
        for item in items:
            for value in self.values_of(item):
                counts[value] += 1
        options = [
            FacetOption(
                value=value, label=label, count=counts[value], selected=value == (self.chosen or "")
            )
            for value, label in labels.items()
        ]
        return Facet(key=self.key, label=self.label, options=options)


def filtered(items: Sequence[Item], *filters: Filter[Item]) -> tuple[list[Item], list[Facet]]:
    """Gives the items that pass every filter, and each filter's counts under the others."""

    def admitted(but: Filter[Item] | None) -> list[Item]:
        active = [each for each in filters if each.chosen and each is not but]
        return [item for item in items if all(each.admits(item) for each in active)]

    return admitted(None), [each.facet(admitted(each)) for each in filters]


def paged(items: Sequence[Item], page: int, size: int) -> tuple[list[Item], Paging]:
    """Gives one page of a list.

    A page past the end is the last one, since a list can shrink under a link to it.
    """
    if page < 1:
        raise BadQueryError("`page` counts from 1")
    pages = max(1, -(-len(items) // size))
    page = min(page, pages)
    shown = list(items[(page - 1) * size : page * size])
    return shown, Paging(page=page, pages=pages, matching=len(items))


def store_state(view: View) -> StoreState:
    """Says whether the store holds state, is missing or can't be read."""
    return "recorded" if view.database else "unreadable" if view.store_error else "no_store"


def store_place(view: View) -> StorePlace | None:
    """Gives the store's location to show. None beyond loopback."""
    store = view.settings.store
    return view.local(StorePlace(shown=store.display, full=str(store.path or store.display)))


def first_steps(view: View) -> FirstSteps | None:
    """Gives the commands that record a first run, or None if there is a store."""
    if store_state(view) != "no_store":
        return None
    does = {"build": "Builds the project, and records it", "record": "Records a plain dbt build"}
    return FirstSteps(
        title="No run has been recorded yet",
        message="Run one of these in the project's folder.",
        commands=[CommandTip(command=state_command(view, word), does=does[word]) for word in does],
    )

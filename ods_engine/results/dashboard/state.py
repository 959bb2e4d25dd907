"""Result types that the dashboard's Plan and Run pages share: filters, paging and command tips."""

from typing import Literal

from ods_engine.results.base import Result

StoreState = Literal["recorded", "no_store", "unreadable"]


class StorePlace(Result):
    """Where the store is, in short and in full."""

    shown: str
    full: str


class NodeName(Result):
    """A node's id and name."""

    node: str
    name: str


class CommandTip(Result):
    """A command to try, and what it does."""

    command: str
    does: str


class FirstSteps(Result):
    """How to record a first run."""

    title: str
    message: str
    commands: list[CommandTip]


class FacetOption(Result):
    """One value that a list can be filtered by."""

    #: Empty for the option that doesn't filter.
    value: str
    label: str
    #: With the other filters as they are.
    count: int
    selected: bool


class Facet(Result):
    """One filter of a list, with its values."""

    #: Its name in the query.
    key: str
    label: str
    options: list[FacetOption]


class Paging(Result):
    """Which page of a list is shown."""

    #: From 1.
    page: int
    pages: int
    #: Over all pages.
    matching: int

"""What the usage commands return. No part of it holds a query's text."""

from datetime import datetime
from typing import Literal

from ods_engine.results.base import Result

UsageSource = Literal["snowflake", "databricks", "bigquery", "postgres"]


class UsageEvidence(Result):
    """How much of a window is known. Days are UTC days, and the last one is today."""

    days: int
    #: The days on which the evidence has anything.
    covered_days: int = 0
    #: Other days, from which the warehouse has lost some queries.
    incomplete_days: int = 0
    #: The times of the oldest and the newest evidence, inside the window or not.
    first_at: datetime | None = None
    last_at: datetime | None = None
    sources: list[UsageSource] = []
    #: The same as a phrase, such as "the evidence covers 12 of the last 30 days".
    summary: str


class NodeReader(Result):
    """One user's or service's queries of one node."""

    node: str
    reader: str
    queries: int
    last_at: datetime
    #: Those that its queries named, among the ones asked about.
    columns: list[str]
    #: A query took every column, or its columns are unknown.
    every_column: bool


class RecentReaders(Result):
    """Who has lately read some nodes, and how much evidence there is of that."""

    evidence: UsageEvidence
    #: The busiest first.
    readers: list[NodeReader] = []


class UsageExposure(Result):
    """An exposure downstream of the node that was asked about."""

    unique_id: str
    name: str
    owner: str | None


class WhoReport(Result):
    """Who reads one node or column, directly or through what is derived from it."""

    node: str
    name: str
    column: str | None
    evidence: UsageEvidence
    readers: list[NodeReader]
    #: Readers of what is derived from it.
    downstream: list[NodeReader]
    exposures: list[UsageExposure]
    #: The name of each node that is listed, by its id.
    names: dict[str, str]
    warnings: list[str] = []


class UnusedNode(Result):
    """A node that nobody read, or its columns that nobody read."""

    node: str
    name: str
    kind: str
    #: Empty when nothing of it is used.
    columns: list[str]
    #: Fewer than the report's when some evidence was taken in before the node existed.
    covered_days: int


class UnjudgedNode(Result):
    """A node whose use can't be judged, and why."""

    node: str
    name: str
    why: str


class UnusedReport(Result):
    """The nodes and columns that nobody has lately read."""

    evidence: UsageEvidence
    #: Nobody read them, or anything derived from them.
    nodes: list[UnusedNode] = []
    #: Nodes that are used, with their columns that are not.
    columns: list[UnusedNode] = []
    unjudged: list[UnjudgedNode] = []
    warnings: list[str] = []


class UsageIntake(Result):
    """What was read from one file or one sync. Each row is in one of the five counts."""

    name: str
    source: UsageSource
    rows: int
    reads: int
    #: dbt's and ODS's own queries, and writes into the project's relations.
    own: int
    #: They read nothing of the project.
    outside: int
    #: Failed, unfinished, a script's summary, or a counter that hasn't moved.
    skipped: int
    #: The warehouse doesn't show what they read.
    hidden: int
    #: Of `reads`, those whose SQL couldn't be followed. They count for every column.
    unanalysed: int
    first_at: datetime | None
    last_at: datetime | None


class UsageImportReport(Result):
    """What an import or a sync of query history added to the store."""

    inputs: list[UsageIntake]
    #: Reads that the store didn't have. A query counts once for each node that it read.
    new_reads: int
    warnings: list[str] = []

"""Describes a warehouse's log of past queries, so that `ods usage` can sync or import it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ods_engine.results.usage import UsageSource


@dataclass(frozen=True)
class QueryHistory:
    """Where the log is and what its rows look like. The SQL has never run against a real one."""

    source: UsageSource
    name: str
    #: A row is one query with the objects that it accessed, one edge of lineage, or one job with
    #: its SQL. `features/usage/export_rows.py` has a reader for each.
    row_format: Literal["accessed_objects", "lineage", "jobs"]
    #: An export is recognised by having one heading from each group.
    headings: Sequence[Collection[str]]
    #: What to ask a user to export.
    export_advice: str
    #: Expressions by heading. The first is the time in milliseconds.
    columns: Mapping[str, str]
    #: From `from` on, for the rows since `{since}`, in milliseconds.
    rest: str
    #: The privileges that a sync needs.
    hint: str
    #: A probe whose one cell fills `{region}` in `rest`.
    region_probe: str | None = None
    #: By heading, what an export misses without that column.
    missed_without: Mapping[str, str] = field(default_factory=dict)
    #: What the log never records.
    caveat: str | None = None

    def sql(self, since: int, limit: int, region: str) -> str:
        """Selects one page of the log, oldest first."""
        columns = ", ".join(f"{value} as {name}" for name, value in self.columns.items())
        rest = self.rest.format(since=since, region=region)
        return f"select {columns} {rest} order by 1 limit {limit}"


def columns_of(table: str, names: str, function: str = "") -> dict[str, str]:
    """Maps each of the space-separated `names` to that column, passed through any `function`."""
    return {n: f"{function}({table}.{n})" if function else f"{table}.{n}" for n in names.split()}

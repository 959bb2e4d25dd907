"""What the analysis of one query says. It holds names and digests, never SQL."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import NamedTuple

from ods_engine.sql.names import TableName

#: Raise it whenever the same query can get another answer: cached analyses are keyed by it.
ANALYSIS_VERSION = 6

#: Starts the name of a column that the query leaves unnamed. Each warehouse makes up its own.
UNNAMED = "_col_"

#: Normalised column names in the table's order, each with its type where that is known.
TableColumns = Mapping[str, str | None]
#: What the caller calls a table. Digests follow it, so they can hold across schemas.
TableId = str


class ResolvedTable(NamedTuple):
    """A table that a query reads, as the caller knows it."""

    id: TableId
    #: None when they are unknown.
    columns: TableColumns | None


TableLookup = Callable[[TableName], ResolvedTable]


class Kind(StrEnum):
    """How an input is used, in OpenLineage's terms."""

    IDENTITY = "identity"
    TRANSFORMATION = "transformation"
    AGGREGATION = "aggregation"
    CONDITIONAL = "conditional"
    WINDOW = "window"
    JOIN = "join"
    FILTER = "filter"
    GROUP_BY = "group_by"
    SORT = "sort"

    @property
    def is_direct(self) -> bool:
        """Whether the input's values reach the output, and don't just choose among others."""
        return self in DIRECT_KINDS


#: Weakest first.
DIRECT_KINDS = (Kind.IDENTITY, Kind.TRANSFORMATION, Kind.AGGREGATION)


class Certainty(IntEnum):
    """How far a list of inputs can be trusted. Higher is less certain."""

    #: Every name was resolved against known columns.
    EXACT = 0
    #: No input is missing, but some that are listed may not exist or not matter.
    INFERRED = 1
    #: It may depend on any column of any table that the query reads.
    UNKNOWN = 2


class ListUse(StrEnum):
    """How a query depends on a table's list of columns, beyond those it names."""

    #: A new column shows up in the output.
    STAR = "star"
    #: Columns are matched or picked by position.
    POSITION = "position"
    #: Columns are picked by a pattern of their names. It fails if none matches.
    PATTERN = "pattern"
    #: Every column counts: a row value, `distinct *`, a natural join, a pivot.
    WHOLE_ROW = "whole_row"


class TableColumn(NamedTuple):
    """One column of one table."""

    table: TableId
    column: str


class Input(NamedTuple):
    """A table's column, and how it is used."""

    table: TableId
    column: str
    kind: Kind


@dataclass(frozen=True, slots=True)
class Derivation:
    """Where a column's values, or the set of rows, come from."""

    inputs: tuple[Input, ...] = ()
    #: Equal digests mean equal logic. A column's stands only while that of the rows does.
    digest: str = ""
    certainty: Certainty = Certainty.EXACT
    #: It can differ between two runs on the same data.
    volatile: bool = False


@dataclass(frozen=True, slots=True)
class OutputColumn:
    """One column of a query's result."""

    name: str
    derivation: Derivation
    #: Set when the query never names it: it goes when these go.
    starred_from: tuple[TableColumn, ...] = ()


@dataclass(frozen=True, slots=True)
class TableUse:
    """How a query depends on the column names of one table."""

    table: TableId
    #: Columns that the query spells out, even where the result ignores them. It fails without one.
    named: tuple[str, ...] = ()
    #: Names that mean something else now, and that a new column of this table could take over.
    captures: tuple[str, ...] = ()
    list_uses: tuple[ListUse, ...] = ()


@dataclass(frozen=True, slots=True)
class QueryAnalysis:
    """The column lineage of one query.

    A column's contents depend on its own inputs, on `rows`, and on every table's row set.
    """

    #: Empty when even their names are unknown.
    columns: tuple[OutputColumn, ...] = ()
    rows: Derivation = Derivation(certainty=Certainty.UNKNOWN)
    tables: tuple[TableUse, ...] = ()
    #: Why the answer is not exact.
    notes: tuple[str, ...] = ()

    @property
    def is_opaque(self) -> bool:
        """Whether any change to what it reads can change all of it."""
        return self.rows.certainty is Certainty.UNKNOWN

"""How a source's schema differs from the one that the project last incorporated."""

from datetime import datetime
from typing import Literal

from ods_engine.results.base import Result

ChangeKind = Literal[
    "added",
    "removed",
    "retyped",
    "reordered",
    "constraint_added",
    "constraint_removed",
    "table_dropped",
    "table_restored",
]


class SchemaChange(Result):
    """One difference between two versions of a table's schema."""

    kind: ChangeKind
    #: A nested field is written `address.zip`. None for a change to the table as a whole.
    column: str | None = None
    #: For a nested field, the table's column that holds it.
    within: str | None = None
    #: Types, or a constraint in words.
    before: str | None = None
    after: str | None = None
    #: A guess: an added column has its type, and its position or a similar name.
    likely_renamed_to: str | None = None


class SourceDrift(Result):
    """The schema changes of one source table or file."""

    #: dbt's unique id, or `file.LOCATION.PATH`.
    source: str
    name: str
    connection: str
    #: The table's name in the warehouse, or the file's URL.
    relation: str
    #: The newest version, and the one that `changes` start from. None until a shape is read.
    version: int | None
    incorporated: int | None
    #: When the newest version was recorded.
    detected_at: datetime | None
    changes: list[SchemaChange]
    #: The changes in a line, such as `+1 column (discount)`.
    summary: str
    #: Why the last attempt to inspect it failed. It may then have changes that aren't listed.
    problem: str | None = None

"""The stored schemas of sources, and their history. Field names are the stored format."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from ods_engine.results.base import Frozen
from ods_engine.results.drift import SchemaChange

#: A column's name, then the name of each field on the way down.
FieldPath = tuple[str, ...]
MAX_FIELD_DEPTH = 32
#: The type of a JSON key that has held only nulls.
UNKNOWN_TYPE = "null"


class TableConstraint(NamedTuple):
    """A constraint on a table. It has no name, since a table that is made again gets new ones."""

    #: `not null`, `primary key`, `unique`, `foreign key`, `check` or `exclusion`.
    kind: str
    columns: tuple[str, ...]
    #: What a foreign key refers to, or a check's condition.
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.kind} ({', '.join(self.columns)}) {self.detail}".strip()


class TableSchema(Frozen):
    """The columns, nested fields and constraints of a table or a file."""

    #: (name, type), in order.
    columns: tuple[tuple[str, str], ...]
    #: The nested fields that their column's type doesn't spell out.
    fields: tuple[tuple[FieldPath, str], ...] = ()
    constraints: tuple[TableConstraint, ...] = ()
    #: Columns whose constraints and `fields` nobody has read. A run sees only names and types.
    unread: tuple[str, ...] = ()
    #: Whether `ID` and `id` are one column.
    case_blind: bool = False

    @classmethod
    def outline(cls, columns: Iterable[tuple[str, str]], *, case_blind: bool) -> "TableSchema":
        """Makes the schema of a table whose column names and types are all that was seen."""
        columns = tuple(columns)
        return cls(columns=columns, unread=tuple(dict(columns)), case_blind=case_blind)

    def fold(self, path: FieldPath) -> FieldPath:
        """Returns a path in the form in which this table compares names."""
        return tuple(name.lower() for name in path) if self.case_blind else path


class SchemaVersionRecord(Frozen):
    """One numbered version of a source's schema."""

    number: int
    detected_at: datetime
    #: None once the table has gone.
    shape: TableSchema | None
    #: Since the version before.
    changes: tuple[SchemaChange, ...] = ()


class TrackedSource(Frozen):
    """One dbt source, or one file."""

    id: str
    connection: str
    #: The source's name for the table, or the file's path in its location.
    table: str
    schema_name: str = ""
    relation: str
    seen_at: datetime
    #: None while it is known by name only.
    latest: SchemaVersionRecord | None = None
    #: The last version that the project took in, while a change is pending.
    base: SchemaVersionRecord | None = None
    #: Later versions that a propagation has edited or rebuilt something for.
    begun: tuple[SchemaVersionRecord, ...] = ()
    problem: str | None = None
    #: False once the project stops declaring it. Its history is kept.
    is_declared: bool = True

    @property
    def name(self) -> str:
        """The name that users see: `source.table`, or `location/path` for a file."""
        return f"{self.connection}{'/' if self.is_file else '.'}{self.table}"

    @property
    def relied_on(self) -> tuple[SchemaVersionRecord, ...]:
        """While a change is pending, each version that some part of the project may follow."""
        return (self.base, *self.begun) if self.base else ()

    @property
    def is_file(self) -> bool:
        """Whether it is a file in a location, not a dbt source."""
        return self.id.startswith("file.")


class SourceGroup(Frozen):
    """Where sources are tracked: one dbt target, or one file location.

    Targets that share a warehouse still take a change in one at a time.
    """

    id: str
    project: str
    #: dbt's adapter, or the location's protocol.
    kind: str
    #: The environment or target, or the location.
    name: str
    is_location: bool = False
    #: The scopes that have led here, such as `shop/default` and `shop/dev`.
    scopes: tuple[str, ...] = ()
    recorded_at: datetime
    #: By schema.
    leftovers: dict[str, tuple[str, ...]] = {}
    #: Why the location couldn't be listed.
    problem: str | None = None

"""What the `ods erd` commands return."""

from typing import Literal

from pydantic import Field

from ods_engine.results.base import Result
from ods_engine.utils.errors import ErrorCode, OdsError

#: Strongest first.
Basis = Literal["declared", "tested", "joined", "inferred"]
Cardinality = Literal["many_to_one", "one_to_one", "unknown"]
End = Literal["exactly_one", "zero_or_one", "many", "unknown"]
ErdFormat = Literal["mermaid", "dot", "json"]
ContradictionKind = Literal[
    "missing_column", "unequal_sides", "incompatible_types", "rival_targets", "rival_primary_keys"
]
GapKind = Literal["untested_relationship", "unknown_direction", "untested_key", "no_key"]


class Key(Result):
    """Columns that identify a row, and how that is known."""

    #: Spelled as the warehouse compares them.
    columns: list[str]
    basis: Basis
    #: Tests' ids, and phrases for the rest.
    evidence: list[str]
    #: Whether a test or constraint says so of every column.
    never_null: bool = False


class EntityColumn(Result):
    """One column of an entity."""

    name: str
    data_type: str | None = None
    description: str | None = None
    primary_key: bool = False
    foreign_key: bool = False
    not_null: bool = False


class Entity(Result):
    """A model, seed, snapshot or source in the diagram, with its columns and keys."""

    id: str
    name: str
    #: table, view, ephemeral, seed, snapshot or source.
    kind: str
    description: str | None = None
    relation: str | None = None
    columns: list[EntityColumn]
    primary_key: Key | None = None
    unique_keys: list[Key] = []


class Relationship(Result):
    """A link between two entities: `from` references `to`, unless it isn't `directed`."""

    source: str = Field(alias="from")
    from_columns: list[str]
    to: str
    to_columns: list[str]
    cardinality: Cardinality
    #: Whether a row of `from` may have no match.
    optional: bool
    basis: Basis
    evidence: list[str]
    #: How many rows at that end go with one row at the other.
    from_end: End
    to_end: End
    #: False for a join in which neither side is a key, or both are.
    directed: bool = True


class Diagram(Result):
    """The entities and relationships of a project, or of a selection."""

    schema_version: int = 1
    entities: list[Entity]
    relationships: list[Relationship]
    #: What was left out, and why.
    diagnostics: list[str] = []


class Contradiction(Result):
    """Keys or references that can't all be true, and how to fix them."""

    kind: ContradictionKind
    entity: str
    columns: list[str]
    message: str
    fix: str
    evidence: list[str]


class Gap(Result):
    """A test that the project lacks."""

    kind: GapKind
    entity: str
    columns: list[str]
    message: str
    relationship: Relationship | None = None
    #: Where `yaml` goes. Both are None when no test can be given.
    file: str | None = None
    yaml: str | None = None


class ErdReport(Result):
    """The fields that every `ods erd` report has."""

    target_dir: str
    warnings: list[str] = []


class DiagramReport(ErdReport):
    """A diagram, as data and rendered, with its relationships counted by basis."""

    format: ErdFormat
    entities: int
    relationships: int
    declared: int
    tested: int
    joined: int
    inferred: int
    output_file: str | None = None
    rendered: str
    erd: Diagram


class EntityReport(ErdReport):
    """One entity, with its relationships and what is wrong or untested about them."""

    entity: Entity
    references: list[Relationship]
    referenced_by: list[Relationship]
    contradictions: list[Contradiction]
    gaps: list[Gap]
    #: Of the entities above, by id.
    names: dict[str, str]


class ValidationReport(ErdReport):
    """The contradictions and missing tests of the whole project."""

    entities: int
    relationships: int
    contradictions: list[Contradiction]
    gaps: list[Gap]
    diagnostics: list[str]
    #: Of the entities above, by id.
    names: dict[str, str]

    @property
    def error(self) -> OdsError | None:
        """The error to exit with, or None when there is no contradiction."""
        if not self.contradictions:
            return None
        return OdsError(
            ErrorCode.KEYS_CONTRADICT,
            f"the project's keys and references hold {len(self.contradictions)} contradiction(s)",
            "fix each one; if the warehouse has changed, run `dbt docs generate` first",
        )

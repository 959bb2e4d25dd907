"""The ERD page."""

from pydantic import Field

from ods_engine.results.base import Result
from ods_engine.results.dashboard.shell import Page
from ods_engine.results.erd import Basis, Contradiction, Diagram, GapKind


class RelationshipTest(Result):
    """YAML for a `relationships` test that the project lacks."""

    #: Entities, by id.
    source: str = Field(alias="from")
    from_columns: list[str]
    to: str
    to_columns: list[str]
    #: The file that `snippet` goes in. None beyond loopback.
    add_under: str | None
    snippet: str


class MissingTest(Result):
    """A relationship on the diagram that no test proves."""

    #: As on the diagram, from 1.
    number: int
    kind: GapKind
    #: Entities, by name.
    source: str = Field(alias="from")
    to: str
    basis: Basis
    message: str = Field(serialization_alias="summary")
    #: None when no test can be given.
    suggestion: RelationshipTest | None

    @property
    def yaml(self) -> str | None:
        """The test to add, if one can be given."""
        return self.suggestion.snippet if self.suggestion else None

    @property
    def file(self) -> str | None:
        """The file to add the test to, if it may be shown."""
        return self.suggestion.add_under if self.suggestion else None


class KnownRelationship(Result):
    """A relationship that the project already declares or tests."""

    #: `entity.column`, and the entity that it references.
    source: str = Field(alias="from")
    to: str
    basis: Basis


class Place(Result):
    """Where an entity is drawn: its connected part, its layer in that, and its turn in that."""

    entity: str
    part: int
    layer: int
    order: int


class ErdPage(Page):
    """The diagram of a selection, with its layout and its missing tests."""

    select: list[str]
    depth: int
    all: bool
    inferred: bool
    #: Names in `select` that no entity has, or that several have.
    unknown: list[str]
    ambiguous: list[str]
    #: As `ods erd generate` gives it, except that tests go by their names and handles.
    erd: Diagram
    #: For each relationship of `erd`: its number in `missing`, and whether keys prove its ends.
    numbers: list[int | None]
    proven: list[bool]
    missing: list[MissingTest]
    known: list[KnownRelationship]
    contradictions: list[Contradiction]
    #: In the whole project.
    total_entities: int
    #: Of a large scope, only those nearest to `focus`.
    places: list[Place]
    #: The first selected entity, or else the one with the most relationships.
    focus: str | None

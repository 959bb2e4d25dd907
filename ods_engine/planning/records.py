"""What is remembered about a node. These models are the store's document format."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ods_engine.digests import digest
from ods_engine.results.plan import Reason
from ods_engine.results.run import CheckStatus, ErrorSummary
from ods_engine.sql.names import TableName
from ods_engine.sql.reads import Reads, Statement


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Component(Stored):
    """One named part of a fingerprint. Either digest can prove that it is unchanged."""

    #: Of what dbt would run. None when it was not compiled.
    rendered: str | None = None
    #: Of everything that its compile reads. None when that includes a query or the clock.
    basis: str | None = None

    def same_as(self, other: "Component") -> bool | None:
        """None when it takes a compile to tell."""
        if self.rendered and other.rendered:
            return self.rendered == other.rendered
        if self.basis and other.basis:
            return self.basis == other.basis
        return None


class Fingerprint(Stored):
    algorithm: int
    components: dict[str, Component]

    @property
    def value(self) -> str:
        parts = {name: part.rendered or part.basis for name, part in self.components.items()}
        return digest(self.algorithm, parts)

    def compare(self, recorded: "Fingerprint") -> tuple[list[str], list[str]]:
        """The components that changed, and those that can't be compared."""
        if self.algorithm != recorded.algorithm:
            return ["engine"], []
        verdicts = {
            name: name in self.components
            and name in recorded.components
            and self.components[name].same_as(recorded.components[name])
            for name in self.components | recorded.components
        }
        return (
            [name for name, same in verdicts.items() if same is False],
            [name for name, same in verdicts.items() if same is None],
        )


class Analysis(Stored):
    """What a node's code reads. A part is None when its rendered code was not seen."""

    #: For an incremental model, its incremental branch.
    query: Reads | None = None
    hooks: tuple[Statement, ...] | None = None


Origin = Literal[
    "build",
    "scan",
    "loaded_at_query",
    "loaded_at_field",
    "sources.json",
    "definition",
    "clock",
    "unchecked",
    "none",
]


class Version(Stored):
    """The state of one input. Versions are only ever compared for equality.

    `data` covers the row set and every column. Versions per column can be added beside it.
    """

    origin: Origin
    #: None means unknown, which never equals anything.
    data: str | None = None
    #: Moves when the way the data is made changes. No lag tolerance delays that.
    logic: str | None = None
    #: Why `logic` last moved.
    cause: Literal["code", "full_refresh"] = "code"
    #: Column names and types.
    shape: str | None = None
    #: The object that a view over it is tied to, on warehouses that bind views.
    binding: str | None = None
    loaded_at: str | None = None
    #: When the warehouse was asked, for an input that ODS did not build.
    seen_at: datetime | None = None
    #: Why `data` is unknown.
    why: str | None = None


class CheckResult(Stored):
    status: CheckStatus
    failures: int | None = None
    error: ErrorSummary | None = None


class NodeRecord(Stored):
    node: str
    kind: str
    #: `unsettled` from just before dbt touches the node until its result is known.
    status: Literal["unsettled", "failed", "built"]
    run_id: str
    at: datetime
    #: The environment, when it was named rather than taken from the target.
    environment: str | None = None
    reasons: tuple[Reason, ...] = ()
    #: Its declared parents' ids, and their relations.
    parents: tuple[str, ...] = ()
    parent_relations: tuple[TableName, ...] = ()
    fingerprint: Fingerprint | None = None
    analysis: Analysis = Analysis()
    #: What it consumed, read before it ran. A view contributes itself and all beneath it.
    inputs: dict[str, Version] = {}
    version: Version = Version(origin="none")
    is_view: bool = False
    #: How the relation looked just after the build. None when nobody looked.
    identity: str | None = None
    build_ms: int | None = None
    check: CheckResult | None = None

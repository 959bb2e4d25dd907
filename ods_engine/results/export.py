"""What `ods state export` wrote, and why each node points where it does."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from ods_engine.results.base import Result, SchemaVersion, Target
from ods_engine.results.plan import Evidence

Pointer = Literal["this_target", "upstream", "unchanged"]
#: In the order in which the rules are tried.
PointerReason = Literal[
    "not_deferrable",
    "not_in_project",
    "target_changed",
    "target_unknown",
    "not_built_here",
    "relation_changed",
    "code_changed_since_build",
    "relation_missing",
    "relation_unverified",
    "built_here",
]


class ExportedNode(Result):
    """The target that one node points to in the exported manifest, and why."""

    node: str
    pointer: Pointer
    reason: PointerReason
    message: str
    #: Of the recorded build that the choice rests on.
    run_id: str | None = None
    built_at: datetime | None = None
    changed_components: list[str] = []
    evidence: list[Evidence] = []


class ReasonCount(Result):
    """How many nodes point somewhere for one reason."""

    reason: PointerReason
    pointer: Pointer
    nodes: int


class ExportReport(Result):
    """The files that an export wrote, and the choice that it made for each node."""

    dbt_state: str
    upstream: str
    scope: str
    based_on: int | None
    target: Target
    relations_checked: bool
    manifest_sha256: str
    written: list[str]
    counts: list[ReasonCount]
    nodes: list[ExportedNode]
    warnings: list[str] = Field(default=[], exclude=True)


class ExportDocument(Result):
    """The contents of ods-export.json, which is written beside the exported manifest."""

    schema_version: SchemaVersion = SchemaVersion(major=1, minor=0)
    generated_at: datetime
    snapshot: int | None
    target: Target
    upstream_invocation_id: str | None
    #: Of the manifest.json that it describes.
    manifest_sha256: str
    nodes: list[ExportedNode]

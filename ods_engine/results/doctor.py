"""Whether ODS can work here."""

from typing import Literal

from ods_engine.results.base import Result

CheckupStatus = Literal["ok", "warning", "error", "unknown", "skipped"]


class CheckupEvidence(Result):
    key: str
    value: str
    #: Where the value came from.
    source: str | None = None


class Checkup(Result):
    id: str
    category: str
    provider: str | None
    #: `unknown` couldn't conclude, and `skipped` was not asked for. Neither is a pass.
    status: CheckupStatus
    required: bool
    code: str | None = None
    message: str
    evidence: list[CheckupEvidence] = []
    hint: str | None = None


class CheckupScope(Result):
    project_only: bool = False
    provider: str | None = None
    connect: bool = False


class CheckupReport(Result):
    scope: CheckupScope
    verdict: Literal["healthy", "warnings", "failed"]
    strict: bool
    #: How many checks have each status.
    summary: dict[CheckupStatus, int]
    checks: list[Checkup]
    #: The ids of the checks that make the verdict `failed`.
    failing: list[str] = []

"""What `ods doctor` returns: whether ODS can work here."""

from typing import Literal

from ods_engine.results.base import Result

CheckupStatus = Literal["ok", "warning", "error", "unknown", "skipped"]


class CheckupEvidence(Result):
    """One fact that a check found, such as a version or a path."""

    key: str
    value: str
    #: Where the value came from.
    source: str | None = None


class Checkup(Result):
    """The result of one check of the setup."""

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
    """Which checks were asked for."""

    project_only: bool = False
    provider: str | None = None
    connect: bool = False


class CheckupReport(Result):
    """Every check of the setup, and the verdict on them all."""

    scope: CheckupScope
    verdict: Literal["healthy", "warnings", "failed"]
    strict: bool
    #: How many checks have each status.
    summary: dict[CheckupStatus, int]
    checks: list[Checkup]
    #: The ids of the checks that make the verdict `failed`.
    failing: list[str] = []

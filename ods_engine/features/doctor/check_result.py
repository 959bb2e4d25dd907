"""The outcome of one doctor check, and shorthands for making it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ods_engine.results.doctor import CheckupEvidence, CheckupStatus
from ods_engine.utils.errors import OdsError
from ods_engine.utils.wording import listed

_NAMES_SHOWN = 8
_STATUSES: dict[str, CheckupStatus] = {"E": "error", "W": "warning", "U": "unknown"}


@dataclass(frozen=True)
class DoctorResult:
    """What one check found, with its evidence and, for a problem, its code and a hint."""

    status: CheckupStatus
    message: str
    evidence: Sequence[CheckupEvidence] = ()
    code: str | None = None
    hint: str | None = None


def fact(key: str, value: object, source: str | None = None) -> CheckupEvidence:
    """Makes one line of evidence. `source` says where the value came from."""
    return CheckupEvidence(key=key, value=str(value), source=source)


def ok(message: str, *evidence: CheckupEvidence) -> DoctorResult:
    """Makes the outcome of a check that passed."""
    return DoctorResult("ok", message, evidence)


def finding(code: str, message: str, hint: str | None, *evidence: CheckupEvidence) -> DoctorResult:
    """Makes the outcome for a problem. The letter in its code, as in `ODS-W0206`, is its status."""
    return DoctorResult(_STATUSES[code[4]], message, evidence, str(code), hint)


def from_error(
    error: OdsError, *evidence: CheckupEvidence, code: str | None = None
) -> DoctorResult:
    """Makes the outcome of a check that raised, under `code` if one is given."""
    return finding(code or error.code, error.message, error.hint, *evidence)


def some(names: Iterable[str]) -> str:
    """Lists the first few of these names."""
    return listed(list(names), _NAMES_SHOWN)

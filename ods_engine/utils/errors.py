"""The one exception that ODS raises on purpose, with its stable codes and exit statuses."""

from enum import Enum, IntEnum


class ExitStatus(IntEnum):
    """The exit statuses of the `ods` command."""

    SUCCESS = 0
    FAILURE = 1
    USAGE = 2
    CONFIG = 4
    CHECK_FAILED = 5


class ErrorCode(str, Enum):
    """The documented code of each kind of failure."""

    OUTPUT_FAILED = "ODS-E0001"
    INTERNAL = "ODS-E0002"
    UNKNOWN_LOG_LEVEL = "ODS-E0004"
    MISSING_EXTRA = "ODS-E0005"
    CONFIG_UNREADABLE = "ODS-E0101"
    CONFIG_INVALID = "ODS-E0102"
    PLAINTEXT_SECRET = "ODS-E0103"
    UNKNOWN_PROFILE = "ODS-E0104"
    BROKEN_PLUGIN = "ODS-E0106"
    ARTIFACTS = "ODS-E0201"
    GRAPH_INCONSISTENT = "ODS-E0202"
    UNKNOWN_NAME = "ODS-E0203"
    SERVE_FAILED = "ODS-E0301"
    BAD_REQUEST = "ODS-E0311"
    PROTOCOL_MISMATCH = "ODS-E0312"
    ENGINE_UNAVAILABLE = "ODS-E0313"
    STORE_UNAVAILABLE = "ODS-E0401"
    STATE_CONFLICT = "ODS-E0402"
    STATE_INPUT = "ODS-E0403"
    RUN_FAILED = "ODS-E0404"
    STORE_DAMAGED = "ODS-E0405"
    EXPORT_UNWRITABLE = "ODS-E0406"
    REUSE_DIFFERS = "ODS-E0407"
    DOCTOR_FAILED = "ODS-E0501"
    SELF_TEST_FAILED = "ODS-E0520"
    SELF_TEST_STOPPED = "ODS-E0521"
    HEALTH_FAILED = "ODS-E0701"
    HEALTH_UNRECORDED = "ODS-E0702"
    REVIEW_BLOCKED = "ODS-E0801"
    REVIEW_BASE = "ODS-E0802"
    USAGE_UNREADABLE = "ODS-E0811"
    USAGE_UNAVAILABLE = "ODS-E0812"
    KEYS_CONTRADICT = "ODS-E0821"
    NOT_INSPECTED = "ODS-E0901"
    BAD_NEW_NAME = "ODS-E1001"
    EDIT_INCOMPLETE = "ODS-E1002"
    LANGUAGE_MODEL_FAILED = "ODS-E1003"

    def __str__(self) -> str:
        return self.value


_STATUS_BY_CODE = {
    ErrorCode.UNKNOWN_LOG_LEVEL: ExitStatus.CONFIG,
    ErrorCode.CONFIG_UNREADABLE: ExitStatus.CONFIG,
    ErrorCode.CONFIG_INVALID: ExitStatus.CONFIG,
    ErrorCode.PLAINTEXT_SECRET: ExitStatus.CONFIG,
    ErrorCode.UNKNOWN_PROFILE: ExitStatus.CONFIG,
    ErrorCode.UNKNOWN_NAME: ExitStatus.USAGE,
    ErrorCode.BROKEN_PLUGIN: ExitStatus.CONFIG,
    ErrorCode.REUSE_DIFFERS: ExitStatus.CHECK_FAILED,
    ErrorCode.SELF_TEST_FAILED: ExitStatus.CHECK_FAILED,
    ErrorCode.HEALTH_FAILED: ExitStatus.CHECK_FAILED,
    ErrorCode.REVIEW_BLOCKED: ExitStatus.CHECK_FAILED,
    ErrorCode.KEYS_CONTRADICT: ExitStatus.CHECK_FAILED,
    ErrorCode.BAD_NEW_NAME: ExitStatus.USAGE,
    ErrorCode.EDIT_INCOMPLETE: ExitStatus.CHECK_FAILED,
}


class OdsError(Exception):
    """A failure the user can act on: `message` names the cause and `hint` the fix."""

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        hint: str | None = None,
        exit_status: ExitStatus | None = None,
    ) -> None:
        super().__init__(code, message, hint, exit_status)
        self.code = code
        self.message = message
        self.hint = hint
        self.exit_status = exit_status or _STATUS_BY_CODE.get(code, ExitStatus.FAILURE)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" + (f" ({self.hint})" if self.hint else "")

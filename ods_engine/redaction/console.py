"""dbt's own lines, made safe to pass on: they reach terminals and orchestrators' logs."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ods_engine.redaction.known_values import KnownValues

if TYPE_CHECKING:
    from ods_engine.project.graph import Project

_STAMP = re.compile(r"(?:\d\d:\d\d:\d\d(?:\.\d+)? (?:\[\w+ *\] \[[^\]]*\]:)?)? *")
#: dbt's account of its progress. It holds only names and counts, and it ends an error.
_PROGRESS = re.compile(
    r"(?:Batch )?\d+ of \d+ [A-Z].*\]$|Running with dbt=|Registered adapter: |Done\. PASS="
    r"|Found (\d+ [a-z ]+, )*\d+ macros?(, \d+ [a-z ]+)*$|Concurrency: \d+ threads \(target="
    r"|Finished running .*in \d+ hours .* seconds \([\d.]+s\)\.$"
    r"|Completed (successfully|with \d+ (error|warning).*:)$"
)
_ERROR = re.compile(
    r"(?:[A-Z][a-z]+ )+Error\b|Failure in |Encountered an error|Unhandled error|Internal error"
    r"|Traceback \(most|Exception|\S+ failed, error:|.*(?:error|exception) (?:while|occurred|:)"
    r"|\w+ adapter: .*(?i:error|fail)|(?:\w+\.)*\w+(?:Error|Exception): "
)
#: The lines around an error's message.
_FRAME = re.compile(
    r"(?:(?:[A-Z][a-z]+ )+Error|Failure|Warning)(?: in [\w ]+ \S+(?: \([^()]*\))?)?$"
    r"|compiled [cC]ode at \S+$|Got \d+ results?, configured to (fail|warn) if [!<>=]+ ?\d+$"
    r"|> (in macro|called by) [\w ]+ \([^()]*\)$|File \"[^\"]+\.py\", line \d+, in \S+$"
    r"|select \* from \S+_dbt_test__audit\S+$|Error encountered in \S+$"
)
_TEST_ID = re.compile(r"(?<![\w.])test\.\w+\.\w+(?:\.[0-9a-f]{10})?")
_LONG_NAME = re.compile(r"\b[^\W_]*_\w+")
_PLAIN_ARGUMENTS = {"model", "column_name"}
_MESSAGE_KEYS = {"msg", "message", "exc", "exc_info", "error", "base_msg", "stack_trace"}


def without_test_ids(text: str) -> str:
    """A test's id can hold the values that it accepts, so its handle stands for it."""
    return _TEST_ID.sub(lambda m: "check-" + hashlib.sha256(m[0].encode()).hexdigest()[:12], text)


class Console:
    def __init__(self, known: KnownValues, scrub: Callable[[str], str]) -> None:
        self.project: Project | None = None
        self._known = known
        self._scrub = scrub
        self._is_in_error = False
        self._test_names: dict[str, str] | None = None

    def redact(self, line: str) -> str:
        if line.startswith('{"'):
            with suppress(ValueError, RecursionError, KeyError, TypeError):
                event = json.loads(line)
                return json.dumps(self._redact_json(event, event["info"]["level"] == "error"))
        stamp = _STAMP.match(line)
        assert stamp is not None
        return stamp[0] + self._redact_text(line[stamp.end() :])

    def _redact_text(self, text: str) -> str:
        if _PROGRESS.match(text):
            # After a count of errors comes the message of each failure.
            self._is_in_error = re.match(r"Completed with [1-9]\d* error", text) is not None
            return self._without_arguments(text)
        if _ERROR.match(text):
            self._is_in_error = True
        if self._is_in_error and text and not _FRAME.match(text):
            return self._scrub(self._without_arguments(text))
        return self._without_arguments(self._known.hide(text))

    def _redact_json(self, value: Any, is_error: bool, key: str = "") -> Any:
        """One event of `--log-format json`."""
        if isinstance(value, dict):
            return {name: self._redact_json(item, is_error, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._redact_json(item, is_error, key) for item in value]
        if not isinstance(value, str):
            return value
        if key not in _MESSAGE_KEYS:
            return self._without_arguments(self._known.hide(value))
        self._is_in_error = is_error
        return "\n".join(self.redact(line) for line in value.splitlines())

    def _without_arguments(self, text: str) -> str:
        """dbt names a generic test after its arguments."""
        text = without_test_ids(text)
        if self._test_names is None and self.project is not None:
            self._test_names = _revealing_names(self.project)
        names = self._test_names
        return _LONG_NAME.sub(lambda match: names.get(match[0], match[0]), text) if names else text


def _revealing_names(project: "Project") -> dict[str, str]:
    return {
        name: f"[{project.label(test)}]"
        for test in project.of_kind("test")
        if test.test_metadata.get("kwargs", {}).keys() - _PLAIN_ARGUMENTS
        or not str(test.column_name or "_").isidentifier()
        for name in (test.name, str(test.alias))
    }

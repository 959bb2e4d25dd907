"""Takes values, SQL and secrets out of dbt's output, its errors and compiled SQL."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ods_engine.redaction.known_values import HIDDEN, KnownValues, without_test_ids
from ods_engine.redaction.project_text import ProjectText

if TYPE_CHECKING:
    from ods_engine.project.graph import Project
    from ods_engine.project.node import Node
    from ods_engine.redaction.error_lines import ErrorScrubber
    from ods_engine.results.run import ErrorSummary

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MAX_CHARS = 300
_HEADER = re.compile(r"((?:[A-Z][a-z]+ )+Error)(?: in ([\w ]+?) (\S+)(?: \((.*)\))?)?:?")
_FILE = re.compile(r"Error encountered in (?:.*[/\\])?([\w.-]+)")
_KIND = re.compile(r"((?:[A-Z][A-Za-z]+ |of )*[A-Za-z]*(?:Error|Exception)):")
_NOISE = re.compile(r"(Encountered an error|Python model failed|Runtime Error|Traceback).*:?$")
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w*(?:Error|Exception)\b.*)")
#: A warehouse may say where on one line, and what on the next.
_CONTINUES = re.compile(r"(:|at position \d+|[-:] Runtime Error)$")
_LINE = re.compile(r"^LINE (\d{1,6}):|error line (\d{1,6}) at| \[(\d{1,6}):\d+\]", re.MULTILINE)
_STAMP = re.compile(r"(?:\d\d:\d\d:\d\d(?:\.\d+)? (?:\[\w+ *\] \[[^\]]*\]:)?)? *")
#: dbt's account of its progress. It holds only names and counts, and it ends an error.
_PROGRESS = re.compile(
    r"(?:Batch )?\d+ of \d+ [A-Z].*\]$|Running with dbt=|Registered adapter: |Done\. PASS="
    r"|Found (\d+ [a-z ]+, )*\d+ macros?(, \d+ [a-z ]+)*$|Concurrency: \d+ threads \(target="
    r"|Finished running .*in \d+ hours .* seconds \([\d.]+s\)\.$"
    r"|Completed (successfully|with \d+ (error|warning).*:)$|=+ Execution Summary =+$"
)
_ERROR = re.compile(
    r"(?:[A-Z][a-z]+ )+Error\b|Failure in |Encountered an error|Unhandled error|Internal error"
    r"|Traceback \(most|Exception|\S+ failed, error:|.*(?:error|exception) (?:while|occurred|:)"
    r"|\w+ adapter: .*(?i:error|fail)|(?:\w+\.)*\w+(?:Error|Exception): |\[error\] "
)
#: The lines around an error's message.
_FRAME = re.compile(
    r"(?:(?:[A-Z][a-z]+ )+Error|Failure|Warning)(?: in [\w ]+ \S+(?: \([^()]*\))?)?$"
    r"|compiled [cC]ode at \S+$|Got \d+ results?, configured to (fail|warn) if [!<>=]+ ?\d+$"
    r"|> (in macro|called by) [\w ]+ \([^()]*\)$|File \"[^\"]+\.py\", line \d+, in \S+$"
    r"|select \* from \S+_dbt_test__audit\S+$|Error encountered in \S+$"
    r"|\[error\] \[\w+ \(dbt\d+\)\]: (?:[A-Z][a-z]+ )+Error in [\w ]+ \S+ \([^()]*\)$"
)
_LONG_NAME = re.compile(r"\b[^\W_]*_\w+")
_PLAIN_ARGUMENTS = {"model", "column_name"}
_MESSAGE_KEYS = {"msg", "message", "exc", "exc_info", "error", "base_msg", "stack_trace"}


def without_colours(text: str) -> str:
    """Removes a terminal's colour codes."""
    return _COLOUR.sub("", text)


class Redactor:
    """Makes the text of one run safe to show, store or send.

    It has a method for each kind of text.
    """

    def __init__(
        self, cli_vars: Mapping[str, Any], env: Mapping[str, str], project_dir: Path | None = None
    ) -> None:
        self._text = ProjectText(project_dir)
        self._known = KnownValues(cli_vars, env, self._text)
        self._environment = KnownValues({}, env, self._text)
        self._relation_parts: set[str] = set()
        self._output = _OutputFilter(self._known, lambda line: self._scrubber.scrub(line))
        #: The summary behind each text that `line` has returned.
        self.said: dict[str, ErrorSummary] = {}

    def learn(self, project: "Project") -> None:
        """Takes in the parsed project: its relations now keep their names, and its tests lose their
        arguments.
        """
        self._output.project = project
        self._relation_parts.update(
            part.lower() for node in project.nodes.values() for part in _relation(node)
        )

    def output(self, line: str) -> str:
        """Redacts one line that dbt printed.

        Pass the lines in order, since an error spans several.
        """
        try:
            return self._output.redact(line)
        except Exception:
            # If the reader of dbt's output died, dbt would too.
            return HIDDEN

    def summary(self, text: str | None) -> "ErrorSummary":
        """Reduces an error message of dbt to its kind, its line number and one redacted line."""
        from ods_engine.results.run import ErrorSummary  # pydantic is slow to import.

        lines = [line.strip() for line in without_colours(text or "").splitlines() if line.strip()]
        is_traceback = any(line.startswith("Traceback (most recent") for line in lines[:4])
        outer_kind = file = None
        while lines and ((header := _HEADER.fullmatch(lines[0])) or _NOISE.match(lines[0])):
            if header:
                outer_kind = outer_kind or header[1]
                file = file or (header[4] if header[2] != "test" else None)
            lines.pop(0)
        file = file or next((m[1] for line in lines if (m := _FILE.fullmatch(line))), None)
        reported = _LINE.search("\n".join(lines))
        if is_traceback:
            raised = (match[1] for line in reversed(lines) if (match := _EXCEPTION.fullmatch(line)))
            lines = [next(raised, "Exception")]
        first = lines[0] if lines else outer_kind or "dbt gave no message"
        if _CONTINUES.search(first) and len(lines) > 1:
            first += " " + lines[1]
        message = self._scrubber.scrub(first)
        if file and not self._text.has_file(file):
            file = self._known.hide(file)
        kind = _KIND.match(message)
        return ErrorSummary(
            kind=kind[1] if kind else outer_kind,
            outer_kind=outer_kind if kind else None,
            message=message[:_MAX_CHARS] + (f" ({file})" if file else ""),
            line=int(reported[reported.lastindex or 0]) if reported else None,
        )

    def line(self, text: str | None) -> str:
        """The message of `summary` alone. The rest is kept in `said`."""
        summary = self.summary(text)
        self.said[summary.message] = summary
        return summary.message

    def sql(self, text: str) -> str:
        """Compiled SQL without its vars, or any environment variable that the project names."""
        return self._environment.hide(self._known.hide_everywhere(text, numbers=True))

    def outbound(self, text: str) -> str:
        """Any text, without vars, credentials, or variables that the project names."""
        return self._environment.hide(self.message(text))

    def message(self, text: str) -> str:
        """One of ODS's own messages, made fit to send to another system.

        Numbers stay: dbt's part of it has already lost its own, and the rest are counts.
        """
        return self._known.hide_everywhere(without_test_ids(text), numbers=False)

    @cached_property
    def _scrubber(self) -> "ErrorScrubber":
        from ods_engine.redaction.error_lines import ErrorScrubber  # Only an error needs it.

        return ErrorScrubber(self._text, self._known, self._relation_parts)


def _relation(node: "Node") -> tuple[str, ...]:
    """A test's table is named after its arguments."""
    return () if node.is_test else node.relation or ()


class _OutputFilter:
    """Follows dbt's output.

    Lines of an error are scrubbed word by word; others lose known values.
    """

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

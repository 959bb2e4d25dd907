"""dbt's error messages and output without the values, SQL and secrets that they can quote."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ods_engine.dbt.invocation import HIDDEN
from ods_engine.dbt.process import without_colours
from ods_engine.redaction.console import Console
from ods_engine.redaction.known_values import KnownValues
from ods_engine.redaction.project_text import ProjectText
from ods_engine.results.run import ErrorSummary

if TYPE_CHECKING:
    from ods_engine.project.graph import Project
    from ods_engine.project.node import Node
    from ods_engine.redaction.error_lines import Scrubber

_MAX_CHARS = 300
_HEADER = re.compile(r"((?:[A-Z][a-z]+ )+Error)(?: in ([\w ]+?) (\S+)(?: \((.*)\))?)?:?")
_FILE = re.compile(r"Error encountered in (?:.*[/\\])?([\w.-]+)")
_KIND = re.compile(r"((?:[A-Z][A-Za-z]+ |of )*[A-Za-z]*(?:Error|Exception)):")
_NOISE = re.compile(r"(Encountered an error|Python model failed|Runtime Error|Traceback).*:?$")
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w*(?:Error|Exception)\b.*)")
#: Snowflake says where on one line, and what on the next.
_CONTINUES = re.compile(r"(:|at position \d+|[-:] Runtime Error)$")
_LINE = re.compile(r"^LINE (\d{1,6}):|error line (\d{1,6}) at| \[(\d{1,6}):\d+\]", re.MULTILINE)


class Redactor:
    def __init__(
        self, cli_vars: Mapping[str, Any], env: Mapping[str, str], project_dir: Path | None = None
    ) -> None:
        self._text = ProjectText(project_dir)
        self._known = KnownValues(cli_vars, env, self._text)
        self._places: set[str] = set()
        self._console = Console(self._known, lambda line: self._scrubber.scrub(line))
        #: The summary behind each text that `line` has returned.
        self.said: dict[str, ErrorSummary] = {}

    def learn(self, project: "Project") -> None:
        """From now on, its relations keep their names, and its tests lose their arguments."""
        self._console.project = project
        self._places.update(
            part.lower() for node in project.nodes.values() for part in _relation(node)
        )

    def output(self, line: str) -> str:
        """Takes the lines that dbt prints, in their order."""
        try:
            return self._console.redact(line)
        except Exception:
            # If the reader of dbt's output died, dbt would too.
            return HIDDEN

    def summary(self, text: str | None) -> ErrorSummary:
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
        summary = self.summary(text)
        self.said[summary.message] = summary
        return summary.message

    @cached_property
    def _scrubber(self) -> "Scrubber":
        from ods_engine.redaction.error_lines import Scrubber  # Only an error needs it.

        return Scrubber(self._text, self._known, self._places)


def _relation(node: "Node") -> tuple[str, ...]:
    """A test's table is named after its arguments."""
    return () if node.is_test else node.relation or ()

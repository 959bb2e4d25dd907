"""dbt's error messages without the values, SQL and secrets that they can quote."""

import re
from collections.abc import Mapping
from typing import Any

from ods_engine.dbt.invocation import HIDDEN
from ods_engine.dbt.process import without_colours
from ods_engine.planning.templates import strings_in
from ods_engine.results.run import ErrorSummary

_MAX_CHARS = 300
_HEADER = re.compile(r"((?:[A-Z][a-z]+ )+Error)(?: in (\w+) (\S+)(?: \((.*)\))?)?:?")
_FILE = re.compile(r"Error encountered in (?:.*[/\\])?([\w.-]+)")
_KIND = re.compile(r"((?:[A-Z][A-Za-z]+ )*[A-Za-z]*(?:Error|Exception)):")
#: dbt's own phrases that quote the name of something in the project, never data.
_NAMING = re.compile(
    r"(named|not provided:|no attribute|namespace:|"
    r"Required var|profile|target|[Mm]odel|[Tt]est|macro|package) $|at path \S*\[$"
)
_NAME = re.compile(r"""['"][\w.\-/]+['"]""")
_VALUE = re.compile(
    r"""(?<!\w)'.*?(?:'(?![\w'])|$)|".*?(?:"(?!\w)|$)|`.*?(?:`|$)"""
    r"|(?<==)\(.*\)|\{.*|(?<![\w.])\d[\w.:-]*"
)
_SQL = re.compile(r"\b(select\b.*\bfrom|insert into|LINE \d|Failing row)\b.*", re.IGNORECASE)
_NOISE = re.compile(r"(Encountered an error|Python model failed|Runtime Error|Traceback).*:?$")


class Redactor:
    def __init__(self, cli_vars: Mapping[str, Any], env: Mapping[str, str]) -> None:
        secrets = [value for name, value in env.items() if name.startswith("DBT_ENV_SECRET")]
        values = {value for value in (*strings_in(cli_vars), *secrets) if value.strip()}
        # A short value is hidden only as a whole word, or it would shred every message.
        patterns = [
            re.escape(value) if len(value) > 3 else rf"(?<!\w){re.escape(value)}(?!\w)"
            for value in sorted(values, key=len, reverse=True)
        ]
        self._known = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def summary(self, text: str | None) -> ErrorSummary:
        lines = [line.strip() for line in without_colours(text or "").splitlines() if line.strip()]
        outer_kind = file = None
        while lines and ((header := _HEADER.fullmatch(lines[0])) or _NOISE.match(lines[0])):
            if header:
                outer_kind = outer_kind or header[1]
                file = file or (header[4] if header[2] != "test" else None)
            lines.pop(0)
        file = file or next((m[1] for line in lines if (m := _FILE.fullmatch(line))), None)
        first = lines[0][:2000] if lines else outer_kind or "dbt gave no message"
        if first.endswith(":") and len(lines) > 1:
            first += " " + lines[1][:2000]
        # Known values go first: a quote inside one would end its removal early.
        first = _SQL.sub(HIDDEN, self._known.sub("\0", first))
        message = _VALUE.sub(_hide_unless_name, first).replace("\0", HIDDEN)
        kind = _KIND.match(message)
        return ErrorSummary(
            kind=kind[1] if kind else outer_kind,
            outer_kind=outer_kind if kind else None,
            message=message[:_MAX_CHARS] + (f" ({file})" if file else ""),
        )

    def line(self, text: str | None) -> str:
        return self.summary(text).message


def _hide_unless_name(match: re.Match[str]) -> str:
    is_name = _NAME.fullmatch(match[0]) and (
        _NAMING.search(match.string[: match.start()])
        or match.string[match.end() :].startswith((" is undefined", " is a required property"))
    )
    return match[0] if is_name else HIDDEN

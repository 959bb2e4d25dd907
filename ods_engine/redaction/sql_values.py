"""Keeps values that must not leave the machine out of compiled SQL and error messages."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ods_engine.dbt.invocation import HIDDEN
from ods_engine.project.jinja_reach import strings_in
from ods_engine.redaction.console import without_test_ids
from ods_engine.redaction.known_values import KnownValues
from ods_engine.redaction.project_text import ProjectText

_SECRET_NAME = re.compile(r"(?i)secret|token|passw|passphrase|credential|_key\b|_dsn\b")
#: A shorter value under such a name is a switch, such as `USE_TOKEN=true`.
_MIN_SECRET_CHARS = 6


class Masker:
    def __init__(
        self, cli_vars: Mapping[str, Any], env: Mapping[str, str], project_dir: Path | None = None
    ) -> None:
        self._rendered = KnownValues({}, env, ProjectText(project_dir))
        secrets = [
            value
            for name, value in env.items()
            if name.startswith("DBT_ENV_SECRET")
            or (_SECRET_NAME.search(name) and len(value) >= _MIN_SECRET_CHARS)
        ]
        self._in_sql = _finder([*_scalars(cli_vars), *secrets])
        # dbt's part of a message has already lost its numbers, and the rest are counts.
        self._in_messages = _finder([*strings_in(cli_vars), *secrets])

    def sql(self, text: str) -> str:
        return self._rendered.hide(self._in_sql.sub(HIDDEN, text).replace("\0", ""))

    def message(self, text: str) -> str:
        """A test's id can hold the values that it accepts, so its handle stands for it."""
        return self._in_messages.sub(HIDDEN, without_test_ids(text)).replace("\0", "")


def _finder(values: list[str]) -> re.Pattern[str]:
    quotes = ("'", "''", "\\'")
    forms = {value.replace("'", quote) for value in values if value.strip() for quote in quotes}
    patterns = map(_pattern, sorted(forms, key=len, reverse=True))
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _pattern(value: str) -> str:
    # A short value is hidden only as a whole word, or nothing readable would be left.
    return re.escape(value) if len(value) > 3 else rf"(?<!\w){re.escape(value)}(?!\w)"


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _scalars(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)

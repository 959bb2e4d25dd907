"""The values that a run was given: its vars, and the environment variables that it can render."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from ods_engine.dbt.invocation import HIDDEN
from ods_engine.failures.project_text import ProjectText

#: Stands for a removed value while a text is worked on. No punctuation in it can confuse a parser.
MARK = "\0"
_SECRET_NAME = re.compile(r"(?i)secret|token|passw|passphrase|credential|_key\b|_dsn\b")
#: A shorter value of a variable is a switch or a target's name, and a shorter number is a count.
_MIN_VARIABLE_CHARS = 6
_MIN_NUMBER_CHARS = 4
_PLACES = {"HOME", "PWD", "OLDPWD", "TMPDIR", "VIRTUAL_ENV"}


class KnownValues:
    def __init__(
        self, cli_vars: Mapping[str, Any], env: Mapping[str, str], project: ProjectText
    ) -> None:
        self._vars = cli_vars
        self._env = env
        self._project = project
        self._is_rendered: dict[str, bool] = {}

    def hide(self, text: str) -> str:
        return self.mark(text).replace(MARK, HIDDEN)

    def mark(self, text: str) -> str:
        """The project's files are read only if the text holds some variable's value."""
        folded = text.lower()
        found = {value for value in self._certain if value in folded}
        found.update(
            value for name, value in self._possible if value in folded and self._renders(name)
        )
        if not found:
            return text
        # A short value is hidden only as a whole word, or it would shred every message.
        patterns = [
            re.escape(value) if len(value) > 3 else rf"(?<!\w){re.escape(value)}(?!\w)"
            for value in sorted(found, key=len, reverse=True)
        ]
        return re.sub("|".join(patterns), MARK, text, flags=re.IGNORECASE)

    def _renders(self, name: str) -> bool:
        if name not in self._is_rendered:
            is_secret = _SECRET_NAME.search(name) is not None
            self._is_rendered[name] = is_secret or self._project.mentions(name)
        return self._is_rendered[name]

    @cached_property
    def _certain(self) -> set[str]:
        secrets = [value for name, value in self._env.items() if name.startswith("DBT_ENV_SECRET")]
        return {form for value in (*_values(self._vars), *secrets) for form in _forms(value)}

    @cached_property
    def _possible(self) -> list[tuple[str, str]]:
        return [
            (name, form)
            for name, value in self._env.items()
            if name not in _PLACES
            for form in _forms(value)
            if len(form) >= _MIN_VARIABLE_CHARS
        ]


def _forms(value: str) -> set[str]:
    """dbt's output comes a line at a time, and SQL or JSON may have escaped a quote."""
    lines = {line.strip().lower() for line in value.splitlines()} - {""}
    escapes = (("'", "'"), ("'", "''"), ("'", "\\'"), ('"', '\\"'))
    return {line.replace(*escape) for line in lines for escape in escapes}


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _values(item)
    elif isinstance(value, str):
        yield value
    elif not isinstance(value, bool | None) and len(str(value)) >= _MIN_NUMBER_CHARS:
        yield str(value)

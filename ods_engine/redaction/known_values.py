"""The values that a run was given: its vars, and the environment variables that it can render."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from ods_engine.dbt.invocation import HIDDEN
from ods_engine.redaction.project_text import ProjectText

#: Stands for a removed value while a text is worked on. No punctuation in it can confuse a parser.
MARK = "\0"
_SECRET_NAME = re.compile(r"(?i)secret|token|passw|passphrase|credential|_key\b|_dsn\b")
#: A shorter value of a variable is a switch or a target's name, and one digit is a count.
_MIN_VARIABLE_CHARS = 6
_MIN_NUMBER_CHARS = 2
_MAX_NAME_CHARS = 255
_WORD_PART = re.compile(r"\w*")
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

    def mark(self, text: str, *, spare_words: bool = False) -> str:
        """`spare_words` leaves a value such as `table` where it is a plain word of an error.

        The project's files are read only if the text holds some value.
        """
        folded = text.lower()
        found = {value for value in self.certain if value in folded}
        found.update(
            value for name, value in self.variables if value in folded and self.can_render(name)
        )
        if not found:
            return text
        # A short value is hidden only as a whole word, or it would shred every message.
        patterns = [
            re.escape(value) if len(value) > 3 else rf"(?<!\w){re.escape(value)}(?!\w)"
            for value in sorted(found, key=len, reverse=True)
        ]
        return re.sub(
            "|".join(patterns),
            lambda match: match[0] if self._is_chance(match, spare_words) else MARK,
            text,
            flags=re.IGNORECASE,
        )

    def _is_chance(self, match: re.Match[str], spare_words: bool) -> bool:
        """The var `prod` is not what put `product_id` in a message."""
        from ods_engine.redaction.vocabulary import is_error_word  # Seldom needed.

        text, (start, end) = match.string, match.span()
        left = text[max(0, start - _MAX_NAME_CHARS) : start]
        before, after = _word_part(left[::-1])[::-1], _word_part(text[end : end + _MAX_NAME_CHARS])
        if not before and not after:
            return spare_words and not left.endswith(("'", '"', "`")) and is_error_word(match[0])
        word = f"{before}{match[0]}{after}".lower()
        return is_error_word(word) or self._project.has_name(word)

    def can_render(self, name: str) -> bool:
        """Whether the project names this environment variable, or it looks like a credential."""
        if name not in self._is_rendered:
            is_secret = _SECRET_NAME.search(name) is not None
            self._is_rendered[name] = is_secret or self._project.mentions(name)
        return self._is_rendered[name]

    @cached_property
    def certain(self) -> set[str]:
        """The values of the vars, and of dbt's secret variables."""
        secrets = [value for name, value in self._env.items() if name.startswith("DBT_ENV_SECRET")]
        values = (*leaves(list(self._vars.values())), *secrets)
        return {form for value in values for form in _forms(value)}

    @cached_property
    def variables(self) -> list[tuple[str, str]]:
        """(name, value) for the environment variables that are long enough to matter."""
        return [
            (name, form)
            for name, value in self._env.items()
            if name not in _PLACES
            for form in _forms(value)
            if len(form) >= _MIN_VARIABLE_CHARS
        ]


def _word_part(text: str) -> str:
    return match[0] if (match := _WORD_PART.match(text)) else ""


def _forms(value: str) -> set[str]:
    """dbt's output comes a line at a time, and SQL, JSON or Python may have escaped it."""
    lines = {line.strip() for line in value.splitlines()} - {""}
    lines |= {write(line)[1:-1] for line in lines for write in (json.dumps, repr)}
    escapes = (("'", "'"), ("'", "''"), ("'", "\\'"), ('"', '\\"'))
    return {line.replace(*escape).lower() for line in lines for escape in escapes}


def leaves(value: Any) -> Iterator[str]:
    """The texts and numbers in a var, at any depth."""
    if isinstance(value, Mapping):
        # Inside a var, a key can be data too, such as a customer's name.
        yield from (str(key) for key in value if len(str(key)) >= _MIN_VARIABLE_CHARS)
        yield from leaves(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, str):
        yield value
    elif not isinstance(value, bool | None) and len(str(value)) >= _MIN_NUMBER_CHARS:
        yield str(value)

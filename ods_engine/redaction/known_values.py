"""Collects the values to hide, which are a run's vars and environment, and finds them in text."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from ods_engine.redaction.project_text import ProjectText

#: What a reader sees in place of a value.
HIDDEN = "[value removed]"
#: Stands for a removed value while a text is worked on. No punctuation in it can confuse a parser.
MARK = "\0"
_DBT_SECRET = "DBT_ENV_SECRET"
_SECRET_NAME = re.compile(r"(?i)secret|token|passw|passphrase|credential|_key\b|_dsn\b")
#: A shorter value of a variable is a switch or a target's name, and one digit is a count.
_MIN_VARIABLE_CHARS = 6
_MIN_NUMBER_CHARS = 2
_MAX_NAME_CHARS = 255
_WORD_PART = re.compile(r"\w*")
_TEST_ID = re.compile(r"(?<![\w.])test\.\w+\.\w+(?:\.[0-9a-f]{10})?")
_FOLDER_VARIABLES = {"HOME", "PWD", "OLDPWD", "TMPDIR", "VIRTUAL_ENV"}


class KnownValues:
    """The values of a run's vars, its secrets, and the variables that its project can render."""

    def __init__(
        self, cli_vars: Mapping[str, Any], env: Mapping[str, str], project: ProjectText
    ) -> None:
        self._vars = cli_vars
        self._env = env
        self._project = project
        self._is_rendered: dict[str, bool] = {}

    def hide(self, text: str) -> str:
        """Replaces each value in the text, unless it is part of a known word by chance."""
        return self.mark(text).replace(MARK, HIDDEN)

    def mark(self, text: str, *, spare_words: bool = False) -> str:
        """Like `hide`, but leaves `MARK` in each value's place.

        `spare_words` leaves a value such as `table` where it is a plain word of an error.

        The project's files are read only if the text holds some value.
        """
        folded = text.lower()
        found = {value for value in self.certain if value in folded}
        found.update(
            value for name, value in self.variables if value in folded and self.can_render(name)
        )
        if not found:
            return text
        return _pattern(found).sub(
            lambda match: match[0] if self._is_chance(match, spare_words) else MARK, text
        )

    def hide_everywhere(self, text: str, *, numbers: bool) -> str:
        """Hides each var and credential even inside a name, for text that leaves the machine."""
        pattern = self._strict_patterns[numbers]
        return pattern.sub(HIDDEN, text).replace(MARK, "")

    @cached_property
    def _strict_patterns(self) -> dict[bool, re.Pattern[str]]:
        """One that finds the vars that are numbers, and one that doesn't."""
        credentials = [
            value
            for name, value in self._env.items()
            if name.startswith(_DBT_SECRET)
            or (_SECRET_NAME.search(name) and len(value) >= _MIN_VARIABLE_CHARS)
        ]
        values = [*_scalars(list(self._vars.values()), keys=False), *credentials]
        return {
            numbers: _pattern(
                str(value).replace("'", quote)
                for value in values
                if (numbers or isinstance(value, str)) and str(value).strip()
                for quote in ("'", "''", "\\'")
            )
            for numbers in (True, False)
        }

    def _is_chance(self, match: re.Match[str], spare_words: bool) -> bool:
        """The var `prod` is not what put `product_id` in a message."""
        from ods_engine.redaction.error_patterns import is_error_word  # Seldom needed.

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
        secrets = [value for name, value in self._env.items() if name.startswith(_DBT_SECRET)]
        values = (*leaves(list(self._vars.values())), *secrets)
        return {form for value in values for form in _forms(value)}

    @cached_property
    def variables(self) -> list[tuple[str, str]]:
        """(name, value) for the environment variables that are long enough to matter."""
        return [
            (name, form)
            for name, value in self._env.items()
            if name not in _FOLDER_VARIABLES
            for form in _forms(value)
            if len(form) >= _MIN_VARIABLE_CHARS
        ]


def without_test_ids(text: str) -> str:
    """Replaces each test's id by its handle, since an id can hold the values that it accepts."""
    return _TEST_ID.sub(lambda m: "check-" + hashlib.sha256(m[0].encode()).hexdigest()[:12], text)


def _pattern(values: Iterable[str]) -> re.Pattern[str]:
    """Finds any of the values. A short one counts only as a whole word, or it would shred text."""
    patterns = (
        re.escape(value) if len(value) > 3 else rf"(?<!\w){re.escape(value)}(?!\w)"
        for value in sorted(set(values), key=len, reverse=True)
    )
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _word_part(text: str) -> str:
    return match[0] if (match := _WORD_PART.match(text)) else ""


def _forms(value: str) -> set[str]:
    """dbt's output comes a line at a time, and SQL, JSON or Python may have escaped it."""
    lines = {line.strip() for line in value.splitlines()} - {""}
    lines |= {write(line)[1:-1] for line in lines for write in (json.dumps, repr)}
    escapes = (("'", "'"), ("'", "''"), ("'", "\\'"), ('"', '\\"'))
    return {line.replace(*escape).lower() for line in lines for escape in escapes}


def leaves(value: Any) -> Iterator[str]:
    """The texts in a var, at any depth, and the numbers that are too long to be a count."""
    for each in _scalars(value, keys=True):
        if isinstance(each, str) or len(str(each)) >= _MIN_NUMBER_CHARS:
            yield str(each)


def _scalars(value: Any, *, keys: bool) -> Iterator[object]:
    if isinstance(value, Mapping):
        if keys:  # Inside a var, a key can be data too, such as a customer's name.
            yield from (str(key) for key in value if len(str(key)) >= _MIN_VARIABLE_CHARS)
        yield from _scalars(list(value.values()), keys=keys)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _scalars(item, keys=keys)
    elif not isinstance(value, bool | None):
        yield value

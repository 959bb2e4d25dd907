"""Keeps vars and secrets out of the names and types of columns, which ODS stores.

A name that holds one gives way to a keyed stand-in as soon as the catalog has been read. The
stand-in changes whenever the name does, so it serves every comparison.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.project.project_files import load_settings
from ods_engine.redaction.known_values import KnownValues, leaves
from ods_engine.redaction.project_text import ProjectText
from ods_engine.utils.digests import STAND_IN, keyed_digest

Columns = tuple[tuple[str, str], ...]

#: A shorter value, such as `id` or `1`, is in too many names by chance.
_MIN_CHARS = 4
#: A shorter value counts only as whole words of a name: `prod` is not in `product`.
_MIN_CHARS_INSIDE_A_WORD = 8
#: A warehouse may cut a longer name off, perhaps in the middle of a value.
_CUT_AT_BYTES = 60
_STAND_INS = re.compile(rf"{STAND_IN}[0-9a-f]{{16}}")
_LITERAL = re.compile(r"(?<!\w)'.*'(?!\w)", re.DOTALL)
#: In a type: an enum's label, or the name of a field.
_MEMBER = re.compile(
    r"""(?<=')(?<![^(, ]')(?:[^']|'')+(?='[,)])"""
    r"""|(?:(?<=[(<,])|(?<=, ))(?:"(?:[^"]|"")+"|`[^`]+`|\w+)(?=[ :]+[A-Za-z"])"""
)


class HiddenNames:
    """Swaps the column names that hold a value for stand-ins, and back."""

    def __init__(self, settings: Settings, cli_vars: Mapping[str, Any], key: bytes) -> None:
        self._settings, self._vars, self._key = settings, cli_vars, key
        self._text = ProjectText(settings.project_dir)
        self._known = KnownValues({}, settings.env, self._text)
        self._holds_value_by_name: dict[str, bool] = {}
        self._remembered: set[str] = set()
        self._real_names: dict[str, str] = {}

    def columns(self, columns: Columns) -> Columns:
        """These (name, type) pairs, with a stand-in for each part that holds a value."""
        return tuple((self.name(name), self.type(type_)) for name, type_ in columns)

    def name(self, name: str) -> str:
        """The name, or its stand-in if it holds a value."""
        if name not in self._holds_value_by_name:
            is_suspect = bool(_LITERAL.search(name)) or self._holds_value(name)
            self._holds_value_by_name[name] = is_suspect and not _STAND_INS.fullmatch(name)
        if not (self._holds_value_by_name[name] or self._remembered):
            return name
        stand_in = self._stand_in(name)
        if not (
            self._holds_value_by_name[name] or stand_in in self._remembered
        ) or self._text.spells(name):
            return name
        self._real_names[stand_in] = name
        return stand_in

    def type(self, type_: str) -> str:
        """The type, with a stand-in for each label and field that holds a value."""
        return _MEMBER.sub(lambda member: self.name(member[0]), type_)

    def expression(self, sql: str) -> str:
        """A condition such as a constraint's, or its stand-in if it holds a value."""
        return self._stand_in(sql) if self._holds_value(sql) else sql

    def hides_any(self, names: Iterable[str]) -> bool:
        """Whether any of these names needs a stand-in."""
        return any(self.name(name) != name for name in names)

    def remember(self, text: str) -> None:
        """Keeps using the stand-ins in `text`: a column can outlast the value that named it."""
        self._remembered.update(_STAND_INS.findall(text))

    def real_name(self, name: str) -> str:
        """What the warehouse calls a column that has passed through here."""
        return self._real_names.get(name, name)

    def _stand_in(self, text: str) -> str:
        return STAND_IN + keyed_digest(self._key, "column", text)[:16]

    def _holds_value(self, name: str) -> bool:
        words = _words(name)
        is_cut = len(name.encode(errors="replace")) >= _CUT_AT_BYTES
        for start in range(len(words)):
            for value, variable in self._values.get(words[start : start + _MIN_CHARS], ()):
                if len(value) < _MIN_CHARS_INSIDE_A_WORD:
                    is_found = f"_{words}_".startswith(f"_{value}_", start)
                else:
                    is_found = words.startswith(value, start)
                if (
                    (is_found or (is_cut and value.startswith(words[start:])))
                    and (variable is None or self._known.can_render(variable))
                    and not self._text.has_name(value)
                ):
                    return True
        return False

    @cached_property
    def _values(self) -> dict[str, list[tuple[str, str | None]]]:
        """By how it starts, each value and the environment variable that has it, if one does."""
        found: list[tuple[str, str | None]] = [(value, None) for value in self._given()]
        found += [(value, variable) for variable, value in self._known.variables]
        by_start = defaultdict(list)
        for value, variable in found:
            if len(words := _words(value)) >= _MIN_CHARS:
                by_start[words[:_MIN_CHARS]].append((words, variable))
        return by_start

    def _given(self) -> Iterator[str]:
        yield from self._known.certain
        yield from leaves(list(self._vars.values()))
        if project := load_settings(self._settings.project_dir, {}):
            for name, definitions in project.variables.items():
                # The vars under a package's name are listed by their own names too.
                if name not in project.package_dirs:
                    yield from leaves([value for _, value in definitions])


def _words(text: str) -> str:
    """Without case, quotes, escapes or punctuation, which SQL and macros change."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")

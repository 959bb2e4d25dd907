"""The error messages that ODS recognises, from patterns.yml, and the words that they are made of.

A pattern is matched against a message that has already been redacted, so redaction must leave its
words alone. `features.failures` turns a match into advice.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import yaml

from ods_engine.results.failures import Category
from ods_engine.results.run import ErrorSummary

#: In a pattern, a name that may have been removed, and a value that always is.
_SLOTS = {
    "<name>": r"""(?:\[value removed\]|(?P<name>"[^"]+"|'[^']+'|[\w.$/`-]+))""",
    "<value>": r"(?:\[value removed\]|\S+)",
}
_ENDING = re.compile(r"(?<=\w{4})(s|ed|ing|ly)$")


@dataclass(frozen=True)
class Symptom:
    """A kind of failure, with the advice and the commands that ODS offers for it."""

    id: str
    category: Category
    headline: str
    advice: str
    commands: tuple[str, ...]


@dataclass(frozen=True)
class Pattern:
    """A regular expression for one message that shows a symptom."""

    id: str
    #: The program whose message it is.
    source: str
    symptom: Symptom
    match: str


@dataclass(frozen=True)
class Recognised:
    """The pattern that an error matched."""

    pattern: Pattern
    #: What the message names, when that is a name from the project's code.
    name: str | None


@dataclass(frozen=True)
class ErrorPatterns:
    """The contents of patterns.yml."""

    version: str
    symptoms: dict[str, Symptom]
    patterns: list[Pattern]

    def recognise(self, error: ErrorSummary) -> Recognised | None:
        """The first pattern that matches the error, or None."""
        # With no kind, or from Jinja, the words are Python's or the project's own.
        may_be_warehouse = error.kind is not None and "Compilation Error" not in (
            error.kind,
            error.outer_kind,
        )
        for pattern in self.patterns:
            is_possible = may_be_warehouse or pattern.source in ("dbt", "python", "ods")
            if is_possible and (found := _compiled(pattern.match).search(error.message)):
                name = re.sub("[\"'`]", "", found.groupdict().get("name") or "").rstrip(".")
                return Recognised(pattern, name or None)
        return None

    def knows(self, message: str) -> bool:
        """Whether any pattern matches the message."""
        return any(_compiled(pattern.match).search(message) for pattern in self.patterns)


@cache
def _compiled(match: str) -> re.Pattern[str]:
    for slot, expression in _SLOTS.items():
        match = match.replace(slot, expression)
    return re.compile(match)


@cache
def catalogue() -> ErrorPatterns:
    """Reads patterns.yml, once."""
    text = files(__package__).joinpath("patterns.yml").read_text()
    document = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    symptoms = {
        name: Symptom(name, category, each["what"], each["try"], tuple(each.get("run", ())))
        for category, members in document["symptoms"].items()
        for name, each in members.items()
    }
    patterns = [
        Pattern(f"{source}-{name}-{number}".replace("_", "-"), source, symptoms[name], match)
        for source, members in document["patterns"].items()
        for name, matches in members.items()
        for number, match in enumerate(matches, 1)
    ]
    return ErrorPatterns(str(document["version"]), symptoms, patterns)


def is_error_word(word: str) -> bool:
    """Whether error messages are made of this word, so that it gives no data away."""
    return not _error_words().isdisjoint((word.lower(), _ENDING.sub("", word.lower())))


@cache
def _error_words() -> frozenset[str]:
    """The words of vocabulary.txt and of every pattern."""
    _, _, words = files(__package__).joinpath("vocabulary.txt").read_text().partition("\n")
    patterns = re.sub(r"\\\w", " ", " ".join(each.match for each in catalogue().patterns))
    return frozenset([*words.split(), *re.findall(r"[a-z][a-z-]+", patterns.lower())])

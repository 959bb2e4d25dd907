"""The words that error messages are made of."""

import re
from functools import cache
from importlib.resources import files

from ods_engine.features.failures.error_patterns import catalogue

_ENDING = re.compile(r"(?<=\w{4})(s|ed|ing|ly)$")


def is_error_word(word: str) -> bool:
    return not _words().isdisjoint((word.lower(), _ENDING.sub("", word.lower())))


@cache
def _words() -> frozenset[str]:
    """With the words of every pattern, which is matched against what scrubbing leaves."""
    _, _, words = files(__package__).joinpath("vocabulary.txt").read_text().partition("\n")
    patterns = re.sub(r"\\\w", " ", " ".join(each.match for each in catalogue().patterns))
    return frozenset([*words.split(), *re.findall(r"[a-z][a-z-]+", patterns.lower())])

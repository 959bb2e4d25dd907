"""Phrases that messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def listed(names: Sequence[str], most: int) -> str:
    """Joins the first `most` names with commas, and counts the rest."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def near_matches(name: str, known: Iterable[str]) -> list[str]:
    """Suggests up to three known names for a misspelt one, ignoring case.

    An id or a relation's name is also tried by its last part.
    """
    names = {each.lower(): each for each in known}
    wanted = name.lower()
    last = wanted.rpartition(".")[2].strip('"`')
    tries = (last, wanted) if wanted.count(".") > 1 else (wanted, last)
    close = (match for each in tries for match in get_close_matches(each, names))
    return [names[match] for match in dict.fromkeys(close)][:3]

"""Takes the values out of one line of an error.

No list of the places where a value can stand is complete: a function or a Python model can raise
a row as its message. So a word stays only if errors are made of it, or the project's code names it.
"""

import re
from functools import cache
from importlib.resources import files

from ods_engine.dbt.invocation import HIDDEN
from ods_engine.failures.catalogue import catalogue
from ods_engine.failures.console import without_test_ids
from ods_engine.failures.known_values import MARK
from ods_engine.failures.project_text import ProjectText

_SQL = re.compile(
    r"\b(select\b.*\bfrom\b|insert into|(?-i:LINE) \d|Failing row|Original Line).*", re.IGNORECASE
)
_PIECE = re.compile(
    r"""(?P<quoted>(?<!\w)'.*?(?:'(?![\w'])|$)|".*?(?:"(?!\w)|$)|`.*?(?:`|$))"""
    r"|(?P<value>(?<==)\(.*\)|\{.*)"
    r"|(?P<code>\[[A-Z]+(?:[_.][A-Z]+)+\]|\b(?:line|LINE) \d{1,6}\b|^\d{6} \(\w{5}\):)"
    # A word takes in whatever is joined to it, so that no part of an address or a key stays.
    r"""|(?P<word>[^\s"'`(),:;\[\]]+)"""
)
#: dbt's own phrases that quote the name of something that the project lacks, never data.
_BEFORE_NAME = re.compile(
    r"((node|source|profile|target|selector|package) named|not provided:|no attribute|namespace:"
    r"|Required var|[Tt]he profile|in profile|, target|^(Model|Test|Snapshot)|No module named) $"
    r"|at path \S*\[$"
)
_AFTER_NAME = (" is undefined", " is a required property")
_NAME = re.compile(r"[^\W\d][\w.\-/]*")
_ENDING = re.compile(r"(?<=\w{4})(s|ed|ing|ly)$")
_EXCEPTION = re.compile(r"(?:[A-Z][a-z]+|IO|OS|HTTP)+(?:Error|Exception)")
_HANDLE = re.compile(r"check-[0-9a-f]{12}")
_OPERATOR = re.compile(r"[-+*/<>=!|^~%@.?]{0,3}|\^+|[-=+|]+")
_RUN_OF_MARKS = re.compile(rf"{MARK}(?:[\s:]*{MARK})+")


class Scrubber:
    def __init__(self, project: ProjectText) -> None:
        self._project = project

    def scrub(self, line: str) -> str:
        """Known values must be marked already: a quote inside one would end its removal early."""
        line = _PIECE.sub(self._piece, _SQL.sub(MARK, without_test_ids(line)))
        return _RUN_OF_MARKS.sub(MARK, line).replace(MARK, HIDDEN)

    def _piece(self, match: re.Match[str]) -> str:
        text = match[0]
        if match["word"]:
            word = text.rstrip(".!?")
            return text if self._is_plain(word) else MARK + text[len(word) :]
        is_kept = match["code"] or (match["quoted"] and self._is_quoted_name(match))
        return text if is_kept else MARK

    def _is_plain(self, word: str) -> bool:
        forms = (word.lower(), _ENDING.sub("", word.lower()))
        is_known = not vocabulary().isdisjoint(forms) or self._is_name(word)
        is_known = is_known or self._project.has_file(word)
        return is_known or any(each.fullmatch(word) for each in (_OPERATOR, _EXCEPTION, _HANDLE))

    def _is_name(self, text: str) -> bool:
        return self._project.names.issuperset(text.lower().split("."))

    def _is_quoted_name(self, match: re.Match[str]) -> bool:
        quote, name = match[0][0], match[0][1:-1]
        if name == "dbt deps":
            return True
        if not match[0].endswith(quote) or not _NAME.fullmatch(name):
            return False
        return bool(
            self._is_name(name)
            or _BEFORE_NAME.search(match.string[: match.start()])
            or match.string.startswith(_AFTER_NAME, match.end())
        )


@cache
def vocabulary() -> frozenset[str]:
    """With the words of every pattern, which is matched against what is left."""
    _, _, words = files(__package__).joinpath("vocabulary.txt").read_text().partition("\n")
    patterns = re.sub(r"\\\w", " ", " ".join(each.match for each in catalogue().patterns))
    return frozenset([*words.split(), *re.findall(r"[a-z][a-z-]+", patterns.lower())])

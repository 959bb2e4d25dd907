"""Takes a machine's paths out of a failure's explanation, for a reader on another machine."""

import re
import shlex
from pathlib import PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ods_engine.results.failures import FailureExplanation

_PATH_FLAGS = frozenset(
    f"--{name}"
    for name in ("project-dir", "profiles-dir", "target-dir", "state-db", "state", "dbt", "sources")
)
_ABSOLUTE_PATH = re.compile(r"(?<![^\s`(])(?:~?/|[A-Za-z]:\\)[^\s`)]+")
_PROJECT_FILE = re.compile(r"`[^`]+/[^`/]+\.(?:sql|py|ya?ml|csv)`")


def without_local_paths(failure: "FailureExplanation", remote: bool) -> "FailureExplanation":
    """The explanation with no absolute path in its advice and commands.

    A `remote` reader also loses the project's file names, dbt's message and the evidence's data.
    """
    from ods_engine.results.failures import FailureLocation, Suggestion

    steps = [
        Suggestion(
            text=_text_without_paths(step.text, remote),
            commands=list(map(_command_without_paths, step.commands)),
        )
        for step in failure.suggestions
    ]
    update: dict[str, object] = {"suggestions": steps}
    if remote:
        line = failure.location and failure.location.reported_line
        update |= {
            "location": FailureLocation(reported_line=line) if line else None,
            "engine_message": None,
            "detail": failure.detail and _text_without_paths(failure.detail, remote),
            "evidence": [
                each.model_copy(
                    update={"text": _text_without_paths(each.text, remote), "data": None}
                )
                for each in failure.evidence
            ],
        }
    return failure.model_copy(update=update)


def _text_without_paths(text: str, remote: bool) -> str:
    """A path within the project holds on any machine, so only a remote reader loses it."""
    text = _ABSOLUTE_PATH.sub("…", text)
    return _PROJECT_FILE.sub("its file", text) if remote else text


def _command_without_paths(command: str) -> str:
    program, *given = shlex.split(command)
    kept, words = [PurePath(program).name], iter(given)
    for word in words:
        if word in _PATH_FLAGS:
            next(words, None)
        else:
            kept.append(word)
    return shlex.join(kept)

"""What `ods agent` proposes to write, and what came of it."""

from ods_engine.results.base import Result
from ods_engine.results.review import ReviewReport


class EditedFile(Result):
    """One file that an edit changes, creates or moves. Paths are from the project's folder."""

    file: str
    moved_to: str | None = None
    #: In the unified format.
    diff: str


class LeftToDo(Result):
    """Something that an edit leaves to the user."""

    file: str
    #: In the file as the edit leaves it.
    line: int
    reason: str


class EditReport(Result):
    """An edit of the project's files, with its review."""

    #: What it does, in sentences.
    notes: list[str] = []
    files: list[EditedFile] = []
    left: list[LeftToDo] = []
    #: Whether nothing is left, and the review has no error.
    complete: bool = True
    #: None when there is no file to change.
    review: ReviewReport | None = None
    written: bool = False
    warnings: list[str] = []

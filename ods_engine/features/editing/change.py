"""A planned edit of several files, which is written whole or not at all."""

import codecs
import difflib
import os
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ods_engine.features.editing.workspace import BYTES_KEPT, Place, Workspace, read_text
from ods_engine.utils.atomic_writes import replace_file
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.splices import Splice, spliced


class Leftover(NamedTuple):
    """Something that the user has to do. Its line is that of the edited file."""

    path: Path
    line: int
    reason: str


class Change:
    """Edits to a workspace's files, and what they leave undone."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.splices: defaultdict[Path, set[Splice]] = defaultdict(set)
        #: The new path of each file that moves.
        self.moves: dict[Path, Path] = {}
        #: What it does, in sentences.
        self.notes: list[str] = []
        self._leftovers: set[Leftover] = set()

    @property
    def paths(self) -> list[Path]:
        """The files that it edits, creates or moves."""
        edited = (path for path in self.splices if self.text(path) != self.workspace.read(path))
        return sorted({*edited, *self.moves})

    @property
    def leftovers(self) -> list[Leftover]:
        """What it leaves undone, with one reason for each line."""
        found = {each[:2]: each for each in sorted(self._leftovers, reverse=True)}
        return [e._replace(path=self.moves.get(e.path, e.path)) for e in sorted(found.values())]

    def copy(self) -> "Change":
        """Gives a change with the same edits, which can get more."""
        other = Change(self.workspace)
        other.splices.update({path: set(each) for path, each in self.splices.items()})
        other.moves.update(self.moves)
        other.notes += self.notes
        other._leftovers |= self._leftovers
        return other

    def text(self, path: Path) -> str:
        """A file's text after the change."""
        return spliced(self.workspace.read(path), self.splices.get(path, ()))

    def leave(self, place: Place, reason: str, text: str | None = None) -> None:
        """Lists something for the user. The place is in `text`, or else in the file as it is."""
        text = self.workspace.read(place.path) if text is None else text
        self._leftovers.add(Leftover(place.path, text.count("\n", 0, place.span[0]) + 1, reason))

    def show(self, path: Path) -> str:
        """A path from the project's folder."""
        return os.path.relpath(path, self.workspace.index.root)

    def diff(self, path: Path) -> str:
        """The unified diff of one file."""
        texts = (self.workspace.read(path), self.text(path))
        before, after = (
            text.encode(errors=BYTES_KEPT).decode(errors="replace").splitlines() for text in texts
        )
        old = f"a/{self.show(path)}" if path.exists() else "/dev/null"
        new = f"b/{self.show(self.moves.get(path, path))}"
        lines = list(difflib.unified_diff(before, after, old, new, lineterm=""))
        return "\n".join(lines or [f"--- {old}", f"+++ {new}"])

    def content(self, path: Path) -> bytes:
        """A file's bytes after the change."""
        has_mark = path.is_file() and path.read_bytes().startswith(codecs.BOM_UTF8)
        return codecs.BOM_UTF8 * has_mark + self.text(path).encode(errors=BYTES_KEPT)

    def write(self) -> None:
        """Writes every file. If one can't be written, or has been edited meanwhile, none is."""
        for path in self.paths:
            # A file that was too large to read must not be taken for a new one.
            is_unread = path.exists() and path.stat().st_size and not self.workspace.read(path)
            is_taken = path in self.moves and os.path.lexists(self.moves[path])
            if is_unread or is_taken or read_text(path) != self.workspace.read(path):
                message = f"`{self.show(path)}` was edited meanwhile; nothing was changed"
                raise OdsError(ErrorCode.STATE_CONFLICT, message, "run the command again")
        try:
            with ExitStack() as undo:
                for path in self.paths:
                    self._write(path, undo)
                undo.pop_all()
        except OSError as error:
            raise OdsError(
                ErrorCode.EXPORT_UNWRITABLE,
                f"can't write `{self.show(path)}`: {error.strerror}; nothing was changed",
                "make the file and its folder writable",
            ) from error

    def _write(self, path: Path, undo: ExitStack) -> None:
        real, content = Path(os.path.realpath(path)), self.content(path)
        before = real.read_bytes() if real.exists() else None
        if before is not None and not real.stat().st_mode & 0o200:
            raise PermissionError(0, "it is read-only")
        replace_file(real, content, durable=True, keeps_mode=True)
        if before is None:
            undo.callback(real.unlink)
        else:
            undo.callback(replace_file, real, before, durable=True, keeps_mode=True)
        if path in self.moves:
            undo.callback(path.rename(self.moves[path]).rename, path)

"""Copies files as they were at a commit. The repository is only read."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ods_engine.utils.errors import ErrorCode, OdsError

#: No hook, monitor or fetch, and an index that is one file and holds every path.
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    *("core.fsmonitor=false", "core.splitIndex=false", "core.sparseCheckout=false"),
    *("index.sparse=false", "submodule.recurse=false", "protocol.allow=never"),
)
_ENV = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_TERMINAL_PROMPT": "0",
}
_LINK, _SUBMODULE = b"120000", b"160000"
_WHOLE_HISTORY = "run `git fetch --unshallow`, or set `fetch-depth: 0` on actions/checkout"


class _Entry(NamedTuple):
    mode: bytes
    object: str
    path: str


class Git:
    """The repository that holds `folder`."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self.env = {**env, **_ENV}
        self.root = folder
        found = self.run(["rev-parse", "--show-toplevel"])
        if found.returncode:
            raise base_error(
                f"git finds no repository at `{folder}`: {_complaint(found)}",
                "run it in a clone, or name the base's artifacts with --base",
            )
        self.root = Path(os.fsdecode(found.stdout.removesuffix(b"\n"))).resolve()

    def merge_base(self, ref: str) -> str:
        """The commit at which `ref` and HEAD fork. Raises, with advice, if git can't tell."""
        is_shallow = self.answer("rev-parse", "--is-shallow-repository") == "true"
        commit = self.commit(ref)
        if commit is None:
            hint = "name a branch, tag or commit; `git fetch` brings those of the remote"
            if self.commit(f"origin/{ref}"):
                hint = f"did you mean `origin/{ref}`?"
            elif is_shallow:
                hint = f"this clone is shallow and may lack it; {_WHOLE_HISTORY}"
            raise base_error(f"git knows no commit `{ref}`", hint)
        fork = self.answer("merge-base", commit, "HEAD")
        if fork is None and is_shallow:
            message = f"this clone is shallow, and doesn't reach back to where `{ref}` forks"
            raise base_error(message, _WHOLE_HISTORY)
        if fork is None:
            raise base_error(f"`{ref}` and HEAD share no history", "name the branch to merge into")
        return fork

    def commit(self, ref: str) -> str | None:
        """The id of the commit that a ref names, or None."""
        if ref.startswith("-") or not ref.isprintable():
            return None
        return self.answer("rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")

    def answer(self, *args: str) -> str | None:
        """What a git command prints, or None if it fails."""
        done = self.run(args)
        return None if done.returncode else done.stdout.decode().strip()

    def run(
        self, args: Sequence[str], given: bytes = b"", **env: str
    ) -> subprocess.CompletedProcess[bytes]:
        """Runs git with no hooks, prompts or network. `given` is its standard input."""
        command = ["git", *(word for each in _SETTINGS for word in ("-c", each)), *args]
        try:
            return subprocess.run(
                command, cwd=self.root, env=self.env | env, input=given, capture_output=True
            )
        except OSError as error:
            message = f"can't run git in `{self.root}`: {error.strerror}"
            raise base_error(
                message, "install git, or name the base's artifacts with --base"
            ) from error


class GitExport:
    """One commit, copied into `files` a folder at a time.

    It has an index of its own. `git archive` would obey export-ignore and export-subst.
    """

    def __init__(self, git: Git, commit: str, files: Path, scratch: Path) -> None:
        self._git, self._files, self._scratch = git, files, scratch
        self._index = Path(tempfile.mkdtemp(dir=scratch), "index")
        self._done: list[Path] = []
        self._submodules: dict[str, GitExport | None] = {}
        self._moved: list[Path] = []
        self._must(["read-tree", commit])
        lines = self._must(["ls-files", "-z", "--stage"]).split(b"\0")[:-1]
        self._entries = [
            _Entry(facts[:6], facts.split()[1].decode(), os.fsdecode(path))
            for facts, path in (line.split(b"\t", 1) for line in lines)
        ]

    @property
    def missing_submodules(self) -> list[Path]:
        """The submodules whose old commit this clone lacks. They are taken as they are now."""
        inner = (each.missing_submodules for each in self._submodules.values() if each)
        return [*self._moved, *(path for paths in inner for path in paths)]

    def copy(self, folder: Path) -> Path:
        """Copies a folder of the working tree as the commit has it, and returns the copy."""
        name = folder.relative_to(self._git.root)
        if any(folder.is_relative_to(done) for done in self._done):
            return self._files / name
        self._done.append(folder)
        prefix = f"{name.as_posix()}/" if name.parts else ""
        inside = [each for each in self._entries if f"{each.path}/".startswith(prefix)]
        paths = b"".join(os.fsencode(e.path) + b"\0" for e in inside if e.mode != _SUBMODULE)
        self._must(["checkout-index", "-f", "-z", "--stdin", f"--prefix={self._files}/"], paths)
        around = (e for e in self._entries if e.mode == _SUBMODULE and name.is_relative_to(e.path))
        for entry in {*inside, *around}:
            copy, own = self._files / entry.path, self._git.root / entry.path
            if entry.mode == _SUBMODULE:
                if entry.path not in self._submodules:
                    self._submodules[entry.path] = self._submodule(entry)
                if submodule := self._submodules[entry.path]:
                    submodule.copy(folder if folder.is_relative_to(own) else own)
            elif entry.mode == _LINK and copy.is_symlink() and not copy.exists():
                wanted = Path(os.path.normpath(copy.parent / copy.readlink()))
                if wanted.is_relative_to(self._files):
                    self.copy(self._git.root / wanted.relative_to(self._files))
        return self._files / name

    def _submodule(self, entry: _Entry) -> "GitExport | None":
        own, copy = self._git.root / entry.path, self._files / entry.path
        git = Git(own, self._git.env) if (own / ".git").exists() else None
        if git and git.root == own and git.commit(entry.object):
            return GitExport(git, entry.object, copy, self._scratch)
        if git or self._git.answer("rev-parse", f"HEAD:{entry.path}") != entry.object:
            self._moved.append(own)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.symlink_to(own)
        return None

    def _must(self, args: Sequence[str], given: bytes = b"") -> bytes:
        done = self._git.run(args, given, GIT_INDEX_FILE=str(self._index))
        if done.returncode:
            raise base_error(
                f"git couldn't copy the base's files: {_complaint(done)}",
                "ODS fetches nothing, so a partial clone must have them; clone without --filter",
            )
        return done.stdout


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    return lines[0].removeprefix("fatal: ") if lines else "it gave no message"


def base_error(message: str, hint: str) -> OdsError:
    """The error for a base that can't be used."""
    return OdsError(ErrorCode.REVIEW_BASE, message, hint)

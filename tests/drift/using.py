"""`ods` in this process, which saves its start-up."""

import io
import json
import logging
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from ods_cli.main import main
from tests.support.projects import write_files


@dataclass(frozen=True)
class Answer:
    status: int
    out: str
    err: str

    @property
    def result(self):
        return json.loads(self.out)["result"]

    @property
    def diagnostics(self):
        return json.loads(self.out)["diagnostics"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def with_location(cls, root):
        config = '[metadata.locations.lake]\nurl = "files"\n'
        write_files(root, {"dbt_project.yml": {"name": "demo"}, "ods.toml": config})
        (root / "files").mkdir()
        return cls(root)

    def text(self, *args, typed=None, expect=0):
        """With `typed`, stdin is a terminal."""
        out, err = io.StringIO(), io.StringIO()
        stdin = io.StringIO() if typed is None else Terminal(typed)
        with (
            chdir(self.root),
            redirect_stdout(out),
            redirect_stderr(err),
            mock.patch("sys.stdin", stdin),
            mock.patch.object(logging.getLogger(), "handlers", []),
        ):
            answer = Answer(main(list(map(str, args))), out.getvalue(), err.getvalue())
        assert answer.status == expect, answer.out[-3000:] + answer.err[-3000:]
        return answer

    def json(self, *args, **options):
        return self.text("--json", *args, **options)

    def metadata(self, *args, **options):
        return self.json("metadata", *args, **options).result

    def pending(self):
        return summaries(self.metadata("status")["pending"])

    def write(self, files):
        write_files(self.root, files)

    def read(self, name):
        return (self.root / name).read_bytes().decode()


def summaries(drift):
    return {each["name"]: each["summary"] for each in drift}


def names(unique_ids):
    return {each.rpartition(".")[2] for each in unique_ids}

"""The `ods` fixture, which runs the command line in the test's own process."""

import json
import logging
from typing import NamedTuple

import pytest

from ods_cli.main import main


class Answer(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def envelope(self):
        return json.loads(self.out)


@pytest.fixture
def ods(capsys, monkeypatch, tmp_path):
    """Run `ods` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", list(root.handlers))
    names = ("", "ods_engine", "ods_cli", "sqlalchemy.engine")
    levels = {name: logging.getLogger(name).level for name in names}

    def invoke(*args):
        return Answer(main([str(word) for word in args]), *capsys.readouterr())

    yield invoke
    logging.captureWarnings(False)
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)

"""A change is written whole, or not at all."""

from types import SimpleNamespace

import pytest

from ods_engine import OdsError
from ods_engine.features.editing.change import Change
from ods_engine.features.editing.workspace import Workspace
from ods_engine.utils.splices import Splice, spliced, splices_between
from tests.support.projects import write_files

FILES = {"a.sql": b"\xef\xbb\xbfold \xff\r\n", "b.sql": b"old", "real/c.sql": b"old"}


@pytest.fixture
def change(tmp_path):
    write_files(tmp_path, FILES)
    (tmp_path / "c.sql").symlink_to("real/c.sql")
    (tmp_path / "a.sql").chmod(0o640)
    change = Change(Workspace(SimpleNamespace(graph=None, project=None, root=tmp_path)))
    for name in ("a.sql", "b.sql", "c.sql", "d.yml"):
        change.workspace.read(tmp_path / name)
        change.splices[tmp_path / name].add(Splice(0, 3, "new"))
    change.moves[tmp_path / "b.sql"] = tmp_path / "moved.sql"
    return change


def on_disk(root):
    paths = (each for each in root.rglob("*") if each.is_file() and not each.is_symlink())
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def test_every_other_byte_stays(change, tmp_path):
    change.write()
    expected = {"a.sql": b"\xef\xbb\xbfnew \xff\r\n", "moved.sql": b"new", "real/c.sql": b"new"}
    assert on_disk(tmp_path) == expected | {"d.yml": b"new"}
    assert (tmp_path / "a.sql").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "meanwhile", [{"real/c.sql": b"mine"}, {"d.yml": b"mine"}, {"moved.sql": b""}]
)
def test_a_file_that_was_saved_meanwhile_stops_it(change, tmp_path, meanwhile):
    write_files(tmp_path, meanwhile)
    with pytest.raises(OdsError, match="ODS-E0402"):
        change.write()
    assert on_disk(tmp_path) == FILES | meanwhile


def test_a_file_that_cant_be_written_undoes_the_others(change, tmp_path):
    (tmp_path / "real/c.sql").chmod(0o444)
    with pytest.raises(OdsError, match=r"can't write `c\.sql`"):
        change.write()
    assert on_disk(tmp_path) == FILES


def test_splices_between_texts_are_small():
    before, after = "a, b\r\nc\f d\n", "a, bb as b\r\nc\f d\ne"
    splices = splices_between(before, after)
    assert spliced(before, splices) == after
    assert sum(end - start for start, end, _ in splices) <= 1

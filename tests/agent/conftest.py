import shutil

import pytest

from tests.support.commands import run_ods
from tests.support.projects import copy_example


@pytest.fixture(scope="module")
def built_example(tmp_path_factory, quick_start):
    root = copy_example(tmp_path_factory.mktemp("agent").resolve() / "shop")
    run_ods("build", cwd=root)
    shutil.copytree(root, root.with_name("as built"))
    return root


@pytest.fixture
def shop(built_example):
    """The example as it was built, in the same place each time, since the store knows that."""
    shutil.rmtree(built_example)
    return shutil.copytree(built_example.with_name("as built"), built_example)

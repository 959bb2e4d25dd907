import pytest

from tests.drift.using import Project


@pytest.fixture
def lake(tmp_path):
    """A project with no models, whose folder `files` is the location `lake`."""
    return Project.with_location(tmp_path)

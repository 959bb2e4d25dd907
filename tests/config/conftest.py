import pytest

from ods_engine.config import load_config
from tests.support.projects import write_files

FILES = {"user": "xdg/ods/config.toml", "project": "repo/ods.toml", "local": "repo/.ods/local.toml"}


@pytest.fixture
def load(tmp_path):
    """Write the `user`, `project` and `local` files, and load from a folder below the project."""

    def write_and_load(env=None, profile=None, flags=None, **files):
        write_files(tmp_path, {FILES[kind]: text for kind, text in files.items()})
        env = {"XDG_CONFIG_HOME": str(tmp_path / "xdg")} | (env or {})
        return load_config(tmp_path / "repo" / "models", env, profile, flags)

    return write_and_load

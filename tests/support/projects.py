"""dbt projects on disk."""

import shutil
import subprocess
import sys

import yaml

from tests.support.environment import REPO_ROOT

PROJECT_NAME = "demo"
GENERATED = ("target", "logs", ".ods", ".user.yml", "*.duckdb", "*.duckdb.wal")


def write_files(root, files):
    """Write text or bytes exactly as given and a dict as YAML; None deletes the file."""
    for name, content in files.items():
        path = root / name
        if content is None:
            path.unlink()
            continue
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_project(root, warehouse, files, *, settings=None, threads=4):
    """Write a project named `demo` whose profiles.yml builds into `warehouse`, schema `main`.

    `settings` are further keys of dbt_project.yml. Returns `root`.
    """
    project = {"name": PROJECT_NAME, "version": "1.0.0", "config-version": 2}
    output = warehouse.dbt_output() | {"threads": threads}
    defaults = {
        "dbt_project.yml": project | {"profile": PROJECT_NAME} | (settings or {}),
        "profiles.yml": {PROJECT_NAME: {"target": "dev", "outputs": {"dev": output}}},
    }
    write_files(root, defaults | files)
    return root


def copy_example(destination):
    """Copy examples/shop and load its sources. Returns `destination`."""
    example = REPO_ROOT / "examples" / "shop"
    shutil.copytree(example, destination, ignore=shutil.ignore_patterns(*GENERATED))
    subprocess.run([sys.executable, destination / "load.py"], check=True, capture_output=True)
    return destination

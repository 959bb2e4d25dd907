"""The wheel works away from the checkout, in a virtualenv that has no dbt."""

import json
import os
import re
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.version import Version

from tests.support.commands import run, run_ods
from tests.support.environment import DBT, REPO_ROOT
from tests.support.projects import copy_example
from tests.support.warehouses import DuckDB

THIN = ("airflow_ods", "dagster_ods")


@pytest.fixture(scope="module")
def wheel(wheels):
    return wheels["ods_engine"]


@pytest.fixture(scope="module")
def installed(uv, wheel, tmp_path_factory):
    """The bin folder of a new virtualenv that holds the wheel, without its extras."""
    venv = tmp_path_factory.mktemp("venv")
    pins = REPO_ROOT / "requirements-dev.txt"
    run(uv, "venv", "--python", sys.executable, venv, cwd=venv)
    options = ["--python", venv, "--compile-bytecode", "--constraint", pins]
    run(uv, "pip", "install", *options, wheel, cwd=venv)
    return venv / "bin"


def files_of(package, prefix=""):
    return {
        prefix + Path(folder, name).relative_to(package.parent).as_posix()
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def test_each_wheel_holds_every_file_of_its_packages_and_none_of_anothers(wheels):
    own = (
        "ods_engine",
        "cli/ods_cli",
        *(f"integrations/ods_{n}" for n in ("agent", "lsp", "mcp", "web")),
    )
    engine = {"ods_integrations.pth"}.union(*(files_of(REPO_ROOT / package) for package in own))
    for name in THIN:
        assert contents(wheels[name]) == files_of(REPO_ROOT / "integrations" / name)
        assert f"{name}/py.typed" in contents(wheels[name])
        engine |= files_of(REPO_ROOT / "integrations" / name, "ods_integrations/")
    assert contents(wheels["ods_engine"]) == engine > {"ods_engine/py.typed"}


@pytest.mark.parametrize("name", THIN)
def test_a_thin_wheel_takes_over_from_the_engines_copy_until_it_is_removed(
    uv, wheels, installed, name
):
    def folder():
        source = f"import importlib.util\nprint(importlib.util.find_spec('{name}').origin)"
        return Path(run(installed / "python", "-c", source, cwd=installed).stdout).parents[1].name

    options = ["--python", installed.parent]
    run(uv, "pip", "install", *options, "--no-deps", wheels[name], cwd=installed)
    assert folder() == "site-packages"
    run(uv, "pip", "uninstall", *options, name, cwd=installed)
    assert folder() == "ods_integrations"


@pytest.mark.parametrize("name", ["dbt", "airflow", "dagster"])
def test_installing_it_brings_no_dbt_and_no_orchestrator(installed, name):
    attempt = run(installed / "python", "-c", f"import {name}", cwd=installed, expect=1)
    assert f"No module named '{name}'" in attempt.stderr


def test_an_operator_without_airflow_says_what_it_needs(installed):
    source = "from airflow_ods import OdsStaleSensor"
    attempt = run(installed / "python", "-c", source, cwd=installed, expect=1)
    assert "OdsStaleSensor needs Airflow" in attempt.stderr


@pytest.fixture(scope="module")
def resolved(uv, wheel, tmp_path_factory):
    """The versions that a user gets for both extras and dbt, with no pins to guide the resolver."""
    folder = tmp_path_factory.mktemp("resolved")
    wanted = f"ods-engine[airflow,dagster] @ {wheel.as_uri()}\ndbt-core<1.12\ndbt-duckdb\n"
    (folder / "wanted.in").write_text(wanted)
    lines = run(uv, "pip", "compile", "--python", sys.executable, "wanted.in", cwd=folder).stdout
    return {name: Version(text) for name, text in re.findall(r"(?m)^([\w.-]+)==(\S+)", lines)}


def test_the_resolver_does_not_trade_airflow_for_a_newer_fastapi(resolved):
    assert resolved["apache-airflow"] >= Version("3.3")


def test_the_resolver_does_not_trade_dagster_dbt_for_a_newer_dagster(resolved):
    assert resolved["dagster-dbt"] >= Version("0.29.26")


def test_both_extras_are_installed_side_by_side_here_without_a_conflict(uv, tmp_path):
    run(uv, "pip", "check", "--python", sys.executable, cwd=tmp_path)
    source = "from airflow_ods import OdsBuildOperator; from dagster_ods import *"
    run(sys.executable, "-c", source, cwd=tmp_path, env={"AIRFLOW_HOME": str(tmp_path)})


REGISTERED = """
import json
from airflow import plugins_manager
from airflow.providers_manager import ProvidersManager

providers = ProvidersManager()
print(json.dumps([
    [each["name"] for each in plugins_manager.get_plugin_info() if "ods" in each["name"]],
    [each.package_name for each in providers.trigger if "ods" in each.package_name],
    [name for name, _ in providers.provider_configs if "ods" in name],
]))
"""


def test_airflow_registers_a_thin_wheel_beside_the_engine_once(uv, wheels, tmp_path):
    both = wheels["ods_engine"], wheels["airflow_ods"]
    options = ["--python", sys.executable, "--target", tmp_path / "site", "--no-deps"]
    run(uv, "pip", "install", *options, *both, cwd=tmp_path)
    env = {"AIRFLOW_HOME": str(tmp_path), "PYTHONPATH": str(tmp_path / "site")}
    done = run(sys.executable, "-c", REGISTERED, cwd=tmp_path, env=env)

    plugins, triggers, configs = json.loads(done.stdout.splitlines()[-1])
    assert (plugins, {*triggers}, configs) == (["ods"], {"airflow-ods"}, ["airflow-ods"])


def test_it_builds_the_example_once_with_the_dbt_of_another_virtualenv(installed, tmp_path):
    shop = copy_example(tmp_path / "shop")

    def build():
        return run_ods("state", "build", "--dbt", DBT, cwd=shop, program=installed / "ods").result

    first = build()
    assert (first["outcome"], first["driver"]) == ("succeeded", "worker")
    [(reported, sold)] = DuckDB(shop / "shop.duckdb").query(
        "select (select sum(order_count) from daily_revenue),"
        " (select count(*) from raw.orders where status != 'cancelled')"
    )
    assert reported == sold > 0

    second = build()
    assert (second["outcome"], second["build"]) == ("nothing_to_build", 0)


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("mcp", "mcp"),
        ("lsp", "lsp"),
        ("state doctor --state-db postgresql://127.0.0.1/unused", "postgres"),
        ("metadata refresh inbox", "files"),
    ],
)
def test_a_command_without_its_extra_says_what_to_install(installed, tmp_path, line, extra):
    (tmp_path / "ods.toml").write_text("metadata.locations.inbox.url = '.'")
    (tmp_path / "dbt_project.yml").write_text("name: demo")
    done = run(installed / "ods", *line.split(), cwd=tmp_path, expect=1)
    assert f"pip install 'ods-engine[{extra}]'" in done.stdout + done.stderr

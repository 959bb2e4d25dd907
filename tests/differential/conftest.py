"""Each replay runs once per test file, for the folder of cases that the file names in CASES."""

import pytest

from tests.differential.comparing import Comparison
from tests.differential.replaying import (
    for_fallback,
    replay_with_dbt,
    replay_with_ods,
    selected_history,
)
from tests.support.warehouses import DuckDB


@pytest.fixture(scope="module")
def history(request):
    return selected_history(request.module.CASES, request)


@pytest.fixture(scope="module")
def new_duckdb(tmp_path_factory):
    """Gives a folder and a DuckDB file in it, outside the checkout, which may move."""

    def new(label):
        folder = tmp_path_factory.mktemp(label)
        return folder, DuckDB(folder / "warehouse.duckdb")

    return new


@pytest.fixture(scope="module")
def duckdb_twin(history, new_duckdb, warm_dbt):
    return replay_with_dbt(history, *new_duckdb("twin"), warm_dbt.wrapper)


@pytest.fixture(scope="module")
def on_duckdb(history, new_duckdb, duckdb_twin, warm_dbt):
    builds = replay_with_ods(history, *new_duckdb("worker"), warm_dbt.program)
    return Comparison(history, duckdb_twin, builds)


@pytest.fixture(scope="module")
def without_hashing(history, new_duckdb, duckdb_twin, warm_dbt):
    """As where scans are billed: no hash makes up for a mistake in the column analysis."""
    env = {"ODS__STATE__EARLY_CUTOFF": "false"}
    builds = replay_with_ods(history, *new_duckdb("unhashed"), warm_dbt.program, env=env)
    return Comparison(history, duckdb_twin, builds, variant="without_hashing")


@pytest.fixture(scope="module")
def through_fallback(history, new_duckdb, duckdb_twin, warm_dbt):
    history = for_fallback(history)
    builds = replay_with_ods(history, *new_duckdb("fallback"), warm_dbt.wrapper)
    return Comparison(history, duckdb_twin, builds, driver="cli")


@pytest.fixture(scope="module")
def on_postgres(history, tmp_path_factory, postgres_database, warm_dbt):
    """The store is on Postgres too, in another database."""
    new_folder = tmp_path_factory.mktemp
    twin = replay_with_dbt(history, new_folder("twin"), postgres_database(), warm_dbt.wrapper)
    builds = replay_with_ods(
        history,
        new_folder("worker"),
        postgres_database(),
        warm_dbt.program,
        state_db=postgres_database().url,
    )
    return Comparison(history, twin, builds, variant="on_postgres")


@pytest.fixture(scope="module", params=["on_duckdb", "on_postgres"])
def on_each_warehouse(request):
    return request.getfixturevalue(request.param)

"""Each replay runs once per test file, for the folder of cases that the file names in CASES."""

import pytest

from tests.differential.comparing import Comparison
from tests.differential.replaying import (
    for_fallback,
    replay_with_dbt,
    replay_with_ods,
    selected_history,
    write_dbt_wrapper,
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
def duckdb_twin(history, new_duckdb):
    return replay_with_dbt(history, *new_duckdb("twin"))


@pytest.fixture(scope="module")
def on_duckdb(history, new_duckdb, duckdb_twin):
    builds = replay_with_ods(history, *new_duckdb("worker"))
    return Comparison(history, "duckdb", "worker", duckdb_twin, builds)


@pytest.fixture(scope="module")
def through_fallback(history, new_duckdb, duckdb_twin):
    history = for_fallback(history)
    folder, warehouse = new_duckdb("fallback")
    builds = replay_with_ods(history, folder, warehouse, dbt=write_dbt_wrapper(folder))
    return Comparison(history, "duckdb", "cli", duckdb_twin, builds)


@pytest.fixture(scope="module")
def on_postgres(history, tmp_path_factory, postgres_database):
    """The store is on Postgres too, in another database."""
    twin = replay_with_dbt(history, tmp_path_factory.mktemp("twin"), postgres_database())
    builds = replay_with_ods(
        history,
        tmp_path_factory.mktemp("worker"),
        postgres_database(),
        state_db=postgres_database().url,
    )
    return Comparison(history, "postgres", "worker", twin, builds)

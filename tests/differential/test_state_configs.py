"""The same holds for a project with `state:` configs, run hooks and sources too large to scan."""

from tests.differential.comparing import for_each_case

CASES = "state_configs"


@for_each_case(CASES, "duckdb")
def test_duckdb(on_duckdb, case):
    on_duckdb.check(case)


def test_duckdb_runs_as_a_whole(on_duckdb):
    on_duckdb.check_whole_runs()


@for_each_case(CASES, "duckdb")
def test_fallback(through_fallback, case):
    through_fallback.check(case)


def test_fallback_runs_as_a_whole(through_fallback):
    through_fallback.check_whole_runs()


@for_each_case(CASES, "postgres")
def test_postgres(on_postgres, case):
    on_postgres.check(case)


def test_postgres_runs_as_a_whole(on_postgres):
    on_postgres.check_whole_runs()

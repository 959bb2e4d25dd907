"""What a project's macros add to a materialization is followed like the model's own SQL."""

from tests.differential.comparing import for_each_case

CASES = "macros"


@for_each_case(CASES)
def test_on_duckdb(on_duckdb, case):
    on_duckdb.check(case)


@for_each_case(CASES, "postgres")
def test_on_postgres(on_postgres, case):
    on_postgres.check(case)


@for_each_case(CASES, fallback=True)
def test_fallback(through_fallback, case):
    through_fallback.check(case)


def test_runs_as_a_whole(on_each_warehouse):
    on_each_warehouse.check_whole_runs()

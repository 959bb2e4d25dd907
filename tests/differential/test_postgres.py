"""ODS leaves Postgres as plain `dbt build` does."""

from tests.differential.comparing import for_each_case

CASES = "default"


@for_each_case(CASES, "postgres")
def test_worker(on_postgres, case):
    on_postgres.check(case)


def test_worker_runs_as_a_whole(on_postgres):
    on_postgres.check_whole_runs()

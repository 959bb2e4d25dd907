"""The same holds for a project with `state:` configs, run hooks and sources too large to scan."""

import pytest

from tests.differential.comparing import for_each_case

CASES = "state_configs"


@pytest.fixture(scope="module", params=["on_duckdb", "through_fallback", "on_postgres"])
def comparison(request):
    return request.getfixturevalue(request.param)


@for_each_case(CASES, "duckdb")
def test_case(comparison, case):
    comparison.check(case)


def test_runs_as_a_whole(comparison):
    comparison.check_whole_runs()

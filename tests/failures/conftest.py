import pytest

from tests.cli.conftest import ods  # noqa: F401
from tests.differential.starting import warm_dbt_running


@pytest.fixture(scope="session")
def dbt(clean_environment):
    with warm_dbt_running() as warm:
        yield warm.program

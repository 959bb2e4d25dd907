"""A refresh through the real dbt-snowflake adapter, against fakesnow."""

import pytest

from ods_engine import Engine
from tests.support.environment import dbt_of_version
from tests.support.projects import write_project
from tests.warehouses.test_fakesnow import snowflake  # noqa: F401

pytestmark = pytest.mark.services


def test_a_new_column_and_a_leftover_are_found(snowflake, tmp_path):  # noqa: F811
    snowflake.ask("create schema raw")
    snowflake.ask("create table raw.orders (id int primary key, note text)")
    snowflake.ask("create table raw.orders__dbt_tmp (id int)")
    output = snowflake.dbt_output() | {"schema": "raw"}
    files = {
        "profiles.yml": {"demo": {"target": "dev", "outputs": {"dev": output}}},
        "models/raw.yml": {"sources": [{"name": "raw", "tables": [{"name": "orders"}]}]},
    }
    root = write_project(tmp_path, snowflake, files)
    metadata = Engine(root, dbt=dbt_of_version("snowflake")).metadata()
    first = metadata.refresh()
    snowflake.ask("alter table raw.orders add column zip text")
    assert [each.summary for each in metadata.refresh().pending] == ["+1 column (ZIP)"]
    assert (first.leftovers, first.warnings) == (["DB.RAW.ORDERS__DBT_TMP"], [])

"""The comparing query, on both real warehouses."""

import pytest
import sqlglot

from ods_engine.features.ci.data_diff import TablePair
from ods_engine.warehouses.registry import warehouse_for
from tests.support.warehouses import DuckDB

ODD = 'a "b"; --'
COLUMNS = {"id": "integer", "fee": "numeric(10,2)", ODD: "json", "is_on": "boolean"}
TABLES = """
create table a (id integer, fee numeric(10,2), "a ""b""; --" json, is_on boolean, old integer);
create table b (id bigint, fee numeric(14,4), "a ""b""; --" json, is_on boolean);
create table empty (other integer);
insert into a values
    (1, 1.5, '{}', true, 0), (2, null, null, null, 0), (3, null, '[1]', true, 0),
    (null, 4, '{}', true, 0), (5, 5, '{}', true, 0), (6, 6, '{}', true, 0);
insert into b values
    (1, 1.5, '{}', true), (2, null, null, null), (3, 3, '[2]', true),
    (null, 4, '{}', false), (5, 5, '{}', true), (5, 9, '{}', true), (7, 7, '{}', true);
"""
OLD, NEW = COLUMNS | {"old": "integer"}, COLUMNS | {"id": "bigint", "fee": "numeric(14,4)"}


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def diff(request, tmp_path_factory):
    if request.param == "duckdb":
        warehouse = DuckDB(tmp_path_factory.mktemp("diff") / "diff.duckdb")
    else:
        warehouse = request.getfixturevalue("postgres_database")()
    warehouse.execute(TABLES)

    def diff(key, head="b", columns=NEW):
        pair = TablePair("a", head, OLD, columns, key, warehouse_for(warehouse.kind))
        (row,) = warehouse.query(pair.query())
        return pair.read("id", "name", [None if cell is None else str(cell) for cell in row])

    return diff


def test_with_a_key_that_is_null_or_repeats(diff):
    found = diff(["id"])
    assert (found.base_rows, found.rows, found.added_rows, found.removed_rows) == (6, 7, 2, 1)
    assert (found.changed_rows, found.base_duplicate_rows, found.duplicate_rows) == (2, 0, 2)
    changed = {each.name: each.changed_rows for each in found.columns}
    assert changed == {"id": None, "fee": 1, ODD: 1, "is_on": 1, "old": None}


def test_without_a_key_whole_rows_are_compared(diff):
    found = diff([])
    assert (found.added_rows, found.removed_rows, found.changed_rows) == (4, 3, None)


def test_a_key_of_every_column(diff):
    assert diff(list(COLUMNS)).changed_rows == 0


def test_tables_that_share_no_column(diff):
    found = diff([], "empty", {"other": "integer"})
    assert (found.base_rows, found.rows, found.removed_rows) == (6, 0, 6)


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "databricks", "redshift"])
def test_the_query_parses_in_other_dialects(dialect):
    query = sqlglot.parse_one(
        TablePair("a", "b", OLD, NEW, ["id"], warehouse_for(dialect)).query(), dialect
    )
    assert {table.name for table in query.find_all(sqlglot.exp.Table)} == {"a", "b"}

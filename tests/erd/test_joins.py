from pathlib import Path

import pytest
import yaml

from ods_engine.sql.columns.model import ResolvedTable
from ods_engine.sql.joins import find_joins
from ods_engine.sql.parsing import UnreadableSqlError

CASES = yaml.safe_load((Path(__file__).parent / "join_cases.yml").read_text())
COLUMNS = {"o": ["id", "cid", "t"], "c": ["id", "t", "boss"], "u": []}


def joins(sql):
    def find_table(name):
        table = name[-1]
        return (
            ResolvedTable(table, dict.fromkeys(COLUMNS[table]) or None)
            if table in COLUMNS
            else None
        )

    return [
        f"{join.left}-{join.right}: {' '.join(map('='.join, join.pairs))}"
        + " grouped" * join.is_regrouped
        for join in find_joins(sql, "duckdb", find_table, "inlined_")
    ]


@pytest.mark.parametrize("name", CASES)
def test_joins(name):
    sql, *expected = CASES[name]
    assert joins(sql) == expected


def test_long_sql_is_followed():
    ctes = ", ".join(f"s{n + 1} as (select * from s{n})" for n in range(1200))
    tests = " and ".join(["s.cid = c.id"] * 1200)
    sql = f"with s0 as (from o), {ctes} select 1 from s1200 s join c on {tests}"
    assert joins(sql + " union all select 1" * 1200) == ["c-o: id=cid"]


DOUBLING = ", ".join(f"s{n + 1} as (select * from s{n} a, s{n} b)" for n in range(60))


@pytest.mark.parametrize(
    "sql",
    [
        "select from join (",
        "(" * 5000 + "1" + ")" * 5000,
        f"with s0 as (from o), {DOUBLING} from c",
    ],
    ids=["broken", "deep", "doubling"],
)
def test_unreadable_sql_is_refused(sql):
    with pytest.raises(UnreadableSqlError):
        joins(sql)

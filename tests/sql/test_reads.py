from pathlib import Path

import pytest
import yaml

from ods_engine.sql.names import relation_key
from ods_engine.sql.normal_form import normal_form
from ods_engine.sql.reads import hook_statements, query_reads

CASES = Path(__file__).with_name("cases")
READS = yaml.safe_load((CASES / "reads.yml").read_text())
FORMS = yaml.safe_load((CASES / "normal_form.yml").read_text())


@pytest.mark.parametrize("case", READS, ids=[case["sql"] for case in READS])
def test_query_reads(case):
    reads = query_reads(case["sql"], case.get("dialect", "duckdb"))
    assert bool(reads.unknown) == case.get("unknown", False)
    if not reads.unknown:
        assert [relation_key(table) for table in reads.tables] == case.get("tables", [])
        assert reads.clock.name == case.get("clock", "NONE")
        assert reads.random == case.get("random", False)
        assert reads.data_shapes_columns == case.get("data_shapes_columns", False)


@pytest.mark.parametrize(
    "sql",
    [
        "select " + "abs(" * 5000 + "z" + ")" * 5000,
        "select " + "not " * 5000 + "z",
        "select " + "case when a then " * 5000 + "1" + " end" * 5000,
    ],
    ids=["calls", "prefixes", "cases"],
)
def test_deep_nesting_is_unknown(sql):
    assert "nested" in query_reads(sql, "duckdb").unknown


def test_a_long_flat_chain_is_read():
    sql = " union all ".join(f"select 1 + 1 from t{n % 3}" for n in range(3000))
    assert len(query_reads(sql, "duckdb").tables) == 3


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("grant select on t to r; analyze t; create index on t (a); -- done", []),
        ("insert into log (a) select a from t", [(("log",), [("t",)], False)]),
        ("create table if not exists log (a int)", [(("log",), [], False)]),
        ("grant all on t to r; delete from t using u", [(None, [("t",), ("u",)], False)]),
        ("alter table t add column a int", [(None, [("t",)], False)]),
        ("alter table t drop constraint if exists pk; lock table t; begin transaction", []),
        ("call refresh_things()", [(None, [], True)]),
        ("set search_path = other", [(None, [], True)]),
        ("insert into t values (1) on conflict (a) do update set b = 1", [(None, [("t",)], False)]),
    ],
)
def test_hook_statements(sql, expected):
    found = hook_statements(sql, "postgres")
    assert [(s.appends_to, list(s.reads.tables), bool(s.reads.unknown)) for s in found] == expected


@pytest.mark.parametrize("dialect", ["postgres", "duckdb"])
@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [(*pair, group == "same") for group, pairs in FORMS.items() for pair in pairs],
)
def test_normal_form(first, second, is_same, dialect):
    assert (normal_form(first, dialect) == normal_form(second, dialect)) == is_same

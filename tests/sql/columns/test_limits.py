"""Queries whose size or depth could take the process down."""

import pytest

from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import Certainty
from tests.sql.columns.tables import lookup

TABLES = lookup({"loads": ["k", "w"], "grid": ["z"]})


def sources(column):
    return {(item.table, item.column) for item in column.derivation.inputs}


def chain(first, step, length, last):
    steps = [f"s{n} as ({step.format(previous=f's{n - 1}')})" for n in range(1, length + 1)]
    return f"with s0 as ({first}), {', '.join(steps)} select {last} from s{length}"


@pytest.mark.parametrize("tables", [TABLES, lookup({})], ids=["known columns", "unknown columns"])
def test_a_chain_of_self_joins_is_not_walked_path_by_path(tables):
    step = "select l.k, l.w * r.w as w from {previous} l join {previous} r on l.k = r.k"
    analysis = analyse(chain("select k, w from loads", step, 40, "w"), "", tables)
    assert sources(analysis.columns[0]) == {("loads", "w")}
    assert {item.column for item in analysis.rows.inputs} == {"k"}


def test_columns_that_double_at_each_step_are_refused(monkeypatch):
    monkeypatch.setattr("ods_engine.sql.columns.context.MAX_WORK", 50_000)
    sql = chain("select k from loads", "select * from {previous} l, {previous} r", 60, "1 as x")
    analysis = analyse(sql, "postgres", TABLES)
    assert analysis.is_opaque
    assert "expands" in analysis.notes[0]


def test_a_struct_that_doubles_at_each_step_is_traced():
    sql = chain("select k from loads", "select {{'a': k, 'b': k}} as k from {previous}", 60, "k")
    assert sources(analyse(sql, "duckdb", TABLES).columns[0]) == {("loads", "k")}


@pytest.mark.parametrize(
    "sql",
    [
        f"select {'abs(' * 5000}z{')' * 5000} as z from grid",
        f"select z from {'(select z from ' * 5000}grid{') s' * 5000}",
        f"select {'not ' * 5000}z as z from grid",
        f"select z{'.a' * 5000} as z from grid",
        f"select z{'[1]' * 5000} as z from grid",
        f"select z{'::int' * 5000} as z from grid",
    ],
    ids=["calls", "subqueries", "prefixes", "fields", "subscripts", "casts"],
)
def test_deep_nesting_is_traced_or_opaque(sql):
    analysis = analyse(sql, "duckdb", TABLES)
    if analysis.is_opaque:
        assert analysis.notes
    else:
        assert sources(analysis.columns[0]) == {("grid", "z")}


@pytest.mark.parametrize(
    "sql",
    [
        f"select {' + '.join(['z'] * 3000)} as z from grid",
        " union all ".join(["select z from grid"] * 1500),
        chain("select z from grid", "select * from {previous}", 1500, "z"),
    ],
    ids=["sum", "union", "ctes"],
)
def test_long_flat_queries_are_exact(sql):
    (column,) = analyse(sql, "duckdb", TABLES).columns
    assert sources(column) == {("grid", "z")}
    assert column.derivation.certainty is Certainty.EXACT


def test_an_analysis_holds_no_literal():
    sql = "select 'hunter2', z || 'hunter2' as x from grid where z <> 'hunter2'"
    analysis = analyse(sql, "duckdb", TABLES)
    assert len(analysis.columns) == 2
    assert "hunter2" not in repr(analysis)

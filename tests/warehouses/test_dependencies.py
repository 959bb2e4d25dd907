"""What a query depends on besides its tables, on real Postgres and DuckDB."""

from pathlib import Path

import duckdb
import pytest
import yaml

from ods_engine.planning.warehouse_state import FUNCTION, TIME
from ods_engine.sql.reads import query_reads
from tests.support.observers import Database, Watch

CASES = yaml.safe_load(Path(__file__).with_name("dependencies.yml").read_text())


def inputs(database, sql):
    """The version of each input of the query."""
    watch = Watch(database.kind, database.run).open()
    warehouse_state, reads = watch.warehouse_state, query_reads(sql, database.kind)
    warehouse_state.versions([], reads, strict_clock=True)
    watch.observer.probe(warehouse_state.wanted)
    assert watch.warnings == []
    return {
        key: each.data
        for key, each in warehouse_state.versions([], reads, strict_clock=True).items()
    }


@pytest.mark.parametrize("name", CASES)
def test_inputs_follow_what_a_query_uses(name, postgres_database):
    case = CASES[name]
    kind = "duckdb" if case.get("duckdb") else "postgres"
    with duckdb.connect() if kind == "duckdb" else postgres_database().connect() as connection:
        database = Database(kind, connection)
        database.run(case["setup"])
        unrelated = {sql: inputs(database, sql) for sql in case.get("unrelated", [])}
        assert not any(key.startswith(FUNCTION) for each in unrelated.values() for key in each)
        before = {sql: inputs(database, sql) for sql in case["queries"]}
        for sql, found in before.items():
            assert (TIME in found) == case.get("clock", False), sql
            is_tracked = all(data for key, data in found.items() if key != TIME)
            assert is_tracked != case.get("untracked", False), (sql, found)
            assert inputs(database, sql) == found
        for change in case.get("changes", []):
            database.run(change)
            after = {sql: inputs(database, sql) for sql in before}
            for sql, found in after.items():
                assert all(found.values()) and found != before[sql], (change, sql, found)
            assert {sql: inputs(database, sql) for sql in unrelated} == unrelated
            before = after


def test_no_literal_or_column_name_is_kept(postgres_database):
    database = postgres_database()
    database.execute("""
        create function keyed() returns text language plpgsql immutable
        as $$ begin return 'hunter2('; end $$""")
    with database.connect() as connection:
        session = (
            Watch("postgres", Database("postgres", connection).run).open().warehouse_state.session
        )
    reads = query_reads("select t.hunter2, to_tsvector('hunter2', $$hunter2$$) from t", "postgres")
    assert (reads.unknown, session.functions["keyed"].reads.unknown) == (None, None)
    assert "hunter2" not in reads.model_dump_json() + session.model_dump_json()

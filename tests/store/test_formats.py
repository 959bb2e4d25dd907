"""A store that any release wrote opens whole, on SQLite and on PostgreSQL."""

import json
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command, config

from ods_engine import Engine
from ods_engine.config.store_address import Address
from ods_engine.store.tables import SCHEMA_VERSION, VERSION_TABLE
from tests.store.keeping_format import FORMATS, answers, write_its_project

VERSIONS = [str(version) for version in range(1, SCHEMA_VERSION + 1)]


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def root(version, tmp_path):
    write_its_project(tmp_path)
    (tmp_path / ".ods").mkdir()
    with closing(sqlite3.connect(tmp_path / ".ods" / "state.db")) as store:
        store.executescript((FORMATS / version / "state.sql").read_text())
    return tmp_path


def copy_to_postgres(root, version, url):
    """Into the tables that the migrations up to that version make."""
    source = sa.create_engine(f"sqlite:///{root}/.ods/state.db")
    target = sa.create_engine(Address.parse(url, root).url)
    kept = sa.MetaData()
    kept.reflect(source)
    with source.connect() as reading, target.begin() as writing:
        settings = config.Config(attributes={"connection": writing})
        settings.set_main_option("script_location", "ods_engine.store:migrations")
        command.upgrade(settings, version)
        for table in kept.sorted_tables:
            rows = reading.execute(table.select()).mappings().all()
            if rows and table.name != VERSION_TABLE:
                writing.execute(table.insert(), rows)
    source.dispose()
    target.dispose()


def with_only_the_fields_of(then, now):
    """Later releases may add fields. The store's own name is no part of it."""
    if isinstance(then, dict) and isinstance(now, dict):
        same = {key: then[key] for key in then.keys() & {"state_db", "journal"}}
        return {k: with_only_the_fields_of(then[k], now[k]) for k in then.keys() & now} | same
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(with_only_the_fields_of, then, now))
    return now


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_it_gives_the_answers_that_it_gave_then(root, version, kind, request):
    url = None
    if kind == "postgres":
        url = request.getfixturevalue("postgres_database")().url
        copy_to_postgres(root, version, url)
    engine = Engine(root, state_db=url)
    then = json.loads((FORMATS / version / "answers.json").read_text())
    assert all(then.values())
    assert with_only_the_fields_of(then, answers(engine)) == then
    assert engine.doctor().problems == []


def test_a_build_goes_on_from_it(root, warm_dbt):
    engine = Engine(root, dbt=warm_dbt.program)
    earlier = len(engine.history().snapshots)
    report = engine.run().result()
    assert report.problem is None
    reasons = {reason.code for entry in report.plan.entries for reason in entry.reasons}
    assert "relation_missing" in reasons
    assert "never_built" not in reasons
    assert len(engine.history().snapshots) == earlier + 1
    [reader] = engine.usage().who("priced.amount", days=36500).readers
    assert reader.reader == "ada@example.com"

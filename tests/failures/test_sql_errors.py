"""Everyday mistakes, made on the real databases. Without dbt they cost next to nothing."""

from pathlib import Path

import duckdb
import psycopg2
import pytest
import yaml

from ods_engine.redaction import Redactor
from ods_engine.redaction.error_patterns import catalogue

QUERIES = yaml.safe_load(Path(__file__).with_name("queries.yml").read_text())
TABLES = """
    create table people as select 1 as id, current_date as born;
    create table orders (id int, total int);
    create view recent as select * from orders;"""


@pytest.fixture(params=["duckdb", "postgres"])
def database(request):
    if request.param == "duckdb":
        with duckdb.connect() as connection:
            yield "duckdb", connection
    else:
        place = request.getfixturevalue("postgres_database")()
        address = {key: getattr(place, key) for key in ("host", "port", "user", "dbname")}
        connection = psycopg2.connect(**address)
        connection.autocommit = True
        yield "postgres", connection.cursor()
        connection.close()


def test_each_mistake_gets_its_symptom(database):
    kind, cursor = database
    cursor.execute(TABLES)
    wrong = {}
    for symptom, cases in QUERIES.items():
        for sql in filter(None, (c.get(kind) if isinstance(c, dict) else c for c in cases)):
            cursor.execute("begin")
            with pytest.raises((duckdb.Error, psycopg2.Error)) as raised:
                cursor.execute(sql)
            cursor.execute("rollback")
            summary = Redactor({}, {}).summary(f"Database Error\n{raised.value}")
            known = catalogue().recognise(summary)
            if (known and known.pattern.symptom.id) != symptom:
                wrong[sql] = summary.message
    assert wrong == {}

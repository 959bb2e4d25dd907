"""The two real warehouses, behind the same few methods."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import duckdb
import psycopg


@dataclass(frozen=True)
class DuckDB:
    """A DuckDB file. It is open only during a call, so that dbt can open it in between."""

    path: Path
    kind: ClassVar = "duckdb"
    schema: ClassVar = "main"

    def dbt_output(self):
        return {"type": "duckdb", "path": str(self.path), "schema": self.schema}

    def connect(self):
        return duckdb.connect(self.path)

    def execute(self, script):
        with self.connect() as connection:
            connection.execute(script)

    def query(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()


@dataclass(frozen=True)
class Postgres:
    """One database of the test server, which trusts every loopback client."""

    host: str
    port: int
    user: str
    dbname: str
    kind: ClassVar = "postgres"
    schema: ClassVar = "main"

    @property
    def url(self):
        return f"postgresql://{self.user}@{self.host}:{self.port}/{self.dbname}"

    def dbt_output(self):
        return {
            "type": "postgres",
            "host": self.host,
            "port": self.port,
            "user": self.user,
            "password": "",
            "dbname": self.dbname,
            "schema": self.schema,
        }

    def connect(self):
        # `main` comes first, as on DuckDB, so that one query text suits both.
        return psycopg.connect(self.url, autocommit=True, options="-c search_path=main,public")

    def execute(self, script):
        with self.connect() as connection:
            connection.execute(script)

    def query(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

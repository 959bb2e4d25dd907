"""Seeded, layered dbt projects for the benchmarks.

project = generate(folder, models=200)
project.load_sources()
project.edit_leaf()
"""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

NAME = "bench"
MODELS_PER_SOURCE = 10
VIEW_SHARE = 0.3
# Without a load time, opendatasuite would rebuild every reader of a source.
LOAD_TIME = {
    "loaded_at_field": "loaded_at",
    "freshness": {"warn_after": {"count": 100_000, "period": "day"}},
}


@dataclass(frozen=True)
class Project:
    root: Path
    #: The tables of the schema `raw`.
    sources: list[str]
    #: Each model with the models that it reads, parents first.
    parents: dict[str, list[str]]
    #: A table that no model reads.
    leaf: str
    #: None for the file `bench.duckdb` in the project's folder.
    postgres_url: str | None

    def load_sources(self, rows: int = 10_000) -> None:
        """Creates the source tables, or replaces them."""
        statements = ["create schema if not exists raw"]
        for position, source in enumerate(self.sources):
            statements += [
                f"drop table if exists raw.{source} cascade",
                f"create table raw.{source} as"
                f" select n as id, n % 17 as category, (n * {position + 3}) % 1000 as amount,"
                " timestamp '2026-01-01' as loaded_at"
                f" from generate_series(1, {rows}) as series(n)",
            ]
        self._execute(";\n".join(statements))

    def edit_leaf(self) -> str:
        """Changes the leaf's values, differently on each call. Returns its name."""
        path = self.root / "models" / f"{self.leaf}.sql"
        path.write_text(path.read_text().replace(" as amount", " + 1 as amount"))
        return self.leaf

    def _execute(self, script: str) -> None:
        if self.postgres_url is None:
            import duckdb

            with duckdb.connect(self.root / f"{NAME}.duckdb") as database:
                database.execute(script)
        else:
            import psycopg

            with psycopg.connect(self.postgres_url) as connection:
                connection.execute(script)


def generate(
    root: Path,
    models: int = 200,
    *,
    seed: int = 0,
    postgres_url: str | None = None,
    threads: int = 4,
) -> Project:
    """Writes a project of tables and views, with one test a model and one source per ten models.

    Each layer is as wide as there are sources, and a model reads one or two of the layer before.
    """
    choices = random.Random(seed)
    root = Path(root).absolute()
    width = max(1, models // MODELS_PER_SOURCE)
    sources = [f"source_{position:03}" for position in range(width)]
    names = [f"model_{position:04}" for position in range(models)]
    parents: dict[str, list[str]] = {}
    (root / "models").mkdir(parents=True, exist_ok=True)
    for position, name in enumerate(names):
        layer = position // width
        above = names[(layer - 1) * width : layer * width] if layer else []
        parents[name] = choices.sample(above, min(len(above), choices.randint(1, 2)))
        reads = [f"ref('{parent}')" for parent in parents[name]]
        is_view = choices.random() < VIEW_SHARE and name != names[-1]
        sql = _model_sql(reads or [f"source('raw', '{sources[position]}')"], position, is_view)
        (root / "models" / f"{name}.sql").write_text(sql)

    tested_id = [{"name": "id", "tests": ["not_null"]}]
    output = _output(root, postgres_url) | {"schema": "main", "threads": threads}
    documents = {
        "dbt_project.yml": {
            "name": NAME,
            "version": "1.0.0",
            "profile": NAME,
            "flags": {"send_anonymous_usage_stats": False},
        },
        "profiles.yml": {NAME: {"target": "dev", "outputs": {"dev": output}}},
        "models/schema.yml": {
            "version": 2,
            "sources": [
                {"name": "raw", "config": LOAD_TIME, "tables": [{"name": name} for name in sources]}
            ],
            "models": [{"name": name, "columns": tested_id} for name in names],
        },
    }
    for path, document in documents.items():
        (root / path).write_text(yaml.safe_dump(document, sort_keys=False))
    return Project(root, sources, parents, names[-1], postgres_url)


def _model_sql(reads: list[str], position: int, is_view: bool) -> str:
    first, *others = (f"{{{{ {read} }}}}" for read in reads)
    addend = "b.amount" if others else position
    lines = [
        f"{{{{ config(materialized='{'view' if is_view else 'table'}') }}}}",
        f"select a.id, a.category, (a.amount + {addend}) % 1000 as amount",
        f"from {first} as a",
        *(f"join {other} as b on b.id = a.id" for other in others),
    ]
    return "\n".join(lines) + "\n"


def _output(root: Path, postgres_url: str | None) -> dict[str, Any]:
    if postgres_url is None:
        return {"type": "duckdb", "path": str(root / f"{NAME}.duckdb")}
    url = urlsplit(postgres_url)
    return {
        "type": "postgres",
        "host": url.hostname,
        "port": url.port or 5432,
        "user": url.username,
        "password": url.password or "",
        "dbname": url.path.lstrip("/"),
    }

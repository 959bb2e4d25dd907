"""Times a first and an idle run on a real Trino beside `dbt build`, on Iceberg and on Delta Lake.

    python -m benchmarks.trino

Run `make test-trino-short` first, which installs Trino. The models are all tables, in chains of ten
over sources with no configuration. Trino's own log shows what each idle run asked and read.
"""

import argparse
import json
import statistics
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.timing import timed
from tests.support.environment import ODS, dbt_of_version
from tests.support.projects import write_project
from tests.support.trino import FORMATS, data_tables, running_server

MODELS_PER_SOURCE = 10
#: Rounds that aren't counted, since a new Java process is slow at first.
WARM_UPS = 2
ROWS = (
    "select n as id, n % 17 as category, n * 3 as amount from unnest(sequence(1, 10000)) as s (n)"
)


def prepare(root, place, models):
    """Creates the sources, and writes the project."""
    sources = [f"source_{n}" for n in range(0, models, MODELS_PER_SOURCE)]
    place.execute(";".join(f"create table {name} as {ROWS}" for name in sources))
    tables = [{"name": name} for name in sources]
    files = {
        "models/raw.yml": {"sources": [{"name": "raw", "schema": place.schema, "tables": tables}]}
    }
    for n in range(models):
        parent = (
            f"ref('model_{n - 1}')" if n % MODELS_PER_SOURCE else f"source('raw', 'source_{n}')"
        )
        files[f"models/model_{n}.sql"] = (
            f"select id, category, amount + {n} as amount from {{{{ {parent} }}}}"
        )
    return write_project(root, place, files, settings={"models": {"+materialized": "table"}})


@contextmanager
def new_project(server, catalog, models):
    """Gives the folder and the schema of a project that has never been built."""
    with server.scratch_schema(catalog) as place, tempfile.TemporaryDirectory() as folder:
        place = replace(place, user=place.schema)
        yield prepare(Path(folder), place, models), place


def measure(new, rounds):
    """Prints the times of one table format. `new` makes a project."""
    dbt = dbt_of_version("trino")
    plain, build = (dbt, "build"), (ODS, "state", "build", "--json", "--dbt", dbt)
    first = {plain: [], build: []}
    for _ in range(WARM_UPS + rounds):
        for command, times in first.items():
            with new() as (root, _):
                times.append(timed(command, root)[0])
    with new() as (root, place):
        timed(build, root)
        idle = []
        for _ in range(rounds):
            with place.logging(place.user) as queries:
                seconds, output = timed(build, root)
            if json.loads(output)["result"]["build"] or data_tables(queries):
                raise SystemExit("a run with nothing changed built or read a table")
            idle.append(seconds)
        again = [timed(plain, root)[0] for _ in range(rounds)]
    print(f"{place.catalog}: an idle run sends {len(queries)} statements, and reads no table")
    rows = {"first": (first[plain][WARM_UPS:], first[build][WARM_UPS:]), "idle": (again, idle)}
    for label, sides in rows.items():
        theirs, ours = map(statistics.median, sides)
        print(f"{label:<5} dbt {theirs:5.1f} s, ODS {ours:5.1f} s, {ours / theirs:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3, help="runs for each median")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    with running_server() as server:
        for catalog in options.formats:
            measure(partial(new_project, server, catalog, options.models), options.rounds)


if __name__ == "__main__":
    main()

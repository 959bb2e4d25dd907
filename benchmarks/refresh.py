"""Times `ods metadata refresh` on Postgres, for a source of 20 tables and one of 2,000.

    python -m benchmarks.refresh

Each table has ten columns and a primary key, and is declared by name.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.commands import run_ods
from tests.support.postgres import create_database, running_server
from tests.support.projects import write_project

SIZES = (20, 2000)
COLUMNS = "id int primary key, " + ", ".join(f"c{n} varchar(20)" for n in range(9))


def prepare(server, root, size):
    warehouse = create_database(server)
    warehouse.execute("create schema raw")
    with warehouse.connect() as connection:
        for n in range(size):
            connection.execute(f"create table raw.t{n} ({COLUMNS})")
    source = {"name": "raw", "tables": [{"name": f"t{n}"} for n in range(size)]}
    return write_project(root, warehouse, {"models/sources.yml": {"sources": [source]}})


def seconds(root, size):
    started = time.monotonic()
    [report] = run_ods("metadata", "refresh", "raw", cwd=root).result["connections"]
    assert report["inspected"] == size
    return time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5, help="refreshes after the first")
    rounds = parser.parse_args().rounds
    with running_server() as server, tempfile.TemporaryDirectory() as folder:
        roots = {size: prepare(server, Path(folder, str(size)), size) for size in SIZES}
        # In turn, so that other work on the machine slows both alike.
        times = [[seconds(roots[size], size) for size in SIZES] for _ in range(rounds + 1)]
    later = [statistics.median(column) for column in zip(*times[1:], strict=True)]
    for label, (few, many) in {"first": times[0], f"median of {rounds} more": later}.items():
        print(f"{label}: {SIZES[0]} tables {few:.1f} s, {SIZES[1]:,} tables {many:.1f} s", end="")
        print(f", {many / few:.2f} times as long")


if __name__ == "__main__":
    main()

"""The engine's own CPU time and memory as a project grows, and the store's as runs pile up.

Run it from the repository's root: python -m benchmarks.scale
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.projects import NAME, generate
from benchmarks.timing import timed
from ods_engine.config.store_address import Address
from ods_engine.store.database import Database
from ods_engine.store.records import Records
from ods_engine.store.retention import Retention
from ods_engine.store.runs import Runs

# The `ods` program, which then tells what its own process used. dbt is another process.
ODS = """
import json, pathlib, resource
from ods_cli.main import main
status, used = main(), resource.getrusage(resource.RUSAGE_SELF)
pathlib.Path("used.json").write_text(json.dumps([used.ru_utime + used.ru_stime, used.ru_maxrss]))
raise SystemExit(status)
"""
# These spare dbt most of an hour at 10,000 models, and the engine nothing.
QUICK_DBT = ("--", "--log-level-file", "none", "--use-fast-test-edges")
NODES_PER_RUN = 20


def measure_engine(root: Path, models: int) -> None:
    project = generate(root, models)
    project.load_sources(rows=100)
    for work in ("first build", "idle", "one leaf edited"):
        if "edited" in work:
            project.edit_leaf()
        timed([sys.executable, "-c", ODS, "state", "build", *QUICK_DBT], root)
        seconds, kibibytes = json.loads((root / "used.json").read_text())
        print(f"| {models:,} | {work} | {seconds:.1f} s | {kibibytes / 1024:.0f} MiB |", flush=True)


def measure_store(root: Path, count: int) -> None:
    """Stores a part of the real first build again and again, without dbt."""
    address, scope = Address.parse(".ods/state.db", root), f"{NAME}/default"
    with closing(Database.open(address)) as database:
        runs, times = Runs(database), []
        first = runs.in_scope(scope)[-1]
        journal, records = runs.journal(first.run_id), Records(database, first.location)
        keys = [key for places in records.places().values() for _, key in places]
        for number in range(1, count + 1):
            started, run_id = time.perf_counter(), f"run-{number}"
            run = first.model_copy(update={"run_id": run_id, "finished_at": datetime.now(UTC)})
            some = keys[number * NODES_PER_RUN % len(keys) :][:NODES_PER_RUN]
            records.load(some)
            runs.append(run_id, 0, journal[-2 * NODES_PER_RUN :])
            with database.writing() as connection:
                runs.begin(connection, run)
                for key in some:
                    records.settle(connection, scope, key, records.by_key[key])
                runs.finish(connection, run, [each.node for each in records.by_key.values()])
                Retention(runs=200, days=90).apply(connection, scope)
            times.append(time.perf_counter() - started)
            if number % (count // 10) == 0:
                size, took = address.path.stat().st_size / 2**20, statistics.median(times[-50:])
                print(f"| {number:,} | {size:.0f} MiB | {took * 1000:.0f} ms |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--runs", type=int, default=1000, help="to store; 0 for none")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the projects in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ods-scale-") as temporary:
        folder = args.keep or Path(temporary)
        print("| Models | Run | CPU | Memory |")
        for models in args.models:
            measure_engine(folder / str(models), models)
        if args.runs:
            print("| Runs | Store | Time to store one |")
            measure_store(folder / str(args.models[0]), args.runs)


if __name__ == "__main__":
    main()

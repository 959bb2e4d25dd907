"""Takes histories through plain `dbt build`."""

import functools
import gc
import hashlib
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from importlib import import_module
from importlib.metadata import version

from tests.generated.checkout import Checkout, small_environment
from tests.generated.histories import flags
from tests.generated.observing import owner, read_outcomes
from tests.support.outcomes import ENDINGS

#: Raise it when the twin observes something else, so that cached outcomes are dropped.
FORMAT = 3


def twin_outcomes(histories, folder, new_warehouse, kind, cache=None):
    """Each history's outcomes by its name. Only those that `cache` lacks are played."""
    paths = {h.name: cache / f"{h.name}-{_key(h, kind)}.pickle" for h in histories if cache}
    known = {name: pickle.loads(path.read_bytes()) for name, path in paths.items() if path.exists()}
    if missing := [history for history in histories if history.name not in known]:
        played = _play(Checkout(missing, folder, new_warehouse(folder)))
        known |= played
        for name in played.keys() & paths.keys():
            paths[name].parent.mkdir(parents=True, exist_ok=True)
            paths[name].write_bytes(pickle.dumps(played[name]))
    return known


def _key(history, kind):
    versions = [version(name) for name in ("dbt-core", f"dbt-{kind}", "duckdb")]
    text = repr((FORMAT, kind, versions, history.describe()))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _play(checkout):
    played = {history.name: [] for history in checkout.histories}
    for number, build in enumerate(checkout.builds):
        options = flags(build, checkout.advance(number))
        started = datetime.now(UTC)
        endings = _dbt_process().submit(_build, checkout.root, options).result()
        outcomes = read_outcomes(checkout.warehouse, started)
        for name, status in endings.items():
            outcomes[owner(name)].endings[name] = ENDINGS[status]
        for name, so_far in played.items():
            so_far.append(outcomes[name])
    return played


@functools.cache
def _dbt_process():
    """One process serves every build, since starting dbt costs as much as a hundred nodes."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_dbt)


def _prepare_dbt():
    env = small_environment()
    os.environ.clear()
    os.environ.update(env)
    import_module("tests.generated.startup.sitecustomize")
    gc.set_threshold(50_000)


def _build(root, options):
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager
    from dbt.cli.main import dbtRunner

    os.chdir(root)
    done = dbtRunner().invoke(["build", *options, "--log-level", "none", "--no-write-json"])
    # Only one process can have a DuckDB file open.
    DuckDBConnectionManager.close_all_connections()
    gc.collect()
    if done.exception:
        raise RuntimeError(f"dbt stopped in {root}: {done.exception}")
    return {result.node.name: str(result.status) for result in done.result}

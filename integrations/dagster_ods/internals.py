"""Every use of a Dagster step's internals. Without them a step is slower, and as right."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from dagster_ods.results import AssetEvent
from ods_engine import Run


@contextmanager
def stopping_with_step(context: dg.AssetExecutionContext, run: Run) -> Iterator[None]:
    """Cancels the run if the step ends first.

    An interrupt that lands while Dagster stores a result never reaches the generator.
    """
    step, has_ended = context.get_step_execution_context(), threading.Event()

    def watch() -> None:
        while not has_ended.wait(0.2):
            if getattr(step, "step_exception", None) or not threading.main_thread().is_alive():
                with run:
                    run.cancel()
                break

    # No daemon, so that the process stays until dbt has cancelled its queries.
    threading.Thread(target=watch, name="ods-step", daemon=False).start()
    try:
        yield
    finally:
        has_ended.set()


def with_batched_lookups(
    context: dg.AssetExecutionContext, events: Iterable[AssetEvent]
) -> Iterator[AssetEvent]:
    """Passes the events on, while filling Dagster's cache of materializations in batches.

    Dagster reads each one back for its children and checks, one query apiece. That is a fifth of
    its work in an idle run.
    """
    step, specs = context.get_step_execution_context(), context.assets_def.specs_by_key
    unread: set[dg.AssetKey] = set()
    for event in events:
        key = event.asset_key
        is_asset = isinstance(event, dg.MaterializeResult)
        needed = {dep.asset_key for dep in specs[key].deps} if key and is_asset else {key}
        if not unread.isdisjoint(needed):
            with suppress(AttributeError):
                step._data_version_cache._fetch_input_asset_version_info(list(unread))
            unread.clear()
        yield event
        if key and is_asset:
            unread.add(key)

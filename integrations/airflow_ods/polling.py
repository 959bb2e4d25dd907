"""Probes the warehouse from the triggerer, whose one event loop serves every trigger.

Planning holds the interpreter for seconds on a large project, so a thread is not enough: each
probe is a child process, and a thread only waits for it.
"""

import asyncio
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from airflow_ods.project import ProjectSpec
from airflow_ods.source_probe import SourceProbe
from ods_engine import ErrorCode, OdsError, RunOptions
from ods_engine.toolkit import Command

_CHILD = (sys.executable, "-P", "-c", "from airflow_ods.source_probe import main; main()")
_PROBE_TIMEOUT_SECS = 1800
#: The engine gives dbt ten seconds to stop.
_STOP_SECS = 15
_POLL_SECS = 0.2
#: Each probe starts dbt, so hundreds of triggers must take turns.
_waiters = ThreadPoolExecutor(max_workers=4, thread_name_prefix="ods-probe")


async def probe_in_subprocess(
    project: ProjectSpec, command: Command, options: Callable[[], RunOptions]
) -> SourceProbe | None:
    """Runs `source_probe.probe` in a child process, without blocking the event loop.

    `options` is called off the loop too, so it may read files.
    """
    unwanted = threading.Event()

    def wait_for_child() -> SourceProbe | None:
        with project.engine() as engine:
            return _ask(pickle.dumps((engine, command, options())), unwanted)

    try:
        return await asyncio.wrap_future(_waiters.submit(wait_for_child))
    finally:
        unwanted.set()


def _ask(request: bytes, unwanted: threading.Event) -> SourceProbe | None:
    deadline = time.monotonic() + _PROBE_TIMEOUT_SECS
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(_CHILD, stdin=subprocess.PIPE, stdout=output) as child:
            assert child.stdin is not None
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(request)
            while child.poll() is None:
                if unwanted.wait(_POLL_SECS) or time.monotonic() > deadline:
                    _stop(child)
        if child.returncode != 0:
            raise OdsError(
                ErrorCode.RUN_FAILED,
                f"the warehouse check crashed or took over {_PROBE_TIMEOUT_SECS // 60} minutes",
                "try `ods state build --dry-run` on the triggerer's machine",
            )
        output.seek(0)
        answer: SourceProbe | OdsError | None = pickle.load(output)
    if isinstance(answer, OdsError):
        raise answer
    return answer


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(_STOP_SECS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()

"""What the listeners do in the scheduler and the API server, which must never wait for ODS.

A hook only queues a job. One thread looks up the stores that it concerns, and a child process
opens them, so the engine is never loaded here and a store that hangs costs only that child.
"""

import json
import logging
import queue
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from airflow_ods.listener_errors import logging_errors
from airflow_ods.task_hooks import STORE_FIELDS, STORE_XCOM

_QUEUE_LENGTH = 1000
_CHILD = (sys.executable, "-P", "-m", "airflow_ods.close_dead_runs")
_CHILD_SECS = 90
_FINISH_SECS = 5
#: A run can outlive its task: dbt takes time to stop, and another host's lease a minute to lapse.
_RETRY_SECS = (5, 25, 60, 300)
_log = logging.getLogger(__name__)

Store = dict[str, str | None]


@dataclass(frozen=True)
class SchedulerJob:
    """The end of a task or a DAG run, waiting to be recorded in the stores that it used."""

    #: The fields of a `RunOrigin`.
    origin: dict[str, Any]
    #: None for a whole DAG run.
    task_id: str | None = None
    outcome: str | None = None
    at: str | None = None
    stores: list[Store] | None = None
    retries: tuple[int, ...] = _RETRY_SECS


def task_ended(task_instance: Any) -> None:
    """Queues a job that closes the task's runs, if their process died."""
    from airflow_ods.project import origin_of

    origin = origin_of(task_instance).model_dump(exclude={"url"})
    _runner.submit(SchedulerJob(origin, task_id=task_instance.task_id))


def dag_run_ended(dag_run: Any, outcome: str) -> None:
    """Queues a job that records the DAG run's outcome. Under `dag.test()` it runs at once."""
    origin = {"system": "airflow", "job": dag_run.dag_id, "run": dag_run.run_id}
    job = SchedulerJob(origin, outcome=outcome, at=datetime.now(UTC).isoformat())
    if getattr(dag_run.triggered_by, "value", None) == "test":
        _settle_here(job)
    else:
        _runner.submit(job)


def finish() -> None:
    """Waits a short while for the queued jobs."""
    _runner.finish()


class _Runner:
    def __init__(self) -> None:
        self._jobs: queue.Queue[SchedulerJob] = queue.Queue(_QUEUE_LENGTH)
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def submit(self, job: SchedulerJob) -> None:
        with self._starting:
            if not self._is_running():
                self._thread = threading.Thread(target=self._work, name="ods-jobs", daemon=True)
                self._thread.start()
        try:
            self._jobs.put_nowait(job)
        except queue.Full:
            _log.warning("ODS is too far behind to record the end of %s", _name(job))

    def finish(self) -> None:
        deadline = time.monotonic() + _FINISH_SECS
        while self._is_running() and self._jobs.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.1)

    def _is_running(self) -> bool:
        """A forked process inherits the queue, but not the thread."""
        return self._thread is not None and self._thread.is_alive()

    def _work(self) -> None:
        while True:
            job = self._jobs.get()
            with logging_errors(f"record the end of {_name(job)}"):
                self._run(job)
            self._jobs.task_done()

    def _run(self, job: SchedulerJob) -> None:
        # Kept for the retries, since the task's next attempt clears its XComs.
        stores = job.stores or _find_stores(job)
        unsettled = [store for store in stores if not _settle_in_child(job, store)]
        if unsettled and job.retries:
            again = replace(job, stores=unsettled, retries=job.retries[1:])
            timer = threading.Timer(job.retries[0], self.submit, [again])
            timer.daemon = True
            timer.start()


_runner = _Runner()


def _find_stores(job: SchedulerJob) -> list[Store]:
    from airflow.models.dagrun import DagRun
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    query = (
        select(XComModel.value)
        .join(DagRun, DagRun.id == XComModel.dag_run_id)
        .where(DagRun.dag_id == job.origin["job"], DagRun.run_id == job.origin["run"])
        .where(XComModel.key == STORE_XCOM)
    )
    if job.task_id is not None:
        query = query.where(XComModel.task_id == job.task_id)
    # Not the thread's own session: under `dag.test()` that one is in the middle of its work.
    with create_session(scoped=False) as session:
        values: list[object] = list(session.scalars(query))
    # A task wrote these, so they are read as plain text and never deserialized.
    places = {
        tuple(each if isinstance(each := value.get(name), str) else None for name in STORE_FIELDS)
        for value in values
        if isinstance(value, dict) and isinstance(value.get("project_dir"), str)
    }
    return [dict(zip(STORE_FIELDS, place, strict=True)) for place in places]


def _request(job: SchedulerJob, store: Store) -> dict[str, Any]:
    from airflow_ods.connections import state_address

    conn_id = store["state_conn_id"]
    return {
        "project_dir": store["project_dir"],
        "state_db": state_address(conn_id) if conn_id else store["state_db"],
        "origin": job.origin,
        "outcome": job.outcome,
        "at": job.at,
    }


def _settle_in_child(job: SchedulerJob, store: Store) -> bool:
    """False if it is worth another try."""
    with logging_errors(f"record the end of {_name(job)}"):
        # The request can hold a password, so it is not an argument.
        request = json.dumps(_request(job, store)).encode()
        try:
            done = subprocess.run(
                _CHILD, input=request, capture_output=True, timeout=_CHILD_SECS, check=True
            )
        except subprocess.SubprocessError as error:
            return _report(job, {"closed": [], "problem": str(error), "try_again": True})
        return _report(job, json.loads(done.stdout))
    return False


def _settle_here(job: SchedulerJob) -> None:
    """`dag.test()` has no scheduler to hold up, and its process may end right after it."""
    for store in _find_stores(job):
        from airflow_ods.close_dead_runs import settle

        _report(job, settle(**_request(job, store)))


def _report(job: SchedulerJob, answer: dict[str, Any]) -> bool:
    for run_id in answer["closed"]:
        _log.warning("ODS closed run %s of %s, whose process had died", run_id, _name(job))
    if answer["problem"]:
        _log.warning("ODS couldn't record the end of %s: %s", _name(job), answer["problem"])
    return not answer["try_again"]


def _name(job: SchedulerJob) -> str:
    origin = job.origin
    return f"{'.'.join(filter(None, (origin['job'], origin.get('task'))))} ({origin['run']})"

"""Airflow's listener hooks. Every Airflow process imports this: keep it light.

A task's hooks fire in its own process, and also in the scheduler when that process died and in
the API server when someone sets its state. A DAG run's hooks fire in those two.
"""

from collections.abc import Callable
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk.configuration import conf

from airflow_ods import scheduler_hooks, task_hooks
from airflow_ods.listener_errors import logging_errors


@hookimpl
def on_task_instance_running(task_instance: Any) -> None:
    """Links the runs that a task starts to that task."""
    if _is_own_process(task_instance):
        _call(task_hooks.task_began, task_instance)


@hookimpl
def on_task_instance_success(task_instance: Any) -> None:
    """Does ODS's work for a task that has ended."""
    _task_ended(task_instance)


@hookimpl
def on_task_instance_skipped(task_instance: Any) -> None:
    """Does ODS's work for a task that has ended."""
    _task_ended(task_instance)


@hookimpl
def on_task_instance_failed(task_instance: Any) -> None:
    """Does ODS's work for a task that has ended, or whose process has died."""
    _task_ended(task_instance)


@hookimpl
def on_dag_run_success(dag_run: Any) -> None:
    """Records the DAG run's success with its ODS runs."""
    _call(scheduler_hooks.dag_run_ended, dag_run, "succeeded")


@hookimpl
def on_dag_run_failed(dag_run: Any) -> None:
    """Records the DAG run's failure with its ODS runs."""
    _call(scheduler_hooks.dag_run_ended, dag_run, "failed")


@hookimpl
def before_stopping() -> None:
    """Gives queued work a moment to finish before the process ends."""
    _call(task_hooks.process_ends)
    _call(scheduler_hooks.finish)


def _task_ended(task_instance: Any) -> None:
    hooks = task_hooks if _is_own_process(task_instance) else scheduler_hooks
    _call(hooks.task_ended, task_instance)


def _is_own_process(task_instance: Any) -> bool:
    """Elsewhere it is a row of Airflow's database."""
    return not hasattr(task_instance, "__table__")


def _call(work: Callable[..., None], *args: Any) -> None:
    with logging_errors("do a listener's work"):
        if conf.getboolean("ods", "listeners", fallback=True):
            work(*args)

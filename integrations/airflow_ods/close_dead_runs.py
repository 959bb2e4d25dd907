"""The program that scheduler_hooks.py starts to close dead runs and record a DAG run's outcome."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow_ods.listener_errors import describe
from airflow_ods.project import ProjectSpec
from ods_engine import Engine, ErrorCode, OdsError, RunOrigin
from ods_engine.results.history import OriginOutcome


def settle(
    project_dir: str,
    state_db: str | None,
    origin: dict[str, Any],
    outcome: OriginOutcome | None,
    at: str | None,
) -> dict[str, Any]:
    """Closes one origin's dead runs in one store, and records the outcome if there is one."""
    closed, problem = [], None
    try:
        ours = RunOrigin(**origin)
        with _engine(project_dir, state_db) as engine:
            closed = [run.run_id for run in engine.close_dead_runs(ours)]
            if outcome and at:
                engine.record_outcome(ours, outcome, datetime.fromisoformat(at))
            try_again = any(run.finished_at is None for run in engine.find_runs(ours))
    except Exception as error:
        problem = describe(error)
        try_again = isinstance(error, OdsError) and error.code is ErrorCode.STORE_UNAVAILABLE
    return {"closed": closed, "problem": problem, "try_again": try_again}


@contextmanager
def _engine(project_dir: str, state_db: str | None) -> Iterator[Engine]:
    """A store that is named outright needs no project, which a scheduler often lacks."""
    if state_db:
        yield Engine(Path(project_dir), state_db=state_db)
    elif not Path(project_dir).is_dir():
        message = f"this machine has no folder `{project_dir}`, so it can't find the state"
        raise OdsError(ErrorCode.STATE_INPUT, message, "give the task a `state_conn_id`")
    else:
        with ProjectSpec(project_dir=project_dir).engine(own_target=False) as engine:
            yield engine


if __name__ == "__main__":
    # ProjectSpec would load Airflow, for seconds, to look for lineage settings that go unused here.
    sys.modules["airflow"] = None  # type: ignore[assignment]
    json.dump(settle(**json.load(sys.stdin)), sys.stdout)

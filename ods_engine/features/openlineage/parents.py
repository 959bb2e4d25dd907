"""The orchestrator's run that an ODS run belongs to."""

import json
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ods_engine.config.run_options import ParentRun

_ID_FORM = "namespace/job/run, where run is a UUID"


def find_parent(
    given: ParentRun | None, env: Mapping[str, str], warn: Callable[[str], None]
) -> ParentRun | None:
    """Picks the first usable of `given`, `OPENLINEAGE_CONTEXT` and `OPENLINEAGE_PARENT_ID`."""

    def attempt(read: Callable[[Any], ParentRun], value: Any, complaint: str) -> ParentRun | None:
        if not value:
            return None
        try:
            return _checked(read(value))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            warn(f"{complaint}, so OpenLineage events leave it out")
            return None

    def from_variable(name: str) -> ParentRun | None:
        return attempt(_from_id, env.get(name), f"{name} is not {_ID_FORM}")

    parent = attempt(
        lambda run: run, given, "the parent run needs a namespace, a job name and a UUID"
    ) or attempt(
        _from_context,
        env.get("OPENLINEAGE_CONTEXT"),
        "OPENLINEAGE_CONTEXT is not JSON with a parent job and a UUID for its run",
    )
    if parent is None and (parent := from_variable("OPENLINEAGE_PARENT_ID")):
        return replace(parent, root=from_variable("OPENLINEAGE_ROOT_PARENT_ID"))
    return parent


def _from_id(text: str) -> ParentRun:
    # A namespace can be a URL.
    namespace, job, run_id = text.strip().rsplit("/", 2)
    return ParentRun(namespace=namespace, job=job, run_id=run_id)


def _from_context(text: str) -> ParentRun:
    return read_parent(json.loads(text)["parent"])


def read_parent(facet: Mapping[str, Any]) -> ParentRun:
    """Reads a run from the JSON of a `parent` facet."""
    job, root = facet["job"], facet.get("root")
    return ParentRun(
        namespace=job["namespace"],
        job=job["name"],
        run_id=facet["run"]["runId"],
        root=read_parent(root) if root else None,
    )


def _checked(run: ParentRun) -> ParentRun:
    if not run.namespace.strip() or not run.job.strip():
        raise ValueError("blank")
    root = _checked(replace(run.root, root=None)) if run.root else None
    return replace(run, run_id=str(uuid.UUID(str(run.run_id))), root=root)

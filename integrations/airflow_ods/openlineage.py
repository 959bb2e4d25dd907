"""Joins ODS's OpenLineage events to those of Airflow's provider. Nothing here may fail a task."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ods_engine import ParentRun

_log = logging.getLogger(__name__)


def lineage_variables(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Points ODS at the backend in Airflow's `[openlineage]` section, unless it has its own."""
    try:
        if not _provider_is_on():
            return {}
        from airflow.providers.openlineage import conf
        from airflow.providers.openlineage.plugins.adapter import OpenLineageAdapter

        from ods_engine.toolkit import find_backend

        variables = {} if env.get("OPENLINEAGE_NAMESPACE") else {"NAMESPACE": conf.namespace()}
        if find_backend(env, folder) is None:
            config = OpenLineageAdapter().get_openlineage_config() or {}
            variables |= {f"_{key.upper()}": json.dumps(value) for key, value in config.items()}
        return {f"OPENLINEAGE_{name}": value for name, value in variables.items()}
    except Exception as error:
        _log.warning("ODS can't use Airflow's OpenLineage settings: %s", type(error).__name__)
        return {}


def parent_of(task_instance: Any) -> ParentRun | None:
    """The run that Airflow's provider reports for this attempt. None when it reports none."""
    try:
        if not _provider_is_on():
            return None
        from airflow.providers.openlineage.plugins import macros as provider_macros

        macros: Any = provider_macros  # They have no annotations.
        return ParentRun(
            namespace=macros.lineage_job_namespace(),
            job=macros.lineage_job_name(task_instance),
            run_id=macros.lineage_run_id(task_instance),
            root=ParentRun(
                namespace=macros.lineage_root_job_namespace(task_instance),
                job=macros.lineage_root_job_name(task_instance),
                run_id=macros.lineage_root_run_id(task_instance),
            ),
        )
    except Exception as error:
        _log.warning("ODS can't name this task as its OpenLineage parent: %s", error)
        return None


def _provider_is_on() -> bool:
    try:
        from airflow.providers.openlineage import conf
    except ImportError:
        return False
    return not conf.is_disabled()

"""What Airflow's provider list shows. Every Airflow process imports this: keep it light."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    """Describes the provider. Airflow ignores `plugins` here, so that has its own entry point."""
    listeners = {
        "description": "Whether this process links, closes and adopts runs for ODS.",
        "type": "boolean",
        "default": "True",
        "example": None,
        "version_added": None,
    }
    dashboard_project_dir = {
        "description": "The dbt project whose dashboard Airflow's UI shows. Empty is no dashboard.",
        "type": "string",
        "default": "",
        "example": "/opt/airflow/dbt/shop",
        "version_added": None,
    }
    options = {"listeners": listeners, "dashboard_project_dir": dashboard_project_dir}
    return {
        "package-name": "ods-engine",
        "name": "ODS",
        "description": "Build only what changed in a dbt project, and know why.",
        "sensors": [{"integration-name": "ODS", "python-modules": ["airflow_ods.sensors"]}],
        "triggers": [{"integration-name": "ODS", "python-modules": ["airflow_ods.triggers"]}],
        "config": {"ods": {"description": None, "options": options}},
    }

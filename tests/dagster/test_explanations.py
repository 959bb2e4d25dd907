"""A failed step shows the engine's explanation."""

from dagster_dbt import DbtProject

from dagster_ods import OdsResource
from ods_engine import Engine
from tests.dagster.shop import key, materialize, ods_assets
from tests.support.projects import write_files


def test_the_failure_its_metadata_and_the_log_say_what_the_command_line_does(
    root, manifest, instance
):
    write_files(
        root, {"models/customers.sql": "select contry from {{ source('raw', 'customers') }}"}
    )
    ods = OdsResource(project_dir=DbtProject(root))
    run = materialize([ods_assets(manifest)], ods, instance, selection=[key("customers")])
    (failure,) = Engine(root).explain_failure("customers").failures
    assert "Did you mean `country`?" in failure.text and "again in Dagster" in failure.text
    assert failure.summary in run.failure
    (data,) = run._of("STEP_FAILURE")
    assert failure.summary in data.user_failure_data.metadata["ods/why_it_failed"].value
    assert failure.text in [entry.user_message for entry in instance.all_logs(run.run_id)]

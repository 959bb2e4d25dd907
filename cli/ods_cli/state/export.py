"""`ods state export`: writes a folder for dbt's `--state` that points at what ODS built."""

from typing import Any

import click

from ods_cli.frame import Command, Output, open_engine, options
from ods_cli.state.progress import showing_progress
from ods_cli.state.views.export import export_view


@click.command(cls=Command)
@options.path("--dbt-state", "DIR", "The folder to write, for dbt's --defer-state.", required=True)
@options.path(
    "--upstream",
    "DIR",
    "The state folder that dbt defers to now, such as prod's. It is never written to.",
    required=True,
)
@click.option(
    "--no-check-relations",
    is_flag=True,
    help="Don't ask the warehouse what still exists. Every node then points upstream.",
)
@options.vars
@options.recorded_state
@options.dbt
@options.dbt_output
@options.unused_sources
def export(no_check_relations: bool, dbt_output: str | None, **given: Any) -> Output:
    """Write a dbt state folder in which what was built here points here."""
    with showing_progress(dbt_output, "export") as progress:
        report = open_engine().export(
            check_relations=not no_check_relations, on_event=progress.show, **given
        )
    return Output(report, export_view(report), report.warnings)

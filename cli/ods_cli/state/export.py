"""`ods state export`: writes a folder for dbt's `--state` that points at what ODS built."""

import click

from ods_cli.frame import Command, Output, current_session, dbt_options, open_engine
from ods_cli.state.options import (
    dbt_output_option,
    recorded_state_options,
    unused_sources_option,
    vars_option,
)
from ods_cli.state.progress import RunProgress
from ods_cli.state.views.export import export_view
from ods_engine import OdsError


@click.command(cls=Command)
@click.option(
    "--dbt-state",
    required=True,
    type=click.Path(readable=False),
    metavar="DIR",
    help="The folder to write, for dbt's --defer-state.",
)
@click.option(
    "--upstream",
    required=True,
    type=click.Path(readable=False),
    metavar="DIR",
    help="The state folder that dbt defers to now, such as prod's. It is never written to.",
)
@click.option(
    "--no-check-relations",
    is_flag=True,
    help="Don't ask the warehouse what still exists. Every node then points upstream.",
)
@vars_option
@recorded_state_options
@dbt_options
@dbt_output_option
@unused_sources_option
def export(
    dbt_state: str,
    upstream: str,
    no_check_relations: bool,
    vars: str | None,
    dbt_output: str | None,
) -> Output:
    """Write a dbt state folder in which what was built here points here."""
    session = current_session()
    capture = dbt_output == "capture" or (dbt_output is None and session.quiet)
    progress = RunProgress(session, "export", capture=capture)
    try:
        report = open_engine().export(
            dbt_state,
            upstream,
            check_relations=not no_check_relations,
            vars=vars,
            on_event=progress.show,
        )
    except OdsError:
        progress.quote_captured_output()
        raise
    return Output(report, export_view(report), report.warnings)

"""The commands of `ods usage`."""

import click

from ods_cli.frame import Command, Output, combine, current_session, dbt_options, open_engine
from ods_cli.state.options import dbt_output_option, recorded_state_options, vars_option
from ods_cli.usage import views
from ods_engine import OdsError

_DAYS = click.IntRange(1, 36_500)
_offline = combine(vars_option, recorded_state_options)
_days_option = click.option(
    "--days", type=_DAYS, default=30, metavar="N", help="How far to look back. Default: 30."
)


@click.command("import", cls=Command)
@click.argument("files", nargs=-1, required=True, type=click.Path(readable=False))
@_offline
def import_files(files: tuple[str, ...], vars: str | None) -> Output:
    """Take in exports of a warehouse's usage view.

    FILES are CSV, JSON or JSON lines, gzipped or not, of Snowflake's ACCESS_HISTORY, Unity
    Catalog's lineage tables or BigQuery's JOBS.
    """
    report = open_engine().usage(vars=vars).import_files(files)
    return Output(report, views.intake_view("Usage import", report), report.warnings)


@click.command(cls=Command)
@click.option(
    "--days",
    type=_DAYS,
    metavar="N",
    help="How far to look back. Default: to the last sync, or 30 days the first time.",
)
@_offline
@dbt_options
@dbt_output_option
def sync(days: int | None, vars: str | None, dbt_output: str | None) -> Output:
    """Take in usage from the warehouse, through dbt's connection."""
    from ods_cli.state.progress import RunProgress

    session = current_session()
    capture = dbt_output == "capture" or (dbt_output is None and session.quiet)
    progress = RunProgress(session, "build", capture=capture)
    try:
        report = open_engine().usage(vars=vars, on_event=progress.show).sync(days)
    except OdsError:
        progress.quote_captured_output()
        raise
    return Output(report, views.intake_view("Usage sync", report), report.warnings)


@click.command(cls=Command)
@click.argument("name", metavar="MODEL[.COLUMN]")
@_days_option
@_offline
def who(name: str, days: int, vars: str | None) -> Output:
    """Show who reads a model or a column, and what is derived from it."""
    report = open_engine().usage(vars=vars).who(name, days)
    return Output(report, views.who_view(report), report.warnings)


@click.command(cls=Command)
@_days_option
@_offline
def unused(days: int, vars: str | None) -> Output:
    """List the models and columns that nobody uses, even through others."""
    report = open_engine().usage(vars=vars).unused(days)
    return Output(report, views.unused_view(report), report.warnings)


COMMANDS = [import_files, sync, who, unused]

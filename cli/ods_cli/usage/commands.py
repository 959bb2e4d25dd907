"""The commands of `ods usage`."""

import click

from ods_cli.frame import Group, Output, open_engine, options
from ods_cli.state.progress import showing_progress
from ods_cli.usage import views

_DAYS = click.IntRange(1, 36_500)
_offline = options.combine(options.vars, options.recorded_state)
_days_option = click.option(
    "--days", type=_DAYS, default=30, metavar="N", help="How far to look back. Default: 30."
)


@click.group(cls=Group)
def usage() -> None:
    """Show who reads models and columns."""


@usage.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(readable=False))
@_offline
def import_files(files: tuple[str, ...], vars: str | None) -> Output:
    """Take in exports of a warehouse's usage view.

    FILES are CSV, JSON or JSON lines, gzipped or not, of Snowflake's ACCESS_HISTORY, Unity
    Catalog's lineage tables or BigQuery's JOBS.
    """
    report = open_engine().usage(vars=vars).import_files(files)
    return Output(report, views.intake_view("Usage import", report), report.warnings)


@usage.command()
@click.option(
    "--days",
    type=_DAYS,
    metavar="N",
    help="How far to look back. Default: to the last sync, or 30 days the first time.",
)
@_offline
@options.dbt
@options.dbt_output
def sync(days: int | None, vars: str | None, dbt_output: str | None) -> Output:
    """Take in usage from the warehouse, through dbt's connection."""
    with showing_progress(dbt_output) as progress:
        report = open_engine().usage(vars=vars, on_event=progress.show).sync(days)
    return Output(report, views.intake_view("Usage sync", report), report.warnings)


@usage.command()
@click.argument("name", metavar="MODEL[.COLUMN]")
@_days_option
@_offline
def who(name: str, days: int, vars: str | None) -> Output:
    """Show who reads a model or a column, and what is derived from it."""
    report = open_engine().usage(vars=vars).who(name, days)
    return Output(report, views.who_view(report), report.warnings)


@usage.command()
@_days_option
@_offline
def unused(days: int, vars: str | None) -> Output:
    """List the models and columns that nobody uses, even through others."""
    report = open_engine().usage(vars=vars).unused(days)
    return Output(report, views.unused_view(report), report.warnings)

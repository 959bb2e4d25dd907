"""The commands of `ods metadata`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ods_cli.frame import (
    Command,
    ManyValues,
    Output,
    combine,
    current_session,
    dbt_options,
    open_engine,
)
from ods_cli.frame.output import render
from ods_cli.frame.plain import render_plain
from ods_cli.frame.streams import write_stderr, write_stdout
from ods_cli.metadata import views
from ods_cli.state.options import dbt_output_option, recorded_state_options, vars_option
from ods_cli.state.progress import RunProgress
from ods_engine import ErrorCode, OdsError
from ods_engine.toolkit import ExitStatus

if TYPE_CHECKING:
    from ods_engine import Metadata, PropagationReport

_with_dbt = combine(vars_option, recorded_state_options, dbt_options, dbt_output_option)
_connection = click.argument("connection", required=False)


@contextmanager
def _metadata(vars: str | None, dbt_output: str | None) -> Iterator["Metadata"]:
    session = current_session()
    capture = dbt_output == "capture" or (dbt_output is None and session.quiet)
    progress = RunProgress(session, "build", capture=capture)
    try:
        yield open_engine().metadata(vars=vars, on_event=progress.show)
    except OdsError:
        progress.quote_captured_output()
        raise


@click.command(cls=Command)
@_connection
@click.option("--all", "everything", is_flag=True, help="Every connection.")
@click.option(
    "--probe",
    type=click.IntRange(0),
    metavar="N",
    help="How many files to open in a file location. Default: 25.",
)
@_with_dbt
def refresh(connection: str | None, everything: bool, probe: int | None, **dbt: Any) -> Output:
    """Record the columns that a connection's tables have now.

    CONNECTION is a dbt source, or a file location in ods.toml. With none, they are listed.
    """
    if everything and connection is not None:
        raise click.UsageError("Give a connection or --all, not both.")
    with _metadata(**dbt) as metadata:
        if connection is None and not everything:
            found = metadata.connections()
            listing = {"connections": [each.model_dump(mode="json") for each in found]}
            return Output(listing, views.connections_view(found))
        report = metadata.refresh(connection, probe=probe)
    error = OdsError(
        ErrorCode.NOT_INSPECTED,
        "some sources were not inspected, so they may have changed",
        "the report says why; the rest was recorded",
    )
    view = views.refresh_view(report)
    return Output(report, view, report.warnings, None if report.is_complete else error)


@click.command(cls=Command)
@_connection
@recorded_state_options
@dbt_options
def status(connection: str | None) -> Output:
    """Show what is recorded, and which changes are pending. It reads only the store."""
    report = open_engine().metadata().status(connection)
    return Output(report, views.status_view(report), report.warnings)


@click.command(cls=Command)
@_connection
@click.option(
    "-s",
    "--select",
    cls=ManyValues,
    metavar="PATTERN...",
    help="Only these tables: a schema, a table or schema.table, with * for any text.",
)
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@click.option("-y", "--yes", is_flag=True, help="Consent to the plan without being asked.")
@click.option(
    "--include-unread", is_flag=True, help="Also take in changes to tables that no model reads."
)
@_with_dbt
def propagate(
    connection: str | None,
    select: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    include_unread: bool,
    **dbt: Any,
) -> Output:
    """Carry pending changes into the declarations, and rebuild what they affect."""
    if not (dry_run or yes or (sys.stdin and sys.stdin.isatty())):
        raise OdsError(
            ErrorCode.STATE_INPUT,
            "propagate needs consent, and there is no terminal to ask on; nothing was changed",
            "see the plan with --dry-run, and accept it with --yes",
            ExitStatus.USAGE,
        )

    def consent(plan: "PropagationReport") -> bool:
        session, view = current_session(), views.plan_view(plan)
        if session.mode != "json" and (yes or sys.stdout.isatty()):
            write_stdout(render(Output(None, view), session) + "\n")
        else:
            write_stderr(render_plain(view))
        return yes or _agrees(views.question(plan))

    with _metadata(**dbt) as metadata:
        report = metadata.propagate(
            connection,
            select=select,
            include_unread=include_unread,
            consent=None if dry_run else consent,
        )
    error = None
    if report.problem:
        hint = "mend it and propagate again; the changes are still pending"
        error = OdsError(ErrorCode.RUN_FAILED, f"the rebuild failed: {report.problem}", hint)
    return Output(report, views.propagation_view(report), report.warnings, error)


def _agrees(question: str) -> bool:
    # `input` would put the question on stdout, which may be JSON.
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@click.command("generate-sources", cls=Command)
@click.argument("schema")
@click.option("--database", metavar="NAME", help="Default: the target's.")
@click.option("--name", metavar="NAME", help="The source's name. Default: the schema's.")
@click.option("--columns", is_flag=True, help="Declare each table's columns and types too.")
@click.option(
    "--output-file",
    type=click.Path(readable=False),
    metavar="PATH",
    help="A new file to write. Default: print the YAML.",
)
@_with_dbt
def generate_sources(
    schema: str, vars: str | None, dbt_output: str | None, **options: Any
) -> Output:
    """Propose declarations for the tables of a schema that have none."""
    with _metadata(vars, dbt_output) as metadata:
        report = metadata.generate_sources(schema, **options)
    return Output(report, views.generated_view(report), report.warnings)


@click.command(cls=Command)
@click.option(
    "-f",
    "--format",
    type=click.Choice(["csv", "xlsx", "json"]),
    default="csv",
    metavar="FORMAT",
    help="csv (the default), xlsx or json.",
)
@click.option(
    "--output-file",
    type=click.Path(readable=False),
    metavar="PATH",
    help="The file, or for csv the folder. Default: exports/metadata_TIME.",
)
@click.option("--connection", metavar="NAME", help="Only this connection.")
@click.option("--table", "tables", cls=ManyValues, metavar="PATTERN...", help="Only these tables.")
@click.option("--from", "from_version", type=int, metavar="N", help="Each table's first version.")
@click.option("--to", "to_version", type=int, metavar="N", help="Each table's last version.")
@click.option("--since", metavar="DATE", help="Only changes found since this date or time, in UTC.")
@recorded_state_options
def export(**options: Any) -> Output:
    """Write the recorded sources, columns, constraints and changes as a report."""
    report = open_engine().metadata().export(**options)
    return Output(report, views.export_view(report), report.warnings)


COMMANDS = [refresh, status, propagate, generate_sources, export]

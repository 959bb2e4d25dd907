"""The commands of `ods metadata`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ods_cli.frame import Group, ManyValues, Output, open_engine, options
from ods_cli.frame.consent import consents, require_consent
from ods_cli.metadata import views
from ods_cli.state.progress import showing_progress
from ods_engine import ErrorCode, OdsError

if TYPE_CHECKING:
    from ods_engine import Metadata, PropagationReport

_with_dbt = options.combine(options.vars, options.recorded_state, options.dbt, options.dbt_output)
_connection = click.argument("connection", required=False)


@contextmanager
def _metadata(vars: str | None, dbt_output: str | None) -> Iterator["Metadata"]:
    with showing_progress(dbt_output) as progress:
        yield open_engine().metadata(vars=vars, on_event=progress.show)


@click.group(cls=Group)
def metadata() -> None:
    """Find changes to sources' columns, and carry them through."""


@metadata.command()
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
    with _metadata(**dbt) as sources:
        if connection is None and not everything:
            found = sources.connections()
            listing = {"connections": [each.model_dump(mode="json") for each in found]}
            return Output(listing, views.connections_view(found))
        report = sources.refresh(connection, probe=probe)
    error = OdsError(
        ErrorCode.NOT_INSPECTED,
        "some sources were not inspected, so they may have changed",
        "the report says why; the rest was recorded",
    )
    view = views.refresh_view(report)
    return Output(report, view, report.warnings, None if report.is_complete else error)


@metadata.command()
@_connection
@options.recorded_state
@options.dbt
def status(connection: str | None) -> Output:
    """Show what is recorded, and which changes are pending. It reads only the store."""
    report = open_engine().metadata().status(connection)
    return Output(report, views.status_view(report), report.warnings)


@metadata.command()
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
    dry_run: bool, yes: bool, vars: str | None, dbt_output: str | None, **given: Any
) -> Output:
    """Carry pending changes into the declarations, and rebuild what they affect."""
    require_consent("propagate", dry_run, yes)

    def consent(plan: "PropagationReport") -> bool:
        return consents(views.plan_view(plan), views.question(plan), yes)

    with _metadata(vars, dbt_output) as sources:
        report = sources.propagate(consent=None if dry_run else consent, **given)
    error = None
    if report.problem:
        hint = "mend it and propagate again; the changes are still pending"
        error = OdsError(ErrorCode.RUN_FAILED, f"the rebuild failed: {report.problem}", hint)
    return Output(report, views.propagation_view(report), report.warnings, error)


@metadata.command("generate-sources")
@click.argument("schema")
@click.option("--database", metavar="NAME", help="Default: the target's.")
@click.option("--name", metavar="NAME", help="The source's name. Default: the schema's.")
@click.option("--columns", is_flag=True, help="Declare each table's columns and types too.")
@options.path("--output-file", "PATH", "A new file to write. Default: print the YAML.")
@_with_dbt
def generate_sources(schema: str, vars: str | None, dbt_output: str | None, **given: Any) -> Output:
    """Propose declarations for the tables of a schema that have none."""
    with _metadata(vars, dbt_output) as sources:
        report = sources.generate_sources(schema, **given)
    return Output(report, views.generated_view(report), report.warnings)


@metadata.command()
@options.output_format("csv", "xlsx", "json", short="-f")
@options.path(
    "--output-file", "PATH", "The file, or for csv the folder. Default: exports/metadata_TIME."
)
@click.option("--connection", metavar="NAME", help="Only this connection.")
@click.option("--table", "tables", cls=ManyValues, metavar="PATTERN...", help="Only these tables.")
@click.option("--from", "from_version", type=int, metavar="N", help="Each table's first version.")
@click.option("--to", "to_version", type=int, metavar="N", help="Each table's last version.")
@click.option("--since", metavar="DATE", help="Only changes found since this date or time, in UTC.")
@options.recorded_state
def export(**given: Any) -> Output:
    """Write the recorded sources, columns, constraints and changes as a report."""
    report = open_engine().metadata().export(**given)
    return Output(report, views.export_view(report), report.warnings)

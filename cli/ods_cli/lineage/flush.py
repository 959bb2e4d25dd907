"""`ods lineage flush`: sends the OpenLineage events that wait in the store."""

from typing import TYPE_CHECKING

import click

from ods_cli.frame import Command, Fields, Line, Output, Title, View, open_engine, options
from ods_engine import ErrorCode, OdsError

if TYPE_CHECKING:
    from ods_engine.results.openlineage import FlushReport


@click.command(cls=Command)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Also send events that were refused, or queued for another backend.",
)
@options.project
@options.scope
def flush(everything: bool) -> Output:
    """Send the OpenLineage events that wait in the store."""
    from ods_cli.state.views import words  # It brings every `state` command with it.

    report = open_engine().flush_lineage(everything=everything)
    error = None
    if report.problem is not None:
        events = words.count(report.waiting, "event")
        error = OdsError(
            ErrorCode.RUN_FAILED,
            f"{events} didn't reach {report.backend}: {report.problem}",
            "nothing is lost; check the backend's address and key, and flush again",
        )
    return Output(report, _view(report), report.warnings, error)


def _view(report: "FlushReport") -> View:
    from ods_cli.state.views import words

    yield Title("OpenLineage queue")
    yield Fields(
        {
            "store": words.path(report.state_db),
            "backend": report.backend,
            "sent": report.sent,
            "waiting": report.waiting,
            "refused": report.refused or None,
            "for other backends": report.for_other_backends or None,
        }
    )
    if report.refused or report.for_other_backends:
        yield Line("`ods lineage flush --all` sends those too.")

"""The entry point: the command tree, and the one place where failures become exit statuses."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

import click

from ods_cli.frame.blocks import Fields, printable
from ods_cli.frame.commands import BUILDING_COMMANDS, VERSION_FLAG, Group, Lazy
from ods_cli.frame.output import SCHEMA_VERSION, Output, emit, say_error
from ods_cli.frame.session import Session
from ods_cli.frame.streams import prepare_streams, write_stderr
from ods_engine import ErrorCode, OdsError, __version__
from ods_engine.toolkit import ExitStatus

log = logging.getLogger(__name__)

_LAZY = {
    **{
        name: Lazy(f"ods_cli.state.running:{name}", f"Short for `ods state {name}`.")
        for name in BUILDING_COMMANDS
    },
    "state": Lazy("ods_cli.state:state", "Build only what needs building, and explain why."),
    "lineage": Lazy("ods_cli.lineage:lineage", "Trace columns, and the impact of a change."),
    "metadata": Lazy(
        "ods_cli.metadata.commands:metadata", "Find and carry through changes to sources."
    ),
    "ci": Lazy(
        "ods_cli.ci.command:ci", "Review a change: what breaks, what it costs, whom to tell."
    ),
    "usage": Lazy("ods_cli.usage.commands:usage", "Show who reads models and columns."),
    "erd": Lazy("ods_cli.erd:erd", "Draw and check keys and relationships."),
    "serve": Lazy("ods_cli.serve:serve", "Serve the dashboard."),
    "agent": Lazy("ods_cli.agent:agent", "Rename, repair, document and test, with a review."),
    "lsp": Lazy("ods_cli.lsp:lsp", "Serve an editor, over the Language Server Protocol."),
    "mcp": Lazy("ods_cli.mcp:mcp", "Serve read-only tools to AI agents."),
    "protocol": Lazy("ods_cli.protocol.command:protocol", "Serve an orchestrator over JSON lines."),
    "doctor": Lazy("ods_cli.doctor:doctor", "Check that ODS can work here."),
    "health": Lazy("ods_cli.health:health", "Check that builds, tests and sources are sound."),
    "config": Lazy("ods_cli.config:config", "Inspect the configuration."),
    "completions": Lazy("ods_cli.completions:completions", "Print a shell completion script."),
}


@click.group(
    "ods",
    cls=Group,
    lazy=_LAZY,
    params=[VERSION_FLAG],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 success, 1 failure, 2 usage, 4 configuration, 5 check failed.",
)
@click.pass_context
def ods(ctx: click.Context) -> None:
    """Build only what changed in a dbt project, and know why.

    Use it in place of dbt. It hands dbt's other commands, such as deps and docs, on to dbt.
    """
    ctx.ensure_object(Session).stands_in_for_dbt = ctx.invoked_subcommand in BUILDING_COMMANDS


@ods.command()
def version() -> Output:
    """Show the versions of ODS and of its JSON output."""
    schema = "{major}.{minor}".format_map(SCHEMA_VERSION)
    return Output(
        {"ods_version": __version__, "output_schema_version": SCHEMA_VERSION},
        [Fields({"ods": __version__, "output schema": schema})],
    )


def main(args: Sequence[str] | None = None) -> int:
    """Runs one command line, by default the process's own, and returns its exit status."""
    prepare_streams()
    if args is None:
        # A process of its own makes many objects that last, and little garbage.
        gc.set_threshold(200_000, 20, 20)
        atexit.register(gc.freeze)
    if instruction := os.environ.get("_ODS_COMPLETE"):
        from ods_cli.completions import complete

        return complete(ods, instruction)
    session = Session()
    try:
        return _run(sys.argv[1:] if args is None else args, session)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.UsageError as error:
        write_stderr(printable(_usage_text(error)))
        return ExitStatus.USAGE
    except (Exception, KeyboardInterrupt) as error:
        return _exit_status(Output(None, error=_report(_coded(error), session)), session)


def _run(args: Sequence[str], session: Session) -> int:
    # Alone, -v asks dbt for its version.
    words = ["--version"] if list(args) == ["-v"] else list(args)
    with ods.make_context("ods", words, obj=session) as ctx:
        output: Output | None = ods.invoke(ctx)
        if output is None:
            return ExitStatus.SUCCESS
        emit(output, session)
    return _exit_status(output, session)


def _exit_status(output: Output, session: Session) -> int:
    if output.error is None:
        return ExitStatus.SUCCESS
    ran = getattr(output.result, "run_stats", None)
    # dbt exits with 1 only after a run that reached its end, and with 2 for all else.
    if session.stands_in_for_dbt and (ran is None or ran.outcome == "cancelled"):
        return ExitStatus.USAGE
    return output.error.exit_status


def _report(error: OdsError, session: Session) -> OdsError:
    """Shows the error, and returns the one that decides the exit status."""
    if error.code != ErrorCode.OUTPUT_FAILED:
        try:
            emit(Output(None, error=error), session)
            return error
        except OdsError as output_error:
            say_error(error, session)
            error = output_error
    say_error(error, session)
    return error


def _coded(error: BaseException) -> OdsError:
    if isinstance(error, OdsError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return OdsError(ErrorCode.RUN_FAILED, "interrupted")
    log.debug("the internal error came from here", exc_info=error)
    # An unforeseen message can quote SQL or a connection string, so only its type is shown.
    cause = error.strerror if isinstance(error, OSError) else None
    return OdsError(
        ErrorCode.INTERNAL,
        f"internal error: {type(error).__name__}" + (f" ({cause})" if cause else ""),
        "run the command again with -vv for the details, and report them",
    )


def _usage_text(error: click.UsageError) -> str:
    text = io.StringIO()
    error.show(text)
    return text.getvalue().rstrip()

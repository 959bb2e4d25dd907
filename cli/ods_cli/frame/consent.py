"""Shows a plan, and asks whether to carry it out."""

import sys

import click

from ods_cli.frame.blocks import View
from ods_cli.frame.output import Output, render
from ods_cli.frame.plain import render_plain
from ods_cli.frame.session import current_session
from ods_cli.frame.streams import write_stderr, write_stdout
from ods_engine import ErrorCode, OdsError
from ods_engine.toolkit import ExitStatus


def can_ask() -> bool:
    """Whether there is a terminal to ask on."""
    return bool(sys.stdin and sys.stdin.isatty())


def require_consent(command: str, dry_run: bool, yes: bool) -> None:
    """Raises if the command would have to ask, and can't."""
    if not (dry_run or yes or can_ask()):
        raise no_consent(command)


def no_consent(command: str) -> OdsError:
    """Makes the error for a command that couldn't ask."""
    return OdsError(
        ErrorCode.STATE_INPUT,
        f"{command} needs consent, and there is no terminal to ask on; nothing was changed",
        "see the plan with --dry-run, and accept it with --yes",
        ExitStatus.USAGE,
    )


def consents(plan: View, question: str, yes: bool) -> bool:
    """Shows the plan, and gives the user's answer unless `yes` is that."""
    session = current_session()
    if session.mode != "json" and (yes or sys.stdout.isatty()):
        write_stdout(render(Output(None, plan), session) + "\n")
    else:
        write_stderr(render_plain(plan))
    if yes:
        return True
    # `input` would put the question on stdout, which may be JSON.
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

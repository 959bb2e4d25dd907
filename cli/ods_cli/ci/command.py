"""The `ods ci` command, and the files that it writes."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ods_cli.ci.markdown import markdown
from ods_cli.ci.sarif import sarif
from ods_cli.ci.views import review_view
from ods_cli.frame import Command, Output, Raw, View, current_session, open_engine, options
from ods_cli.state.progress import showing_progress
from ods_cli.state.views import words
from ods_engine import ErrorCode, OdsError

_WRITERS = {"--markdown": markdown, "--sarif": sarif}


@click.command(cls=Command)
@options.path("--base", "DIR", "The base's dbt artifacts.")
@click.option("--base-ref", metavar="REF", help="The git branch or commit to merge into.")
@click.option(
    "--build", is_flag=True, help="Build and test what is affected, and compare it with the base."
)
@options.path(
    "--markdown",
    "FILE",
    "Also write a pull-request comment. With -, print only that.",
    name="markdown_file",
)
@options.path(
    "--sarif",
    "FILE",
    "Also write the findings as SARIF. With -, print only that.",
    name="sarif_file",
)
@options.vars
@options.recorded_state
@options.dbt
@options.dbt_output
def ci(
    base: str | None,
    base_ref: str | None,
    build: bool,
    markdown_file: str | None,
    sarif_file: str | None,
    vars: str | None,
    dbt_output: str | None,
) -> Output:
    """Review a change: what breaks, what it costs, whom to tell.

    It exits 5 if a finding has the severity error. Only --build reaches the warehouse.
    """
    if bool(base) == bool(base_ref):
        raise click.UsageError("Give one of --base DIR and --base-ref REF.")
    named = zip(_WRITERS, (markdown_file, sarif_file), strict=True)
    files = {flag: name for flag, name in named if name is not None}
    _check_files(files, current_session().mode)
    with showing_progress(dbt_output) as progress, _terminating_as_an_interrupt():
        review = open_engine().review(vars=vars, on_event=progress.show)
        report = review.against(base or None, base_ref=base_ref or None, compile=True, build=build)
    view: View = review_view(report)
    error = None
    if errors := sum(each.severity == "error" for each in report.findings):
        hint = "the report gives the fix for each; [ci.severity] in ods.toml sets the severities"
        message = f"the change is blocked by {words.count(errors, 'finding')}"
        error = OdsError(ErrorCode.REVIEW_BLOCKED, message, hint)
    for flag, name in files.items():
        text = _WRITERS[flag](report)
        if name == "-":
            view = [Raw(text.rstrip("\n"))]
            continue
        try:
            Path(name).write_text(text, encoding="utf-8", errors="replace", newline="\n")
        except OSError as failure:
            error = _unwritable(flag, name, str(failure.strerror))
    return Output(report, view, report.warnings, error)


def _check_files(files: dict[str, str], mode: str) -> None:
    """Before the review, which can take long."""
    if len({Path(name).resolve() for name in files.values()}) < len(files):
        raise click.UsageError("--markdown and --sarif must write to different places.")
    for flag, name in files.items():
        if name == "-" and mode == "json":
            raise click.UsageError(f"{flag} - conflicts with JSON output; name a file.")
        if name != "-" and (Path(name).is_dir() or not Path(name).parent.is_dir()):
            raise _unwritable(flag, name, "it is a folder, or its folder doesn't exist")


def _unwritable(flag: str, name: str, why: str) -> OdsError:
    hint = f"give {flag} a file in a folder that exists and can be written"
    return OdsError(ErrorCode.OUTPUT_FAILED, f"can't write `{name}`: {why}", hint)


@contextmanager
def _terminating_as_an_interrupt() -> Iterator[None]:
    """A newer push cancels a job with SIGTERM. dbt and the copy of the base must not outlive it."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)

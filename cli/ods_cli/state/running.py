"""The commands that run dbt: build, run, seed, snapshot, test and compile."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ods_cli.frame import Command, ManyValues, Output, open_engine, options
from ods_cli.state.progress import showing_progress
from ods_cli.state.views.failures import failed_start_view
from ods_cli.state.views.run import run_view
from ods_engine import ErrorCode, FailedStartError, OdsError, RunOptions
from ods_engine.toolkit import Command as DbtCommand

if TYPE_CHECKING:
    from ods_engine import Run, RunEvent

_selection = options.combine(
    click.option(
        "-s",
        "--select",
        cls=ManyValues,
        metavar="SPEC...",
        help="Consider only these nodes, in dbt's selection syntax.",
    ),
    click.option("--exclude", cls=ManyValues, metavar="SPEC...", help="Leave these nodes out."),
    click.option("--selector", metavar="NAME", help="A selector from selectors.yml."),
    click.option(
        "--indirect-selection",
        type=click.Choice(["eager", "cautious", "buildable", "empty"]),
        default="eager",
        metavar="MODE",
        help="Which tests come with a node: eager (the default), cautious, buildable or empty.",
    ),
    options.path(
        "--state", "DIR", "Artifacts for state: and result: selectors. Nothing is deferred to them."
    ),
)
_resource_types = options.combine(
    click.option(
        "--resource-type",
        "resource_types",
        cls=ManyValues,
        type=click.Choice(["model", "seed", "snapshot"]),
        metavar="TYPE...",
        help="Build only these types: model, seed or snapshot.",
    ),
    click.option(
        "--exclude-resource-type",
        "exclude_resource_types",
        cls=ManyValues,
        type=click.Choice(["model", "seed", "snapshot", "test"]),
        metavar="TYPE...",
        help="Leave out these types: model, seed, snapshot or test (unit tests too).",
    ),
)
_full_refresh = click.option(
    "--full-refresh",
    is_flag=True,
    default=None,
    help="Rebuild the selected incremental models and seeds from scratch.",
)
_event_times = options.combine(
    click.option("--event-time-start", metavar="TIME", help="Where microbatch models start."),
    click.option("--event-time-end", metavar="TIME", help="Where microbatch models end."),
)
_all_tests = click.option(
    "--all", "all_tests", is_flag=True, help="Run every selected test, and reuse no result."
)
_other_targets = options.combine(
    click.option(
        "--no-clone", is_flag=True, help="Copy no table or test result from another target."
    ),
    click.option("--no-defer", is_flag=True, help="Never read a missing parent in another target."),
)
_dry_run = click.option("--dry-run", is_flag=True, help="Plan, but build and record nothing.")
_preparation = options.combine(
    options.vars,
    click.option(
        "--no-compile",
        is_flag=True,
        help="Plan from the artifacts in the target folder, and measure no source.",
    ),
    click.option(
        "--no-source-freshness",
        is_flag=True,
        help="Measure no source: take their versions from --sources.",
    ),
    options.sources,
    options.recorded_state,
    options.dbt,
    options.dbt_output,
)


def _run(
    command: DbtCommand,
    *,
    no_clone: bool,
    no_defer: bool,
    no_compile: bool,
    no_source_freshness: bool,
    dbt_output: str | None,
    **given: Any,
) -> Output:
    run_options = RunOptions(
        clone=not no_clone,
        defer=not no_defer,
        compile=not no_compile,
        source_freshness=not no_source_freshness,
        **given,
    )
    return follow(lambda _: open_engine().run(command, run_options), command, dbt_output)


def follow(
    start: "Callable[[Callable[[RunEvent], None]], Run]", command: str, dbt_output: str | None
) -> Output:
    """Shows a run as it goes, then reports it. `start` gets a way to show events of its own."""

    def stop() -> None:
        progress.stopping()
        run.cancel()

    try:
        with showing_progress(dbt_output, command) as progress, progress.display():
            run = start(progress.show)
            with _on_stop_signals(stop), run:
                for event in run:
                    progress.show(event)
                report = run.result()
    except FailedStartError as failure:
        return Output(failure.report, failed_start_view(failure.report), progress.warnings, failure)
    error = None
    if report.problem is not None:
        progress.quote_captured_output()
        error = OdsError(ErrorCode.RUN_FAILED, report.problem)
    warnings = list(dict.fromkeys([*report.prepared.warnings, *progress.warnings]))
    return Output(report, run_view(report, command), warnings, error)


@contextmanager
def _on_stop_signals(stop: Callable[[], None]) -> Iterator[None]:
    previous = {
        number: signal.signal(number, lambda *_: stop())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _command(name: DbtCommand, summary: str, *extra: Callable[[Any], Any]) -> click.Command:
    return click.command(
        name,
        cls=Command,
        help=f"{summary}\n\nOptions after -- go to dbt, such as -- --threads 8.",
        envelope="state.test" if name == "test" else "state.run",
        passthrough="dbt_args",
    )(options.combine(_selection, *extra, _other_targets, _preparation)(partial(_run, name)))


COMMANDS = [
    _command(
        "build",
        "Build and test what needs it, as `dbt build` would.",
        _resource_types,
        _full_refresh,
        _event_times,
        _all_tests,
        _dry_run,
    ),
    _command("run", "Build the models that need it.", _full_refresh, _event_times, _dry_run),
    _command("seed", "Load the seeds that need it.", _full_refresh, _dry_run),
    _command("snapshot", "Take the snapshots that need it.", _dry_run),
    _command("test", "Run the tests whose recorded result no longer stands.", _all_tests),
    _command("compile", "Compile, check the warehouse, and show what would be built."),
]

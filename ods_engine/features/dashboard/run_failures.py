"""A run's failures, explained, and the commands that take them up."""

from ods_engine.features.dashboard.journal import JournalRead
from ods_engine.features.dashboard.redacted_text import shown_failure, state_command
from ods_engine.features.dashboard.view import View
from ods_engine.features.failures.failure_context import FailureContext
from ods_engine.features.failures.past_runs import explained
from ods_engine.features.failures.retry import last_run
from ods_engine.results.dashboard.state import CommandTip
from ods_engine.results.failures import FailureExplanation
from ods_engine.store.requests import SavedRequest


def run_failures(view: View, reading: JournalRead) -> list[FailureExplanation]:
    """Explains a run's failures, as `ods state history --run` does.

    While the run goes on, those so far.
    """
    run, so_far = reading.run, reading.progress
    request = _retriable(view, reading)

    def explain() -> list[FailureExplanation]:
        context = FailureContext(
            view.settings, run, request, run.origin, reading.events, view.database
        )
        context.project = view.project
        context.is_its_code = view.project.invocation_id == run.invocation_id
        return [shown_failure(each, run, view.remote) for each in explained(context)]

    if not reading.is_running:
        return reading.cached(("failures", request is None), explain)
    # Explaining is slow, and most events of a run change nothing about it.
    failed = sum(state in ("error", "skipped") for state in so_far.states.values())
    failed += sum(each.result.status in ("fail", "error") for each in so_far.checks)
    return view.cached(("failures", run.run_id, failed), explain) if failed else []


def next_commands(view: View, reading: JournalRead) -> list[CommandTip]:
    """Gives the `retry` commands for a run that ended badly, if it is the store's last."""
    request, outcome = _retriable(view, reading), reading.run.outcome
    if request is None or outcome not in (None, "failed", "incomplete", "cancelled"):
        return []
    given = {"`--vars`": request.had_vars, "dbt options": request.had_dbt_args}
    again = " and ".join(what for what, was_given in given.items() if was_given)
    note = f"; add the same {again}" if again else ""
    tips = [
        CommandTip(
            command=state_command(view, "retry", "--failed", places=()),
            does=f"Builds only what failed or was skipped{note}",
        ),
        CommandTip(
            command=state_command(view, "retry", places=()),
            does=f"Runs the whole command again, and reuses what succeeded{note}",
        ),
    ]
    return tips if request.command != "test" and reading.is_complete else tips[1:]


def _retriable(view: View, reading: JournalRead) -> SavedRequest | None:
    """`retry` takes the store's last run, and no other."""
    last = last_run(view.database) if view.database and not reading.is_running else None
    return last.request if last and last.row and last.row.run_id == reading.run.run_id else None

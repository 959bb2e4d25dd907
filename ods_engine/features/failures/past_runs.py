"""Explains an earlier run's failures, from its stored explanations or else from its events."""

from collections.abc import Sequence
from contextlib import suppress

from ods_engine.config.settings import Settings
from ods_engine.context.project_context import artifact_project, existing_store, project_name
from ods_engine.dbt.invocation import usage_error
from ods_engine.features.failures import explain
from ods_engine.features.failures.commands import RETRY, next_step
from ods_engine.features.failures.failure_context import FailureContext
from ods_engine.features.failures.retry import last_run
from ods_engine.results.events import FailureExplained, NodeStarted, RunEvent
from ods_engine.results.failures import FailureExplanation, FailureReport, NodeOutcome, Suggestion
from ods_engine.results.summary import RunSummary
from ods_engine.runs.summary import as_counted, progress_of
from ods_engine.store import tables
from ods_engine.store.database import Database
from ods_engine.store.journals import has_journal, readable_events
from ods_engine.store.retention import JOURNALS_KEPT
from ods_engine.store.run_queries import RunQueries
from ods_engine.store.runs import RunRow, Runs
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.wording import near_matches

_OUTCOMES: dict[str, NodeOutcome] = {
    "success": "succeeded",
    "pass": "succeeded",
    "reused": "reused",
    "error": "failed",
    "fail": "failed",
    "warn": "warned",
    "skipped": "skipped",
    "unknown": "not_finished",
}


def failures_of(
    settings: Settings, run: RunRow, summary: RunSummary, events: Sequence[RunEvent]
) -> tuple[list[FailureExplanation], Suggestion | None]:
    """Explains every failure of a stored run, and says what to run next."""
    if not summary.is_unsuccessful and summary.status != "running":
        return [], None
    with existing_store(settings) as database:
        assert database is not None
        context = _failure_context(settings, database, run, events)
        failures = explained(context)
    return failures, next_step(context, failures) if summary.is_unsuccessful else None


def last_failures(settings: Settings) -> list[FailureExplanation]:
    """Explains each failure of the last run that did any work. Raises if there is none."""
    with existing_store(settings) as database:
        run = _find_run(settings, database, None)
        assert database is not None
        events = [as_counted(run, each) for each in readable_events(database, [run.run_id])[0]]
        return explained(_failure_context(settings, database, run, events))


def explain_failure(settings: Settings, name: str, run_id: str | None) -> FailureReport:
    """Reports how one node or test ended in a run, with the failures that concern it."""
    with existing_store(settings) as database:
        run = _find_run(settings, database, run_id)
        assert database is not None
        is_alive = run.run_id in RunQueries(database).alive()
        events, unreadable = readable_events(database, [run.run_id])
        context = _failure_context(settings, database, run, [as_counted(run, e) for e in events])
        failures = explained(context)
    outcomes = _outcomes(context)
    node = _find_node(context, outcomes, name)
    outcome = outcomes.get(node, "not_in_run")
    if unreadable and outcome in ("not_in_run", "not_finished"):
        outcome = "unknown"
    own = [f for f in failures if f.node == node or (f.check and node in f.check.covers)]
    blockers = [each.node for each in failures if each.node and node in each.impact.blocked]
    if (outcome == "skipped" and not blockers) or run.failed_to_start:
        # Nothing above it failed, so it is the run that did.
        own += [f for f in failures if f not in own and (f.node is None or run.failed_to_start)]
    check = next((each for each in context.checks if each.check == node), None)
    result = progress_of(run, context.events, is_alive=is_alive).results.get(node)
    return FailureReport(
        state_db=settings.store.display,
        journal=settings.store.display,
        run_id=run.run_id,
        scope=run.scope,
        node=node,
        name=check.name if check else context.label(node),
        test=node.startswith("check-"),
        outcome=outcome,
        counted_as=check.counted_as if check else None if unreadable else result,
        blocked_by=blockers,
        unreadable_lines=unreadable,
        failures=own,
    )


def _failure_context(
    settings: Settings, database: Database, run: RunRow, events: Sequence[RunEvent]
) -> FailureContext:
    last = last_run(database)
    is_last = last is not None and last.row is not None and last.row.run_id == run.run_id
    context = FailureContext(
        settings, run, run.request if is_last else None, run.origin, events, database
    )
    with suppress(OdsError):
        project = artifact_project(settings)
        if project.name == run.project:
            context.project = project
            context.is_its_code = project.invocation_id == run.invocation_id
    return context


def explained(context: FailureContext) -> list[FailureExplanation]:
    """Returns the run's own explanations, and makes those that it lacks or didn't recognise.

    A killed or a recorded run explained nothing, and a newer ODS may know more errors.
    """
    told = {e.failure.node: e.failure for e in context.events if isinstance(e, FailureExplained)}
    # Earlier releases took the error of a node that a stop interrupted for a failure.
    for event in context.finished.values():
        if event.stats.counted_as == "cancelled":
            told.pop(event.node, None)

    def renew(node: str, explanation: FailureExplanation) -> None:
        if node not in told or explanation.pattern is not None:
            told[node] = explanation

    for event in explain.failed_nodes(context):
        if event.node not in told or told[event.node].pattern is None:
            renew(event.node, explain.explain_node(context, event))
    for check in explain.failed_checks(context):
        if check.check not in told or told[check.check].pattern is None:
            renew(check.check, explain.explain_check(context, check))
    return [each if context.request else _without_retry(each) for each in told.values()]


def _without_retry(failure: FailureExplanation) -> FailureExplanation:
    """`retry` would take another run by now."""
    steps = [s for s in failure.suggestions if not any(c.startswith(RETRY) for c in s.commands)]
    return failure.model_copy(update={"suggestions": steps})


def _find_run(settings: Settings, database: Database | None, run_id: str | None) -> RunRow:
    found: list[RunRow] = []
    if run_id is None:
        scope = settings.scope(project_name(settings))
        problem = f"no run of {scope} has a journal yet"
        if database is not None:
            found = Runs(database).newest(tables.runs.c.scope == scope, has_journal(), limit=1)
    else:
        found = Runs(database).find(run_id) if database and run_id else []
        problem = f"{'several runs start with' if found else 'no run has the id'} `{run_id}`"
        if database and len(found) == 1:
            problem = f"there is no journal for run `{run_id}`"
            is_it = tables.runs.c.run_id == found[0].run_id
            found = Runs(database).newest(is_it, has_journal(), limit=1)
    if len(found) == 1:
        return found[0]
    hint = f"`ods state history` lists runs; the newest {JOURNALS_KEPT} that did work have journals"
    raise OdsError(ErrorCode.STATE_INPUT, problem, hint)


def _outcomes(context: FailureContext) -> dict[str, NodeOutcome]:
    outcomes: dict[str, NodeOutcome] = {}
    for event in context.events:
        if isinstance(event, NodeStarted):
            outcomes[event.node] = "not_finished"
        elif event.kind == "run_started":
            outcomes |= dict.fromkeys(event.nodes, "not_finished")
    outcomes |= {node: _OUTCOMES[event.stats.status] for node, event in context.finished.items()}
    return outcomes | {check.check: _OUTCOMES[check.status] for check in context.checks}


def _find_node(context: FailureContext, outcomes: dict[str, NodeOutcome], name: str) -> str:
    """Its id or handle. The run's own nodes come before the project's, and sources last."""
    labels = {node: context.label(node) for node in (*outcomes, *context.nodes)}
    labels |= {check.check: check.name for check in context.checks}

    def is_named(node: str) -> bool:
        known = context.nodes.get(node)
        return name in (node, labels[node], *((known.id, known.name) if known else ()))

    matches = list(filter(is_named, outcomes)) or list(filter(is_named, context.nodes))
    matches = [node for node in matches if not node.startswith("source.")] or matches
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise usage_error(f"`{name}` names several nodes: {', '.join(matches)}", "use one of those")
    close = near_matches(name, labels.values())
    hint = (
        f"did you mean {', '.join(close)}?" if close else "`ods state history --run ID` lists them"
    )
    raise usage_error(f"neither the run nor the project has a node `{name}`", hint)

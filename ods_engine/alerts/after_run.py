"""The alerts of a run that has ended, whoever started it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress

from ods_engine.alerts import wording
from ods_engine.alerts.incidents import Occasion
from ods_engine.alerts.sending import announce, announce_without_store
from ods_engine.alerts.signals import Signal, finding_signals, result_signals, run_signal
from ods_engine.errors import ErrorCode, ExitStatus, OdsError
from ods_engine.health.checks import ALL_KINDS, Subjects
from ods_engine.health.judging import enabled_builtins, judge
from ods_engine.health.keeping import Ended
from ods_engine.health.settings import health_settings
from ods_engine.health.timeliness import deadlines_of
from ods_engine.offline.desk import project_name
from ods_engine.results.base import RunOrigin
from ods_engine.results.events import NodeFinished, RunEvent
from ods_engine.results.run import RunReport
from ods_engine.settings import Settings
from ods_engine.store.database import Database

_STORE_FAILURES = (ErrorCode.STORE_UNAVAILABLE, ErrorCode.STORE_DAMAGED)


def alert_results(ended: Ended, measured: Collection[str], problem: str | None) -> list[str]:
    """`measured` are the record keys with news. `problem` is why the run didn't succeed."""
    run, warnings = ended.run, []
    signals = list(result_signals(ended.project, ended.events))
    is_explained = any(signal.state == "error" for signal in signals) or ended.held
    if run.outcome != "cancelled":
        is_its_own = not is_explained or _lost_a_node(ended.events)
        signals.append(run_signal(problem if is_its_own else None, wording.run_command(run.run_id)))
    try:
        signals += _health_signals(ended, measured)
    except OdsError as error:
        warnings.append(f"no health check was made for alerts: {error.message}")
    occasion = Occasion(
        run.scope,
        run.location,
        ended.project,
        run.run_id,
        run.origin,
        superseded=ended.records.load,
    )
    return warnings + announce(ended.settings, ended.database, occasion, signals)


def alert_unplanned(
    settings: Settings,
    ending: RunReport | BaseException | None,
    run_id: str,
    origin: RunOrigin | None,
) -> list[str]:
    """For a run that raised, or ended before it had looked at the warehouse."""
    problem: str | None = f"{type(ending).__name__} in ODS"
    has_store = True
    if isinstance(ending, RunReport):
        problem = ending.problem
    elif isinstance(ending, OdsError):
        if ending.exit_status == ExitStatus.USAGE:
            return []
        # Trying a store again that has just failed could take its whole timeout.
        problem, has_store = str(ending), ending.code not in _STORE_FAILURES
    project = settings.project_dir.name
    with suppress(OdsError):
        project = project_name(settings)
    occasion = Occasion(settings.scope(project), run_id=run_id, origin=origin)
    signal = run_signal(problem, None)
    if has_store:
        with suppress(OdsError), closing(Database.open(settings.store)) as database:
            return announce(settings, database, occasion, [signal])
    return announce_without_store(settings, occasion, signal) if problem else []


def _lost_a_node(events: Sequence[RunEvent]) -> bool:
    return any(isinstance(e, NodeFinished) and e.stats.status == "unknown" for e in events)


def _health_signals(ended: Ended, measured: Collection[str]) -> Iterator[Signal]:
    """Built-in checks only, since a registered one may take a minute."""
    project, health = ended.project, health_settings(ended.settings.config)
    finished = {event.node for event in ended.events if isinstance(event, NodeFinished)}
    nodes = [
        node
        for node in project.of_kind(*ALL_KINDS)
        if node.key in measured or (node.id in finished and deadlines_of(health, project, node))
    ]
    run = ended.run
    records = ended.records.by_key
    subjects = Subjects(
        ended.settings, health, project, nodes, ended.database, run.scope, run.location, records
    )
    checks = [each for each in enabled_builtins(health) if each.check.alerts]
    return finding_signals(subjects, checks, judge(subjects, checks))

"""Detects source drift from the columns that a run reads anyway, with no query of its own."""

import logging
from collections.abc import Iterator

from ods_engine.features.drift import versions
from ods_engine.features.drift.versions import ObservedSchema
from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.results.drift import SourceDrift
from ods_engine.results.run import RunReport
from ods_engine.runs.listener import RunListener
from ods_engine.runs.scope import RunScope
from ods_engine.store.sources import Sources
from ods_engine.utils.errors import OdsError

_log = logging.getLogger(__name__)


class DriftListener(RunListener):
    """Adds the sources' pending drift to a run's report."""

    def amend_report(self, report: RunReport, scope: RunScope, dbt_error: str | None) -> RunReport:
        return report.model_copy(update={"drift": note_drift(scope)})


def note_drift(scope: RunScope) -> list[SourceDrift]:
    """Records the probed sources' schemas, unless the run is dry, and returns their drift."""
    try:
        return _note(scope)
    except Exception as error:  # A side channel never fails a build.
        _log.debug("drift was not checked", exc_info=error)
        why = error.message if isinstance(error, OdsError) else type(error).__name__
        scope.context.warn(f"couldn't check the sources for drift: {why}")
        return []


def _note(scope: RunScope) -> list[SourceDrift]:
    context, project = scope.context, scope.project
    database, observations = context.database, list(_observed_schemas(scope.warehouse_state))
    if database is None:
        return []
    space = versions.target_space(context.settings, project, scope.target.target)
    declared = {source.id for source in project.of_kind("source")}
    with database.reading() as connection:
        earlier, stored = Sources(database, connection).load(space.id)
    update = versions.updated(stored, observations, declared)
    is_new_scope = earlier is not None and space.scopes[0] not in earlier.scopes
    if (update.changed or is_new_scope) and not context.invocation.is_dry:
        update = versions.record(database, space, observations, declared)
    seen = (update.tracked[observed.subject.id] for observed in observations)
    return [versions.drift_of(source) for source in seen if source.base]


def _observed_schemas(state: WarehouseState) -> Iterator[ObservedSchema]:
    for source in state.project.of_kind("source"):
        if (seen := state.observations.get(source.key or "")) is None:
            continue
        subject = versions.source_subject(source, seen.seen_at)
        if seen.kind == "failed":
            yield ObservedSchema(subject, problem="a run couldn't read the catalog")
        elif seen.kind == "missing":
            yield ObservedSchema(subject, is_gone=True)
        elif seen.columns:
            yield ObservedSchema(subject, versions.outline(seen.columns, state.project))

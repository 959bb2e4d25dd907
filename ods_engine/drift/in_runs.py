"""Records the shapes that a run read anyway. It asks the warehouse nothing."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ods_engine.drift import tracking
from ods_engine.drift.tracking import Sighting
from ods_engine.errors import OdsError
from ods_engine.planning.world import World
from ods_engine.results.drift import SourceDrift
from ods_engine.store.sources import Sources

if TYPE_CHECKING:
    from ods_engine.runs.workspace import Workspace

_log = logging.getLogger(__name__)


def note_drift(workspace: "Workspace") -> list[SourceDrift]:
    """The pending drift of the sources that the run looked at. A dry run records nothing."""
    try:
        return _note(workspace)
    except Exception as error:  # A side channel never fails a build.
        _log.debug("drift was not checked", exc_info=error)
        why = error.message if isinstance(error, OdsError) else type(error).__name__
        workspace.context.warn(f"couldn't check the sources for drift: {why}")
        return []


def _note(workspace: "Workspace") -> list[SourceDrift]:
    context, project = workspace.context, workspace.project
    database, sightings = context.database, list(_sightings(workspace.world))
    if database is None:
        return []
    space = tracking.target_space(context.settings, project, workspace.target.target)
    declared = {source.id for source in project.of_kind("source")}
    with database.reading() as connection:
        earlier, stored = Sources(database, connection).load(space.id)
    update = tracking.updated(stored, sightings, declared)
    is_new_scope = earlier is not None and space.scopes[0] not in earlier.scopes
    if (update.changed or is_new_scope) and not context.invocation.is_dry:
        update = tracking.record(database, space, sightings, declared)
    seen = (update.tracked[sighting.subject.id] for sighting in sightings)
    return [tracking.drift_of(source) for source in seen if source.base]


def _sightings(world: World) -> Iterator[Sighting]:
    for source in world.project.of_kind("source"):
        if (seen := world.observations.get(source.key or "")) is None:
            continue
        subject = tracking.source_subject(source, seen.seen_at)
        if seen.kind == "failed":
            yield Sighting(subject, problem="a run couldn't read the catalog")
        elif seen.kind == "missing":
            yield Sighting(subject, is_gone=True)
        elif seen.columns:
            yield Sighting(subject, tracking.outline(seen.columns, world.project))

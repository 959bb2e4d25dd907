"""Turns what was seen of sources into versions, and says which are pending."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from ods_engine.config.settings import Settings
from ods_engine.features.drift.schema_diff import compare, completed, summary
from ods_engine.models.table_schemas import (
    SchemaVersionRecord,
    SourceGroup,
    TableSchema,
    TrackedSource,
)
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.redaction import HiddenNames
from ods_engine.results.base import Target
from ods_engine.results.drift import SchemaChange, SourceDrift
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.store.database import Database
from ods_engine.store.sources import Sources
from ods_engine.utils.digests import digest
from ods_engine.warehouses.registry import warehouse_for


@dataclass(frozen=True)
class ObservedSchema:
    """One inspection of a source.

    With no shape, no problem and not gone, only its name was seen.
    """

    #: With no history.
    subject: TrackedSource
    shape: TableSchema | None = None
    is_gone: bool = False
    problem: str | None = None


@dataclass
class SchemaUpdate:
    """A group's sources after some observations have been applied."""

    tracked: dict[str, TrackedSource]
    #: The ids that differ from the store by more than the time of the inspection.
    changed: set[str] = field(default_factory=set)
    #: The ids that have a new version.
    advanced: set[str] = field(default_factory=set)


def target_space(settings: Settings, project: Project, target: Target) -> SourceGroup:
    """Makes the group under which a dbt target's sources are tracked."""
    name = settings.environment or target.name
    return SourceGroup(
        id=digest(project.name, name, target.location_digest),
        project=project.name,
        kind=project.adapter,
        name=name,
        scopes=(settings.scope(project.name),),
        recorded_at=datetime.now(UTC),
    )


def source_subject(source: Node, seen_at: datetime) -> TrackedSource:
    """Makes the tracked form of a dbt source, with no history."""
    return TrackedSource(
        id=source.id,
        connection=source.source_name,
        table=source.name,
        schema_name=source.relation[-2] if source.relation and source.relation[1:] else "",
        # In a relation's place can stand a URL, and that can hold a token.
        relation=source.key or "an external location",
        seen_at=seen_at,
    )


def outline(columns: Iterable[tuple[str, str]], project: Project) -> TableSchema:
    """Makes a schema from column names and types, spelled in the warehouse's canonical way."""
    canonical = warehouse_for(project.adapter).canonical_type
    spelled = ((name, canonical(type_)) for name, type_ in columns)
    return TableSchema.outline(spelled, case_blind=rules_for(project.dialect).case_blind)


def with_stand_ins(observed: ObservedSchema, names: HiddenNames) -> ObservedSchema:
    """Hides any var or secret in an observed schema's names and types, as a run does."""
    if (shape := observed.shape) is None:
        return observed

    def hidden(path: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(names.name, path))

    constraints = (
        each._replace(columns=hidden(each.columns), detail=names.expression(each.detail))
        for each in shape.constraints
    )
    update = {
        "columns": names.columns(shape.columns),
        "fields": tuple((hidden(path), names.type(type_)) for path, type_ in shape.fields),
        "constraints": tuple(constraints),
        "unread": hidden(shape.unread),
    }
    return replace(observed, shape=shape.model_copy(update=update))


def updated(
    stored: Mapping[str, TrackedSource],
    observations: Iterable[ObservedSchema],
    declared: Collection[str],
) -> SchemaUpdate:
    """Applies observations to the stored sources, in memory."""
    update = SchemaUpdate(dict(stored))
    for key, old in stored.items():
        if old.is_declared != (key in declared):
            update.tracked[key] = old.model_copy(update={"is_declared": key in declared})
            update.changed.add(key)
    for observed in observations:
        key = observed.subject.id
        before = stored.get(key)
        # A long run reports what it saw when it began.
        if before and before.seen_at > observed.subject.seen_at:
            continue
        after = update.tracked[key] = _advanced(before or observed.subject, observed)
        if before is None or after.model_copy(update={"seen_at": before.seen_at}) != before:
            update.changed.add(key)
        if _number(after) > _number(before):
            update.advanced.add(key)
    return update


def record(
    database: Database,
    space: SourceGroup,
    observations: Collection[ObservedSchema],
    declared: Collection[str],
) -> SchemaUpdate:
    """Applies observations to a group's sources, and stores the result.

    `declared` are the ids of all the sources that the space has now.
    """
    with database.writing() as connection:
        store = Sources(database, connection)
        earlier, stored = store.load(space.id)
        update = updated(stored, observations, declared)
        if earlier is not None:
            scopes = tuple(sorted({*earlier.scopes, *space.scopes}))
            leftovers = {k: v for k, v in (earlier.leftovers | space.leftovers).items() if v}
            space = space.model_copy(update={"scopes": scopes, "leftovers": leftovers})
        store.put_space(space)
        written = [
            update.tracked[k] for k in {*update.changed, *(s.subject.id for s in observations)}
        ]
        kept = [each for each in written if each.is_declared or each.latest]
        store.remove(space.id, [e.id for e in written if not (e.is_declared or e.latest)])
        store.put(space.id, kept)
        versions = [(e.id, e.latest) for e in kept if e.latest and e.id in update.changed]
        store.put_versions(space.id, versions)
    return update


def begin(database: Database, space: str, touched: Collection[TrackedSource]) -> None:
    """Marks the versions that a propagation is about to act on.

    It comes before any edit or rebuild, so that undoing the change upstream is a change too.
    """
    with database.writing() as connection:
        store = Sources(database, connection)
        stored, marked = store.load(space)[1], []
        for each in touched:
            if (now := stored.get(each.id)) and each.base and each.latest:
                others = (v for v in now.begun if v.number != each.latest.number)
                now = now.model_copy(update={"begun": (*others, each.latest)})
                marked.append(_with_base(now, now.base or each.base))
        store.put(space, marked)


def incorporate(database: Database, space: str, carried: Collection[TrackedSource]) -> None:
    """Marks the planned versions as taken in. One that was recorded since stays pending."""
    with database.writing() as connection:
        store = Sources(database, connection)
        stored = store.load(space)[1]
        store.put(
            space,
            [
                _with_base(now, each.latest)
                for each in carried
                if (now := stored.get(each.id)) and each.latest
                if (now.base.number if now.base else _number(now)) <= each.latest.number
                if now.base or _number(now) > each.latest.number
            ],
        )


def pending_changes(source: TrackedSource) -> list[SchemaChange]:
    """Lists the changes from each version that the project may follow to the latest one."""
    found: dict[object, SchemaChange] = {}
    for version in source.relied_on:
        for change in compare(version.shape, source.latest.shape if source.latest else None):
            found.setdefault((change.kind, change.column or change.after or change.before), change)
    return list(found.values())


def is_undone(source: TrackedSource) -> bool:
    """Whether all that is pending is to take back what a propagation began."""
    return bool(source.begun) and not pending_changes(source.model_copy(update={"begun": ()}))


def drift_of(source: TrackedSource, changes: Iterable[SchemaChange] | None = None) -> SourceDrift:
    """Reports a source with its pending changes, unless others are given."""
    changes = pending_changes(source) if changes is None else list(changes)
    latest, base = source.latest, source.base or source.latest
    return SourceDrift(
        source=source.id,
        name=source.name,
        connection=source.connection,
        relation=source.relation,
        version=latest.number if latest else None,
        incorporated=base.number if base else None,
        detected_at=latest.detected_at if latest else None,
        changes=changes,
        summary=summary(changes) if changes or (latest and not source.problem) else "not known",
        problem=source.problem,
    )


def _advanced(old: TrackedSource, observed: ObservedSchema) -> TrackedSource:
    subject, latest = observed.subject, old.latest
    is_read = observed.shape is not None or observed.is_gone
    history = {"latest": latest, "base": old.base, "begun": old.begun, "problem": observed.problem}
    if not is_read:
        return subject.model_copy(update=history | {"problem": observed.problem or old.problem})
    shape = observed.shape and completed(observed.shape, latest.shape if latest else None)
    if latest is None:
        first = (
            SchemaVersionRecord(number=1, detected_at=subject.seen_at, shape=shape)
            if shape
            else None
        )
        return subject.model_copy(update=history | {"latest": first})
    if changes := tuple(compare(latest.shape, shape)):
        number = latest.number + 1
        newest = SchemaVersionRecord(
            number=number, detected_at=subject.seen_at, shape=shape, changes=changes
        )
    else:
        newest = latest.model_copy(update={"shape": shape})
    return _with_base(subject.model_copy(update=history | {"latest": newest}), old.base or latest)


def _with_base(source: TrackedSource, base: SchemaVersionRecord) -> TrackedSource:
    """A change that was undone before anything was done about it leaves nothing to take in."""
    begun = tuple(version for version in source.begun if version.number > base.number)
    source = source.model_copy(update={"base": base, "begun": begun})
    if pending_changes(source):
        return source
    return source.model_copy(update={"base": None, "begun": ()})


def _number(source: TrackedSource | None) -> int:
    return source.latest.number if source and source.latest else 0

"""Inspects sources and file locations, and records their schemas in the store."""

from collections.abc import Collection, Sequence

from ods_engine.config.settings import Settings
from ods_engine.context.dbt_session import DbtSession
from ods_engine.features.drift.catalog import CatalogReader
from ods_engine.features.drift.locations import (
    Location,
    UnlistableError,
    format_of,
    inspect_location,
)
from ods_engine.features.drift.versions import (
    ObservedSchema,
    SchemaUpdate,
    drift_of,
    record,
    target_space,
    with_stand_ins,
)
from ods_engine.project.node import Node
from ods_engine.results.metadata import ConnectionRefresh, TableNote
from ods_engine.store.database import Database
from ods_engine.store.sources import Sources


def refresh_sources(
    dbt: DbtSession, database: Database, sources: Collection[Node]
) -> list[ConnectionRefresh]:
    """Records the present schemas of dbt sources. Returns a report for each connection."""
    project = dbt.project
    dbt.notice("reading the warehouse's catalog")
    catalog = CatalogReader(dbt.connection, project, dbt.target.database)
    seen = catalog.inspect(sources, also_list=project.buildable)
    observations = [with_stand_ins(each, dbt.hidden_names) for each in seen]
    for warning in catalog.warnings:
        dbt.warn(warning)
    space = target_space(dbt.settings, dbt.project, dbt.target).model_copy(
        update={"leftovers": dict(catalog.leftovers)}
    )
    update = record(database, space, observations, {each.id for each in project.of_kind("source")})
    return [
        _report(
            name, project.adapter, [s for s in observations if s.subject.connection == name], update
        )
        for name in sorted({observed.subject.connection for observed in observations})
    ]


def refresh_location(
    settings: Settings, database: Database, project: str, location: Location, budget: int
) -> ConnectionRefresh:
    """Records the present schemas of a location's files, opening at most `budget`."""
    space = location.space(project)
    with database.reading() as connection:
        known = Sources(database, connection).load(space.id)[1]
    try:
        observations = inspect_location(location, known, budget, settings.env)
    except UnlistableError as error:
        record(database, space.model_copy(update={"problem": str(error)}), [], known)
        return ConnectionRefresh(
            name=location.name, kind=location.kind, tables=0, inspected=0, problem=str(error)
        )
    update = record(database, space, observations, {each.subject.id for each in observations})
    return _report(location.name, location.kind, observations, update, budget)


def _report(
    name: str,
    kind: str,
    observations: Sequence[ObservedSchema],
    update: SchemaUpdate,
    budget: int | None = None,
) -> ConnectionRefresh:
    tracked = [update.tracked[each.subject.id] for each in observations]
    advanced = [
        (each, each.latest) for each in tracked if each.latest and each.id in update.advanced
    ]
    return ConnectionRefresh(
        name=name,
        kind=kind,
        tables=sum(not each.is_gone for each in observations),
        inspected=sum(each.shape is not None for each in observations),
        budget=budget,
        first_captures=[each.name for each, version in advanced if version.number == 1],
        new_versions=[drift_of(each, v.changes) for each, v in advanced if v.number > 1],
        missing=[
            each.name
            for each, observed in zip(tracked, observations, strict=True)
            if observed.is_gone and each.latest is None
        ],
        not_inspected=[
            TableNote(name=s.subject.name, why=s.problem) for s in observations if s.problem
        ],
        not_opened=[
            TableNote(name=each.subject.name, why=_why_unopened(each))
            for each in observations
            if not (each.shape or each.is_gone or each.problem)
        ],
    )


def _why_unopened(observed: ObservedSchema) -> str:
    if not observed.subject.is_file:
        return "not one table of the warehouse"
    return (
        "beyond the budget" if format_of(observed.subject.table) else "not a format that ODS reads"
    )

"""What the store alone knows of a project's sources."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from ods_engine.config.settings import Settings
from ods_engine.context import project_context
from ods_engine.features.drift.locations import configured_locations
from ods_engine.features.drift.versions import drift_of
from ods_engine.models.table_schemas import SchemaVersionRecord, SourceGroup, TrackedSource
from ods_engine.project.project_files import read_yaml_file
from ods_engine.results.drift import SourceDrift
from ods_engine.results.metadata import ConnectionStatus, MetadataStatus, TableNote
from ods_engine.store.sources import Sources
from ods_engine.utils.errors import ErrorCode, OdsError


class KnownSource(NamedTuple):
    """A tracked source, with its group and its versions."""

    space: SourceGroup
    source: TrackedSource
    #: Oldest first. Empty unless they were asked for.
    versions: Sequence[SchemaVersionRecord] = ()


@dataclass
class SourceHistory:
    """The tracked sources of one target and of the configured file locations."""

    spaces: list[SourceGroup] = field(default_factory=list)
    sources: list[KnownSource] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def of_connection(self, name: str | None) -> list[KnownSource]:
        """Returns one connection's sources, or all of them. Raises for an unknown name."""
        names = {each.source.connection for each in self.sources}
        names |= {space.name for space in self.spaces if space.is_location}
        if name is not None and names and name not in names:
            raise unknown_connection(name, names)
        return [each for each in self.sources if name in (None, each.source.connection)]


def project_name(settings: Settings) -> str:
    """Reads the project's name from dbt_project.yml, or else from the slower manifest."""
    with suppress(OSError, ValueError, KeyError):
        name = str(read_yaml_file(settings.project_dir / "dbt_project.yml")["name"])
        if name.isidentifier():
            return name
    return project_context.project_name(settings)


def load_source_history(
    settings: Settings, *, target: SourceGroup | None = None, history: bool = False
) -> SourceHistory:
    """Loads the tracked sources, with every version if `history` is set.

    Without `target`, it takes the one that these settings last led to.
    """
    project, found = project_name(settings), SourceHistory()
    with project_context.existing_store(settings) as database:
        if database is None:
            return found
        with database.reading() as connection:
            store = Sources(database, connection)
            spaces = sorted(store.spaces(project), key=lambda space: space.recorded_at)
            targets = [space for space in spaces if not space.is_location]
            scope, named = settings.scope(project), settings.environment or settings.target
            ours = [each.id for each in targets if scope in each.scopes or each.name == named]
            if targets and not ours and target is None:
                others = ", ".join(sorted({each.name for each in targets}))
                hint = f"the store knows {others}: name one with --target or --environment"
                found.warnings.append(f"no source schemas are recorded for {scope}; {hint}")
            wanted = {each.space(project).id for each in configured_locations(settings).values()}
            wanted.update([target.id] if target else ours[-1:])
            for space in (each for each in spaces if each.id in wanted):
                versions = store.versions(space.id) if history else {}
                found.spaces.append(space)
                found.sources += (
                    KnownSource(space, source, versions.get(key, ()))
                    for key, source in store.load(space.id)[1].items()
                    if source.is_declared
                )
    found.sources.sort(key=lambda each: each.source.name)
    return found


def pending_drift(settings: Settings) -> dict[str, SourceDrift]:
    """By unique id, every source that ODS has looked at. It reads only the store.

    One with `changes` has pending drift. One with a `problem`, with no `version` or with no entry
    is unknown, which is not the same as unchanged.
    """
    return {
        source.id: drift_of(source.model_copy(update={"problem": source.problem or space.problem}))
        for space, source, _ in load_source_history(settings).sources
    }


def status(settings: Settings, connection: str | None) -> MetadataStatus:
    """Reports the tracked sources of one connection, or of all."""
    recorded = load_source_history(settings)
    known = recorded.of_connection(connection)
    unlisted = [
        TableNote(name=space.name, why=space.problem)
        for space in recorded.spaces
        if space.problem and connection in (None, space.name)
    ]
    sources = [each.source for each in known]
    return MetadataStatus(
        state_db=settings.store.display,
        connections=list(_connections(known)),
        pending=[drift_of(source) for source in sources if source.base],
        not_inspected=unlisted
        + [TableNote(name=s.name, why=s.problem) for s in sources if s.problem],
        leftovers=sorted(
            name
            for space in recorded.spaces
            for names in space.leftovers.values()
            for name in names
        ),
        warnings=recorded.warnings,
    )


def matching(known: Sequence[KnownSource], patterns: Sequence[str]) -> list[KnownSource]:
    """Selects the sources that match any pattern, and raises for a pattern that matches none.

    A pattern is a schema or connection, a table, or both with a dot. None matches all.
    """

    def names(source: TrackedSource) -> set[str]:
        parts = {source.connection, source.schema_name} - {""}
        whole = {f"{part}.{source.table}" for part in parts}
        return {*parts, *whole, source.table, source.name, source.id, source.relation}

    def matches(source: TrackedSource, pattern: str) -> bool:
        wanted = pattern.lower()
        return any(n == wanted or fnmatchcase(n, wanted) for n in map(str.lower, names(source)))

    for pattern in patterns:
        if known and not any(matches(each.source, pattern) for each in known):
            raise OdsError(
                ErrorCode.UNKNOWN_NAME,
                f"`{pattern}` matches no recorded table",
                "name a schema, a table or schema.table; * stands for any text",
            )
    return [
        each for each in known if not patterns or any(matches(each.source, p) for p in patterns)
    ]


def unknown_connection(name: str, names: Collection[str]) -> OdsError:
    """Makes the error for a connection that doesn't exist."""
    return OdsError(
        ErrorCode.UNKNOWN_NAME,
        f"there is no connection `{name}`",
        f"use one of {', '.join(sorted(names))}"
        if names
        else "declare a dbt source, or a file location in ods.toml",
    )


def _connections(known: Sequence[KnownSource]) -> Iterator[ConnectionStatus]:
    groups = defaultdict(list)
    for each in known:
        groups[each.source.connection, each.space.id].append(each)
    for (name, _), group in groups.items():
        space, sources = group[0].space, [each.source for each in group]
        yield ConnectionStatus(
            name=name,
            kind=space.kind,
            target=None if space.is_location else space.name,
            tables=len(sources),
            name_only=sum(source.latest is None for source in sources),
            versions=sum(source.latest.number for source in sources if source.latest),
            recorded_at=max(source.seen_at for source in sources),
        )

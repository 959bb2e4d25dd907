"""Compares a node's inputs, column by column, with what its last build consumed of them.

A relation has a version as a whole, one for its set of rows, and one for each column. A reader
depends only on the rows and on the columns that it uses, so a change to another column leaves it
valid.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ods_engine.models.records import (
    ColumnDependencies,
    ColumnLogic,
    ColumnUse,
    ColumnVersions,
    ConsumedInput,
    NodeRecord,
    Version,
)
from ods_engine.planning.warehouse_state import WarehouseState, is_relation
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.names import TableName, relation_key
from ods_engine.sql.reads import Reads
from ods_engine.utils.digests import digest, has_stand_in

#: Starts the version of a part that can differ between two reads with nothing else moving.
UNSTEADY = "~"
#: Past this many views on top of each other, nothing is claimed about them.
_MAX_VIEW_DEPTH = 100
_STEADY_ORIGINS = ("scan", "metadata")

#: By folded name and in order, each column's spelling and type. A reader can pass on either.
ColumnListing = Mapping[str, tuple[str, str]]


@dataclass(frozen=True)
class RelationVersion:
    """The current versions of one relation: as a whole, and by column where those are known."""

    name: str
    #: The keys of the inputs that it stands for: its own, and those beneath a view.
    keys: frozenset[str]
    whole: str | None = None
    #: None when its columns are unknown.
    listing: ColumnListing | None = None
    #: None when `whole` stands for every part.
    parts: ColumnVersions | None = None
    #: The version of each column that holds nothing but stamps.
    stamps: Mapping[str, str] = field(default_factory=dict)

    def rows(self) -> str | None:
        """The version of its set of rows."""
        return self.parts.rows if self.parts else self.whole

    def column(self, name: str) -> str | None:
        """Returns the version of one column, or else that of the whole relation."""
        return (self.parts.columns.get(name) if self.parts else None) or self.whole


@dataclass(frozen=True)
class InputComparison:
    """How what a node would consume now differs from what its last build consumed."""

    now: Mapping[str, ConsumedInput] = field(default_factory=dict)
    #: The relations whose used part is as it was.
    same: frozenset[str] = frozenset()
    #: For each of those, the keys of the inputs that it stands for.
    behind: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: Inputs that reach the node only through those.
    spared: frozenset[str] = frozenset()
    #: True when that is so for all it reads, and it reads what it did.
    is_all_same: bool = False
    #: For an input, the used columns that moved while the rows stayed, as `relation.column`.
    moved_columns: Mapping[str, list[str]] = field(default_factory=dict)


def short_digest(*values: object) -> str:
    """Digests values into a short version, since one is stored for every column."""
    return digest(*values)[:20]


class InputVersions:
    """The versions of one node's input relations, as they were read before it ran."""

    def __init__(self, warehouse_state: WarehouseState, inputs: Mapping[str, Version]) -> None:
        self._warehouse_state = warehouse_state
        self._inputs = inputs
        self._rules = rules_for(warehouse_state.project.dialect)
        self._made: dict[str, RelationVersion] = {}

    def direct(
        self, declared: Iterable[TableName], reads: Reads | None, home: TableName | None = None
    ) -> dict[str, TableName]:
        """Returns, by key, the relations that a query reads without any view in between."""
        tables = reads.tables if reads else ()
        named = (name for table in tables for name in self._warehouse_state.resolve(table, home))
        return {relation_key(name): name for name in (*declared, *named)}

    def of(self, name: TableName, depth: int = 0) -> RelationVersion:
        """Returns the versions of a relation. Those of a view follow from what is beneath it."""
        key = relation_key(name)
        if key not in self._made:
            # In place first, so that views which read each other end here.
            self._made[key] = RelationVersion(
                self._warehouse_state.project.identify(key)[0], frozenset([key])
            )
            if key in self._inputs and depth < _MAX_VIEW_DEPTH:
                self._made[key] = self._of_relation(name, self._made[key], depth)
        return self._made[key]

    def listing(self, columns: Iterable[tuple[str, str]]) -> ColumnListing | None:
        """Prepares a relation's columns for the SQL analysis, if they can serve it."""
        listed = [(self._rules.fold(name, quoted=True), (name, type_)) for name, type_ in columns]
        # SQL uses a hidden column's real name, so its table counts only as a whole.
        if has_stand_in(pair for _, pair in listed):
            return None
        return dict(listed) if listed and len(dict(listed)) == len(listed) else None

    def consume(
        self, names: Mapping[str, TableName], flow: ColumnDependencies | None
    ) -> dict[str, ConsumedInput]:
        """Returns what a query with these column dependencies consumes of each relation now."""
        uses = flow.uses if flow else {}
        return {key: _consume(self.of(name), uses.get(key)) for key, name in names.items()}

    def compare(
        self,
        names: Mapping[str, TableName],
        record: NodeRecord,
        *,
        by_column: bool,
        only_layouts: bool,
    ) -> InputComparison:
        """Compares what the node would consume now with what its record says that it consumed."""
        now = self.consume(names, record.flow)
        same, spared, reached = set[str](), set[str](), set[str]()
        moved_columns: dict[str, list[str]] = {}
        for key, current in now.items():
            then, keys = record.consumed.get(key), self.of(names[key]).keys
            if only_layouts:
                is_same = by_column and bool(then and _same_layout(current, then))
            else:
                is_same = bool(then and is_same_part(current, then, by_column=by_column))
            if is_same:
                same.add(key)
            elif then and by_column and (columns := _moved_columns(current, then)):
                label = self._warehouse_state.project.identify(key)[1]
                moved_columns |= {each: [f"{label}.{c}" for c in columns] for each in keys}
            (spared if is_same else reached).update(keys)
        return InputComparison(
            now=now,
            same=frozenset(same),
            behind={key: self.of(names[key]).keys for key in same},
            spared=frozenset(spared - reached),
            is_all_same=same == now.keys() == record.consumed.keys(),
            moved_columns=moved_columns,
        )

    def derive(self, flow: ColumnDependencies, salt: str | None = None) -> ColumnVersions | None:
        """Computes a result's column versions from its inputs', which `of` must have seen."""
        input_versions = [self._made.get(key) for key in flow.uses]
        tables = [
            relation
            for relation in input_versions
            if relation and relation.whole and relation.listing
        ]
        if len(tables) < len(input_versions):
            return None

        def version(
            step: ColumnLogic, *context: object, row_sets: Iterable[str | None] = ()
        ) -> str:
            read = [(tables[place], column) for place, column, _ in step.inputs]
            versions = [*row_sets, *(table.column(column) for table, column in read)]
            types = [(table.listing or {}).get(column) for table, column in read]
            is_steady = step.repeats and not any(str(v).startswith(UNSTEADY) for v in versions)
            made = short_digest(step.logic, versions, types, context)
            return made if is_steady else UNSTEADY + made

        session = self._warehouse_state.session
        row_sets = [table.rows() for table in tables]
        rows = version(flow.rows, session.settings, session.timezone, salt, row_sets=row_sets)
        return ColumnVersions(
            rows=rows, columns={n: version(s, rows) for n, s in flow.columns.items()}
        )

    def stamps(self, flow: ColumnDependencies) -> dict[str, str]:
        """Finds the result columns that hold nothing but stamps, its own or its inputs'."""
        input_versions = [self._made.get(key) for key in flow.uses]
        found = {}
        for name, step in flow.columns.items():
            copied = [
                (o := input_versions[place]) and o.stamps.get(column)
                for place, column, _ in step.inputs
            ]
            if step.copies and step.repeats and (step.is_stamp or copied) and all(copied):
                found[name] = short_digest(step.logic, copied)
        return found

    def _of_relation(self, name: TableName, blank: RelationVersion, depth: int) -> RelationVersion:
        warehouse_state, key = self._warehouse_state, relation_key(name)
        version = self._inputs[key]
        if version.data is None:
            return blank
        if version.origin != "build":
            return self._of_outside_table(name, blank, version)
        record = warehouse_state.predicted.get(key) or warehouse_state.records.get(key)
        if record is None or record.version.data != version.data:
            return blank
        relation = replace(blank, name=record.node, listing=self.listing(record.columns))
        if record.is_view:
            return self._of_view(name, relation, record, depth)
        return replace(relation, whole=version.data, parts=record.parts, stamps=record.stamps)

    def _of_view(
        self, name: TableName, relation: RelationVersion, view: NodeRecord, depth: int
    ) -> RelationVersion:
        """A view holds no data, so its parts follow from what is beneath it at this moment."""
        names = self.direct(view.parent_relations, view.analysis.query, name)
        beneath = [self.of(each, depth + 1) for each in names.values()]
        relation = replace(relation, keys=relation.keys.union(*(each.keys for each in beneath)))
        now = self.consume(names, view.flow)
        # What it was made over has changed, so its columns may be the old ones or others.
        is_outdated = relation_key(name) not in self._warehouse_state.predicted and (
            now.keys() != view.consumed.keys()
            or not all(_same_layout(now[key], view.consumed[key]) for key in now)
        )
        wholes = sorted((each.name, each.whole or "") for each in beneath)
        if view.analysis.query is not None and all(whole for _, whole in wholes):
            code = view.portable if view.analysis.query.start_offset is None else None
            made = (code or view.version.data, is_outdated and view.columns)
            # Without its parts, nothing says that a view gives the same rows each time.
            relation = replace(relation, whole=UNSTEADY + digest(made, wholes))
        if is_outdated:
            return replace(relation, listing=None)
        if view.flow and relation.listing and view.flow.columns.keys() == relation.listing.keys():
            return replace(relation, parts=self.derive(view.flow), stamps=self.stamps(view.flow))
        return relation

    def _of_outside_table(
        self, name: TableName, blank: RelationVersion, version: Version
    ) -> RelationVersion:
        seen = self._warehouse_state.observations.get(relation_key(name))
        keys = blank.keys
        if version.origin == "definition":
            below = self._warehouse_state.versions([name], Reads(), strict_clock=False)
            keys = frozenset(filter(is_relation, below))
        versions = [self._inputs.get(key) for key in sorted(keys)]
        stamps = [(each.origin, each.data, each.shape) for each in versions if each and each.data]
        if len(stamps) < len(versions):
            return replace(blank, keys=keys)
        # A view may read the clock, and a load time can miss an update.
        is_steady = version.origin in _STEADY_ORIGINS
        listing = self.listing(seen.columns) if seen and seen.shape == version.shape else None
        whole = ("" if is_steady else UNSTEADY) + digest(stamps)
        return RelationVersion(blank.name, keys, whole, listing)


def is_same_part(now: ConsumedInput, then: ConsumedInput, *, by_column: bool) -> bool:
    """Says whether the part of an input that a node consumes has the versions that it had."""
    if now.whole and now.whole == then.whole:
        return True
    return by_column and _same_layout(now, then) and bool(now.parts) and now.parts == then.parts


def _consume(relation: RelationVersion, use: ColumnUse | None) -> ConsumedInput:
    listing, layout, parts = relation.listing, None, None
    if listing is not None and use is None:
        layout = short_digest([*listing.items()])
    elif listing is not None and use is not None:
        used = [(name, listing.get(name)) for name in use.columns]
        captured = [name for name in use.captures if name in listing]
        layout = short_digest(used, captured, [*listing.items()] if use.needs_list else None)
        if relation.whole:
            columns = {name: str(relation.column(name)) for name in use.columns}
            parts = ColumnVersions(rows=str(relation.rows()), columns=columns)
    return ConsumedInput(name=relation.name, whole=relation.whole, layout=layout, parts=parts)


def _same_layout(now: ConsumedInput, then: ConsumedInput) -> bool:
    return now.layout is not None and now.layout == then.layout


def _moved_columns(now: ConsumedInput, then: ConsumedInput) -> list[str]:
    if not (now.parts and then.parts and now.parts.rows == then.parts.rows):
        return []
    return [name for name, v in now.parts.columns.items() if then.parts.columns.get(name) != v]

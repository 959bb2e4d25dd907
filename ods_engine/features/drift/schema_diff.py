"""Finds the changes between two table schemas. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from ods_engine.features.drift.nested_types import flattened
from ods_engine.models.table_schemas import UNKNOWN_TYPE, FieldPath, TableConstraint, TableSchema
from ods_engine.results.drift import ChangeKind, SchemaChange
from ods_engine.utils.wording import listed

_SIMILAR = 0.7
_MAX_RENAME_PAIRS = 2500
_NAMES_SHOWN = 5
_COUNTED = {
    "added": "+{} column{}",
    "removed": "-{} column{}",
    "retyped": "{} type{} changed",
    "constraint_added": "+{} constraint{}",
    "constraint_removed": "-{} constraint{}",
}
_WHOLE_TABLE = {
    "reordered": "columns reordered",
    "table_dropped": "the table is gone",
    "table_restored": "the table is back",
}


class Member(NamedTuple):
    """A column, or a field in one."""

    path: FieldPath
    #: Without the members of a struct.
    type: str
    #: Among the members of its parent, from 1.
    position: int


def members(shape: TableSchema, ignoring: Collection[FieldPath] = ()) -> dict[FieldPath, Member]:
    """Lists a schema's columns and nested fields.

    By folded path. The columns in `ignoring` keep only the fields that their type shows.
    """
    hidden = defaultdict(list)
    for path, type_ in shape.fields:
        hidden[path[0]].append((path, type_))
    found: dict[FieldPath, Member] = {}
    counts: defaultdict[FieldPath, int] = defaultdict(int)
    for name, column_type in shape.columns:
        extra = [] if shape.fold((name,)) in ignoring else hidden[name]
        for path, type_ in (*flattened((name,), column_type), *extra):
            counts[path[:-1]] += 1
            found[shape.fold(path)] = Member(path, type_, counts[path[:-1]])
    return found


def compare(before: TableSchema | None, after: TableSchema | None) -> list[SchemaChange]:
    """Lists the changes from one schema to the next. What either didn't read is no change."""
    if before == after:
        return []
    if before is None or after is None:
        return [SchemaChange(kind="table_restored" if after else "table_dropped")]
    unread = {after.fold((name,)) for name in (*before.unread, *after.unread)}
    old, new = members(before, unread), members(after, unread)
    # The fields of a struct that comes or goes are part of that one change.
    removed = [old[key] for key in old if key not in new and (len(key) == 1 or key[:-1] in new)]
    added = [new[key] for key in new if key not in old and (len(key) == 1 or key[:-1] in old)]
    old_types, new_types = dict(before.columns), dict(after.columns)

    def whole(member: Member, types: Mapping[str, str]) -> str:
        return types[member.path[0]] if len(member.path) == 1 else member.type

    renamed = _likely_renames(removed, added)
    changes = [
        *(_change("added", each, after=whole(each, new_types)) for each in added),
        *(
            _change("removed", m, before=whole(m, old_types), likely_renamed_to=renamed.get(m))
            for m in removed
        ),
    ]
    for key in filter(new.__contains__, old):
        if old[key].type not in (new[key].type, UNKNOWN_TYPE):
            types = {"before": whole(old[key], old_types), "after": whole(new[key], new_types)}
            changes.append(_change("retyped", new[key], **types))
    changes += _reorderings(old, new)
    comparable = {key for key in old if not key[1:] and key in new} - unread
    were, are = _constraints(before, comparable), _constraints(after, comparable)
    changes += (SchemaChange(kind="constraint_added", after=are[k]) for k in are if k not in were)
    changes += (
        SchemaChange(kind="constraint_removed", before=were[key]) for key in were if key not in are
    )
    return changes


def completed(seen: TableSchema, earlier: TableSchema | None) -> TableSchema:
    """Fills in from `earlier` the details of the columns that `seen` didn't read in full."""
    if earlier is None or not seen.unread:
        return seen
    known = {pair for pair in earlier.columns if pair[0] not in earlier.unread}
    kept = {name for name, _ in known.intersection(seen.columns)}.intersection(seen.unread)
    constraints = (each for each in earlier.constraints if kept.issuperset(each.columns))
    return TableSchema(
        columns=seen.columns,
        fields=(*seen.fields, *(field for field in earlier.fields if field[0][0] in kept)),
        constraints=(*seen.constraints, *constraints),
        unread=tuple(name for name in seen.unread if name not in kept),
        case_blind=seen.case_blind,
    )


def summary(changes: Sequence[SchemaChange]) -> str:
    """Describes changes in one line, such as `+1 column (zip), 1 type changed (id)`."""
    parts = []
    for kind in dict.fromkeys(change.kind for change in changes):
        names = [str(c.column or c.after or c.before) for c in changes if c.kind == kind]
        counted = _COUNTED.get(kind, "").format(len(names), "s" * (len(names) > 1))
        parts.append(_WHOLE_TABLE.get(kind) or f"{counted} ({listed(names, _NAMES_SHOWN)})")
    return ", ".join(parts) or "no change"


def _change(kind: ChangeKind, member: Member, **facts: str | None) -> SchemaChange:
    within = member.path[0] if len(member.path) > 1 else None
    return SchemaChange(kind=kind, column=".".join(member.path), within=within, **facts)


def _reorderings(
    old: Mapping[FieldPath, Member], new: Mapping[FieldPath, Member]
) -> Iterator[SchemaChange]:
    orders: defaultdict[FieldPath, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for which, (ours, theirs) in enumerate([(old, new), (new, old)]):
        for key in filter(theirs.__contains__, ours):
            orders[key[:-1]][which].append(key[-1])
    for parent, (before, after) in orders.items():
        if before != after:
            yield _change("reordered", new[parent]) if parent else SchemaChange(kind="reordered")


def _constraints(
    shape: TableSchema, comparable: Collection[FieldPath]
) -> dict[TableConstraint, str]:
    return {
        each._replace(columns=shape.fold(each.columns)): str(each)
        for each in shape.constraints
        if comparable and all(shape.fold((name,)) in comparable for name in each.columns)
    }


def _likely_renames(removed: Sequence[Member], added: Sequence[Member]) -> dict[Member, str]:
    if len(removed) * len(added) > _MAX_RENAME_PAIRS:
        return {}
    scored = [
        (likeness + (old.position == new.position), old, new)
        for old in removed
        for new in added
        if (old.path[:-1], old.type) == (new.path[:-1], new.type)
        for likeness in [SequenceMatcher(None, old.path[-1].lower(), new.path[-1].lower()).ratio()]
    ]
    guesses: dict[Member, str] = {}
    for score, old, new in sorted(scored, reverse=True):
        if score >= _SIMILAR and old not in guesses and ".".join(new.path) not in guesses.values():
            guesses[old] = ".".join(new.path)
    return guesses

"""The changes that an impact analysis starts from: named columns, or all that differs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast, get_args

from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.hidden_reads import HiddenReadFinder
from ods_engine.project.node import Node
from ods_engine.results.lineage import ChangeKind
from ods_engine.sql.columns.model import Certainty
from ods_engine.sql.normal_form import normal_form
from ods_engine.utils.errors import ErrorCode, OdsError

#: Config that differs between targets, or that leaves the contents alone.
_INERT_CONFIG = {
    *("access", "alias", "contract", "database", "description", "docs", "enabled", "freshness"),
    *("grants", "group", "meta", "persist_docs", "schema", "state", "tags", "target_database"),
    "target_schema",
}
_RETYPED = re.compile(r"(?P<column>.*?)=\s*retyped\s*(?::(?P<type>.*))?", re.IGNORECASE | re.DOTALL)
_PLACE_CONFIG = ("alias", "schema", "database")


class Retype(NamedTuple):
    """A new type of a column, or a change to one of its fields. None is an unknown type."""

    column: str
    before: str | None
    after: str | None
    #: The path of the field, in lower case, and whether that field goes away.
    field: tuple[str, ...] = ()
    is_lost: bool = False


@dataclass
class Difference:
    """How one dataset changes."""

    #: Why any row may change.
    rows: str | None = None
    columns: dict[str, ChangeKind] = field(default_factory=dict)
    reordered: bool = False
    #: It may gain or lose columns that we can't name.
    unknown_list: bool = False
    #: The new types that start here. Their columns are `modified` too.
    retypes: tuple[Retype, ...] = ()
    #: Its table is dropped. `rows` is set too.
    is_gone: bool = False

    def __bool__(self) -> bool:
        return bool(self.rows or self.columns or self.reordered or self.unknown_list)

    @property
    def changes_list(self) -> bool:
        """Whether its list of columns changes, in names or in order."""
        is_resized = any(kind != "modified" for kind in self.columns.values())
        return is_resized or self.unknown_list or self.reordered

    def mark(self, column: str, kind: ChangeKind) -> None:
        """Notes a column's change. `added` and `removed` win over `modified`."""
        if self.columns.get(column, "modified") == "modified":
            self.columns[column] = kind

    def retype(self, change: Retype) -> None:
        """Notes a new type of a column, or of a field in it."""
        self.mark(change.column, "modified")
        self.retypes += () if change in self.retypes else (change,)

    def merge(self, other: "Difference") -> None:
        """Adds another difference of the same dataset to this one."""
        self.rows = self.rows or other.rows
        self.reordered |= other.reordered
        self.unknown_list |= other.unknown_list
        for column, kind in other.columns.items():
            self.mark(column, kind)
        self.is_gone |= other.is_gone
        for each in other.retypes:
            self.retype(each)


def named_changes(graph: LineageGraph, specs: Iterable[str]) -> dict[str, Difference]:
    """Parses each `MODEL.COLUMN[=KIND]` into a difference, by dataset id."""
    changes: dict[str, Difference] = {}
    for spec in specs:
        text, equals, word = spec.rpartition("=")
        text, word = (text, word.strip().lower()) if equals else (spec, "modified")
        if retyped := _RETYPED.fullmatch(spec):
            text, word = retyped["column"], "modified"
        if word not in get_args(ChangeKind):
            hint = "use modified, added or removed, or retyped:TYPE"
            raise OdsError(ErrorCode.UNKNOWN_NAME, f"`{word}` is not a kind of change", hint)
        dataset, column = graph.find_column(text.strip())
        assert column is not None
        is_absent = dataset.columns is not None and column not in graph.column_names(dataset)
        if word != "added" and is_absent and not _is_still_read(graph, dataset, column):
            raise graph.no_such_column(dataset, column, "For a new column, add `=added`.")
        for each in same_table(graph, dataset):
            change = changes.setdefault(each.id, Difference())
            change.mark(column, cast(ChangeKind, word))
            if retyped:
                after = (retyped["type"] or "").strip() or None
                change.retype(Retype(column, (each.columns or {}).get(column), after))
    return changes


def same_table(graph: LineageGraph, dataset: Dataset) -> list[Dataset]:
    """Lists the datasets that are this one's relation.

    A source can be a seed, a model or another source, each with readers of its own.
    """
    if dataset.kind != "source" or dataset.relation is None:
        return [dataset]
    return [each for each in graph.datasets.values() if each.relation == dataset.relation]


def _is_still_read(graph: LineageGraph, dataset: Dataset, column: str) -> bool:
    """Whether some model still spells a column that is gone."""
    uses = (use for reader in graph.readers[dataset.id] for use in reader.uses)
    return any(use.table == dataset.id and column in use.named for use in uses)


def differences(
    base: LineageGraph, current: LineageGraph
) -> tuple[dict[str, Difference], list[str]]:
    """How each dataset differs from the base's, and the ids of those whose own code does."""
    found: dict[str, Difference] = {}
    edited = []
    finders = [HiddenReadFinder(graph.project, graph.dialect) for graph in (base, current)]
    for key, now in current.datasets.items():
        before = base.datasets.get(key)
        if before is None:
            difference = Difference(rows=None if now.node is None else "it is new")
            is_edited = True
        else:
            is_edited = _code(before, base) != _code(now, current) or _lacks_sql(before, now)
            difference = dataset_difference(before, now, is_edited)
            if before.node and now.node and (why := _other_edit(before.node, now.node, *finders)):
                is_edited, difference.rows = True, difference.rows or why
        if difference:
            found[key] = difference
            if is_edited or not now.is_query:
                edited.append(key)
    for function in current.project.functions:
        old = base.project.nodes.get(function.id)
        if old is None or _definition(old, finders[0]) != _definition(function, finders[1]):
            found[function.id] = Difference("its definition changed" if old else "it is new")
            edited.append(function.id)
    return found, edited


def signature(function: Node) -> object:
    """What a call of a function must fit: its arguments, those that it may omit, and its result."""
    arguments = function.manifest_entry.get("arguments") or ()
    types = [(each.get("data_type"), each.get("default_value") is None) for each in arguments]
    return types, (function.manifest_entry.get("returns") or {}).get("data_type")


def _definition(function: Node, finder: HiddenReadFinder) -> object:
    arguments = function.manifest_entry.get("arguments") or ()
    defaults = [(each.get("name"), each.get("default_value")) for each in arguments]
    # The warehouse keeps its text as it is, and that need not be SQL.
    code = function.code.replace("\r\n", "\n").strip()
    return code, signature(function), defaults, _config(function), finder.macros_around(function)


def _other_edit(
    before: Node, now: Node, base: HiddenReadFinder, current: HiddenReadFinder
) -> str | None:
    """A change that neither the SQL nor the rendered config shows."""
    if _has_moved(before, now):
        return "it is another table now"
    if _contract(before) != _contract(now):
        return "its contract changed"
    if now.kind != "source" and base.macros_around(before) != current.macros_around(now):
        return "a macro of its hooks, its materialization or its other branch changed"
    return None


def _has_moved(*versions: Node) -> bool:
    """Goes by what the project says, before each target fills it in."""
    if versions[0].kind != "source":
        written = [each.unrendered_config for each in versions]
        keys: Iterable[str] = _PLACE_CONFIG
    else:
        written = [each.manifest_entry for each in versions]
        # dbt has recorded these since 1.9.
        is_recorded = all("unrendered_schema" in each for each in written)
        keys = ("unrendered_schema", "unrendered_database") if is_recorded else ("schema",)
    return any(written[0].get(key) != written[1].get(key) for key in keys)


def _contract(node: Node) -> object:
    """dbt creates the table from these."""
    if not node.has_contract:
        return None
    columns = node.columns.items()
    return _constraints(node.manifest_entry), [
        (name, column.get("data_type"), _constraints(column)) for name, column in columns
    ]


def _constraints(owner: Mapping[str, Any]) -> list[object]:
    # A foreign key's table is in the target's schema.
    return [
        (each.get("type"), each.get("columns") or None, each.get("expression"))
        if each.get("type") != "foreign_key"
        else (each.get("type"), each.get("columns") or None)
        for each in owner.get("constraints") or ()
    ]


def _lacks_sql(*versions: Dataset) -> bool:
    return any(
        each.is_query and each.sql is None and not (each.node and each.node.is_python)
        for each in versions
    )


def _code(dataset: Dataset, graph: LineageGraph) -> object:
    """What defines it, spelled the same in every target."""
    node = dataset.node
    if node is None:
        return None
    if dataset.kind == "source":
        return (dataset.relation or ())[-1:], node.identifier
    if dataset.kind == "seed":
        return node.checksum, _config(node)
    if dataset.sql is None:
        return node.code.replace("\r\n", "\n"), node.parents, _config(node)
    related = [node, *graph.project.inlined_ancestry(node)]
    ids = {each.relation_name: each.id for each in related if each.relation}
    pattern = "|".join(map(re.escape, sorted(ids, key=len, reverse=True))) or "(?!)"
    sql = re.sub(pattern, lambda match: ids[match[0]], dataset.sql)
    return normal_form(sql, graph.dialect), _branches(dataset), _config(node)


def _config(node: Node | None) -> dict[str, object]:
    config = node.config if node else {}
    # Versions of dbt differ in which empty defaults they write.
    return {
        key: value
        for key, value in config.items()
        if key not in _INERT_CONFIG and (any(value.values()) if isinstance(value, dict) else value)
    }


def _branches(dataset: Dataset) -> list[str] | None:
    """The compiled SQL of an incremental shows only one branch."""
    return dataset.node.code.split() if dataset.node and dataset.node.has_branches else None


def dataset_difference(before: Dataset, now: Dataset, is_edited: bool) -> Difference:
    """Compares two versions of a dataset. Their analyses must have their digests."""
    difference = Difference()
    if before.columns is not None and now.columns is not None:
        # An incremental's table can have more columns than its query, on either side.
        were, are = (
            {*each.columns} - {*each.stored_only}
            for each in (before, now)
            if each.columns is not None
        )
        for name in sorted(were ^ are):
            difference.mark(name, "added" if name in are else "removed")
        shared = [name for name in now.columns if name in before.columns]
        difference.reordered = shared != [name for name in before.columns if name in now.columns]
    if _lacks_sql(before, now):
        return Difference("one of the builds has no compiled SQL for it", unknown_list=True)
    if not now.is_query:
        is_unhashed = ((now.node and now.node.checksum) or {}).get("name") == "path"
        if is_unhashed:
            difference.rows = "its file is too large for dbt to hash"
        elif is_edited:
            difference.rows = "it changed"
        return difference
    if before.is_opaque or now.is_opaque or before.analysis is None or now.analysis is None:
        # A stale catalog says nothing about an opaque model's new code.
        return Difference("its code changed", unknown_list=True) if is_edited else Difference()
    if _config(before.node) != _config(now.node):
        difference.rows = "its config changed"
    elif before.analysis.rows.digest != now.analysis.rows.digest:
        difference.rows = "the logic that picks its rows changed"
    elif _branches(before) != _branches(now):
        difference.rows = "it is incremental, and its code changed"
    digests = {column.name: column.derivation.digest for column in before.analysis.columns}
    for column in now.analysis.columns:
        derivation = column.derivation
        is_unknown = is_edited and derivation.certainty is Certainty.UNKNOWN
        if column.name in digests and (digests[column.name] != derivation.digest or is_unknown):
            difference.mark(column.name, "modified")
    return difference

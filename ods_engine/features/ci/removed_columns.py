"""Checks of the head's SQL for columns and tables that the change takes away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ods_engine.features.ci.comparison import ProjectComparison, family, is_latest
from ods_engine.features.ci.rules import Rule, RuleViolation, quoted
from ods_engine.lineage.graph import Dataset
from ods_engine.project.node import Node
from ods_engine.sql.columns.model import TableUse


def compile_violations(comparison: ProjectComparison) -> Iterator[RuleViolation]:
    """Finds the nodes that dbt can no longer parse or compile."""
    base, head = comparison.base, comparison.head
    for node in head.project.in_order(head.invalid):
        message = f"dbt can't parse {comparison.name(node)}: {head.invalid[node.id]}"
        yield RuleViolation(Rule.PROJECT_INVALID, message, node)
    failed = [key for key in head.errors if key not in base.errors]
    failed = [key for key in failed if base.files or key in comparison.edits.to_run]
    for node in head.project.in_order(failed):
        # An ephemeral model's error is that of its readers too.
        inlined = (each for each in head.project.inlined_ancestry(node) if each.is_ephemeral)
        if not any(each.id in failed or each.id in head.invalid for each in inlined):
            message = f"{comparison.name(node)} doesn't compile: {head.errors[node.id]}"
            yield RuleViolation(Rule.DOES_NOT_COMPILE, message, node)


def reader_violations(comparison: ProjectComparison) -> Iterator[RuleViolation]:
    """Finds the models and exposures that read a column or a table that goes away."""
    for reader in comparison.after.queries:
        if reader.node and reader.analysis and reader.id in comparison.reached:
            yield from _dangling(comparison, reader.node, reader.analysis.tables)
            yield from _changed_incremental(comparison, reader, reader.node)
    yield from _abandoned_tables(comparison)
    for exposure in comparison.head.project.of_kind("exposure"):
        for key in exposure.parents:
            if lost := lost_to(comparison, exposure, key):
                parent = comparison.after.datasets[key].name
                message = f"the exposure {exposure.name} reads {parent}, and loses {quoted(lost)}"
                yield RuleViolation(Rule.EXPOSURE_LOSES_COLUMN, message, exposure)


def lost_to(comparison: ProjectComparison, reader: Node, parent: str) -> list[str]:
    """The columns that this reader could name in the base, and can't now."""
    old = _earlier_version(comparison, reader, parent)
    if old is None:
        return comparison.lost(parent)
    now = comparison.after.datasets[parent]
    is_known = now.columns is not None and not now.is_opaque
    return [name for name in old.columns or () if is_known and name not in (now.columns or ())]


def is_gone(comparison: ProjectComparison, reader: Node, parent: str, column: str) -> bool:
    """Whether the change takes away a column that the reader certainly takes from that parent."""
    if column in lost_to(comparison, reader, parent):
        return True
    old = comparison.base.project.nodes.get(reader.id)
    if old is None or (
        old.code != reader.code and parent not in _base_providers(comparison, old, column)
    ):
        return False
    earlier = _earlier_version(comparison, reader, parent)
    if earlier is None:
        return comparison.has_lost(parent, column)
    is_absent = column not in (comparison.after.datasets[parent].columns or ())
    return earlier.columns is None and parent in comparison.certain and is_absent


def lost_column(
    comparison: ProjectComparison, rule: Rule, reader: Node, subject: str, parent: str, column: str
) -> RuleViolation:
    """The violation for a reader that names a lost column, saying where the column was lost."""
    name = comparison.after.datasets[parent].name
    in_yaml = rule is Rule.REMOVED_COLUMN_DECLARED and reader.patch_path is not None
    old = _earlier_version(comparison, reader, parent)
    if old is not None and _is_unpinned(reader, comparison.head.project.nodes[parent]):
        message = (
            f"{subject} `{column}` of {old.name}, and the new latest version, {name}, lacks it"
        )
        return RuleViolation(Rule.LATEST_VERSION_BREAKS_READER, message, reader, column, in_yaml)
    origin = _origin(comparison, parent, column)
    cause = "is removed" if origin == name else f"{name} loses through `select *` over {origin}"
    return RuleViolation(rule, f"{subject} {name}.{column}, which {cause}", reader, column, in_yaml)


def _dangling(
    comparison: ProjectComparison, reader: Node, uses: Iterable[TableUse]
) -> Iterator[RuleViolation]:
    """An unqualified name that no table has is listed under each table that it could mean."""
    places = defaultdict(list)
    for use in uses:
        columns = comparison.after.datasets[use.table].columns
        for column in use.named:
            if columns is not None and column not in columns and use.table != reader.id:
                places[column].append(use.table)
    name = comparison.name(reader)
    for column, tables in places.items():
        if gone := [table for table in tables if is_gone(comparison, reader, table, column)]:
            rule = Rule.REMOVED_COLUMN_READ
            yield lost_column(comparison, rule, reader, f"{name} reads", gone[0], column)
        elif comparison.certain.issuperset(tables):
            were = [
                comparison.before.datasets[key]
                for key in _base_providers(comparison, reader, column)
            ]
            parents = " or ".join(comparison.after.datasets[table].name for table in tables)
            message = f"{name} reads `{column}`, which is no column of {parents}"
            if were and all(column in (each.columns or ()) for each in were):
                message += f"; it came from {were[0].name}"
                yield RuleViolation(Rule.REMOVED_COLUMN_READ, message, reader, column)
            # One that these tables lacked in the base too may be a column that a hook adds.
            elif not any(each.id in tables for each in were):
                yield RuleViolation(Rule.MISSING_COLUMN, message, reader, column)


def _base_providers(comparison: ProjectComparison, reader: Node, column: str) -> list[str]:
    """The datasets from which the reader took that name in the base."""
    old = comparison.before.datasets.get(reader.id)
    uses = old.analysis.tables if old and old.analysis else ()
    return [use.table for use in uses if column in use.named]


def _earlier_version(comparison: ProjectComparison, reader: Node, parent: str) -> Dataset | None:
    """The other version of `parent` that the reader read in the base, or would have."""
    base, new = comparison.base, comparison.head.project.nodes.get(parent)
    old = base.project.nodes.get(reader.id) or base.semantic_models.get(reader.id)
    if new is None or new.kind != "model":
        return None
    keys = list(old.parents) if old and parent not in old.parents else []
    if is_latest(new) and _is_unpinned(reader, new) and (old or reader.kind != "exposure"):
        keys.append(comparison.latest_before.get(family(new), parent))
    for key in keys:
        was = base.project.nodes.get(key)
        if was and key != parent and was.kind == "model" and family(was) == family(new):
            return comparison.before.datasets[key]
    return None


def _is_unpinned(reader: Node, parent: Node) -> bool:
    refs = reader.refs
    return any(ref.get("name") == parent.name and ref.get("version") is None for ref in refs)


def _origin(comparison: ProjectComparison, key: str, column: str) -> str:
    """The name of the dataset that stopped giving it, above any stars."""
    while key not in comparison.edits.to_run and (was := comparison.before.datasets.get(key)):
        outputs = was.analysis.columns if was.analysis else ()
        stars = [
            each for output in outputs if output.name == column for each in output.starred_from
        ]
        above = next((each for each in stars if each.column in comparison.lost(each.table)), None)
        if above is None or above.table == key:
            break
        key, column = above
    return comparison.after.datasets[key].name


def _changed_incremental(
    comparison: ProjectComparison, dataset: Dataset, node: Node
) -> Iterator[RuleViolation]:
    old = comparison.before.datasets.get(dataset.id)
    on_change = node.config.get("on_schema_change") or "ignore"
    if not (old and old.node and old.node.has_branches and node.has_branches):
        return
    lost = comparison.lost(dataset.id)
    gained = [name for name in dataset.columns or () if old.columns and name not in old.columns]
    if on_change in ("ignore", "fail") and (lost or gained):
        change = f"loses {quoted(lost)}" if lost else f"gains {quoted(gained)}"
        then = "will fail" if lost or on_change == "fail" else "won't add it"
        message = f"{dataset.name} {change}, and with on_schema_change: {on_change} a run {then}"
        yield RuleViolation(Rule.NEEDS_FULL_REFRESH, message, node, (lost or gained)[0])


def _abandoned_tables(comparison: ProjectComparison) -> Iterator[RuleViolation]:
    """dbt refuses a ref to a model that is gone, but not its bare name or a source over it."""
    for old in comparison.abandoned:
        for dataset in comparison.after.datasets.values():
            name, was = dataset.relation, comparison.before.datasets.get(dataset.id)
            if dataset.kind == "source":
                is_same = was is not None and was.mirrors == old.id and not dataset.mirrors
            else:
                tail = (old.relation or ())[-len(name or ()) :]
                is_same = dataset.kind == "external" and len(tail) > 1 and tail == name
            for reader in comparison.after.readers[dataset.id] if is_same else ():
                message = (
                    f"{reader.name} reads the table of {comparison.name(old)}, "
                    "which is no longer built"
                )
                yield RuleViolation(Rule.REMOVED_TABLE_READ, message, reader.node)

"""Checks of tests, configs, other branches and semantic models for columns that go away."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sqlglot import exp

from ods_engine.features.ci.comparison import ProjectComparison
from ods_engine.features.ci.contracts import column_name, referred
from ods_engine.features.ci.removed_columns import is_gone, lost_column, lost_to
from ods_engine.features.ci.rules import Rule, RuleViolation
from ods_engine.lineage.graph import EPHEMERAL_PREFIX
from ods_engine.project.jinja_reach import strings_in
from ods_engine.project.node import Node
from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import ResolvedTable
from ods_engine.sql.names import TableName
from ods_engine.sql.parsing import UnreadableSqlError, parse

#: Config that names the node's own columns.
_COLUMN_CONFIG = (
    *("unique_key", "event_time", "updated_at", "check_cols", "merge_update_columns"),
    *("partition_by", "cluster_by", "liquid_clustered_by", "sort", "dist", "indexes"),
)
_COLUMN_ARGUMENT = re.compile(r"column|expression|condition|group_by")
#: (the dataset's id, the column)
Mention = tuple[str, str]


def mention_violations(comparison: ProjectComparison) -> Iterator[RuleViolation]:
    """Finds lost columns that are named outside a model's main query."""
    for test in comparison.tests:
        found = _in_unit_test if test.kind == "unit_test" else _in_test
        subject = f"the {test.kind.replace('_', ' ')} {comparison.name(test)} names"
        yield from _violations(
            comparison, Rule.REMOVED_COLUMN_TESTED, test, subject, found(comparison, test)
        )
        yield from _misplaced(comparison, test)
    for subject, node, mentions in _declarations(comparison):
        yield from _violations(comparison, Rule.REMOVED_COLUMN_DECLARED, node, subject, mentions)
    yield from _in_branches(comparison)
    yield from _orphaned_tests(comparison)


def _in_branches(comparison: ProjectComparison) -> Iterator[RuleViolation]:
    """What only an incremental run names. Neither the graph nor a first build would see it."""
    branches = comparison.head.branches
    for node in comparison.head.project.in_order(comparison.reached.intersection(branches)):
        analysis = comparison.after.datasets[node.id].analysis
        seen = {(u.table, name) for u in (analysis.tables if analysis else ()) for name in u.named}
        mentions = (m for m in _in_sql(comparison, node, branches[node.id]) if m not in seen)
        subject = f"an incremental run of {comparison.name(node)} reads"
        yield from _violations(comparison, Rule.REMOVED_COLUMN_READ, node, subject, mentions)


def _misplaced(comparison: ProjectComparison, test: Node) -> Iterator[RuleViolation]:
    """A new test on a column that isn't there, as a new version inherits one."""
    key, text = str(test.attached_node), test.column_name
    if test.id not in comparison.base.project.nodes and key in comparison.certain:
        dataset = comparison.after.datasets[key]
        for name in _columns_in(text, comparison.after.dialect):
            if name not in (dataset.columns or ()) and not is_gone(comparison, test, key, name):
                message = (
                    f"the test {comparison.name(test)} names `{name}`, "
                    f"which is no column of {dataset.name}"
                )
                yield RuleViolation(Rule.MISSING_COLUMN, message, test, name)


def _orphaned_tests(comparison: ProjectComparison) -> Iterator[RuleViolation]:
    """dbt only warns of a test's ref to what is gone, and never runs that test again."""
    gone = {node.id: node for node in comparison.removed}
    for test in comparison.base.project.of_kind("test"):
        lost = [comparison.name(gone[key]) for key in test.parents if key in gone]
        is_off = test.id in comparison.head.disabled
        if lost and is_off and test.attached_node not in gone:
            message = f"the test {comparison.name(test)} needs {lost[0]}, so dbt will skip it"
            yield RuleViolation(Rule.TEST_ORPHANED, message, test)


def _violations(
    comparison: ProjectComparison, rule: Rule, node: Node, subject: str, mentions: Iterable[Mention]
) -> Iterator[RuleViolation]:
    for key, column in dict.fromkeys(mentions):
        if key in comparison.after.datasets and is_gone(comparison, node, key, column):
            yield lost_column(comparison, rule, node, subject, key, column)


def _in_test(comparison: ProjectComparison, test: Node) -> Iterator[Mention]:
    dialect = comparison.after.dialect
    generic = test.test_metadata
    arguments = generic.get("kwargs") or {}
    subject = test.attached_node or next(reversed(test.parents), "")
    texts = [test.column_name, test.config.get("where")]
    yield from ((subject, name) for name in _columns_in(texts, dialect))
    if generic.get("name") == "relationships":
        other = referred(comparison.head.project, test.parents, arguments.get("to")) or subject
        yield from ((other, name) for name in _columns_in(arguments.get("field"), dialect))
    if test.id in comparison.head.sql:
        yield from _in_sql(comparison, test, comparison.head.sql[test.id])
    elif generic and len(test.parents) == 1:
        texts = [value for key, value in arguments.items() if _COLUMN_ARGUMENT.search(key)]
        yield from ((subject, name) for name in _columns_in(texts, dialect))


def _in_sql(comparison: ProjectComparison, node: Node, sql: str) -> Iterator[Mention]:
    datasets, project = comparison.after.datasets, comparison.head.project
    parents = [each for each in project.inlined_ancestry(node) if each.id in datasets]
    # Most nodes that a change reaches have a parent with new rows, and none with fewer columns.
    if not any(lost_to(comparison, node, p.id) or _is_unlisted(comparison, p.id) for p in parents):
        return
    dialect = comparison.after.dialect
    inlined = {
        column_name(f"{EPHEMERAL_PREFIX}{name}", dialect): each.id
        for each in parents
        for name in ((each.name, each.alias) if each.is_ephemeral else ())
    }
    keys = {each.relation: each.id for each in parents} | {(n,): k for n, k in inlined.items()}

    def find_table(name: TableName) -> ResolvedTable:
        key = keys.get(name)
        return (
            ResolvedTable(key, datasets[key].columns)
            if key
            else ResolvedTable(".".join(name), None)
        )

    for use in analyse(sql, dialect, find_table, inlined).tables:
        yield from ((use.table, name) for name in use.named)


def _is_unlisted(comparison: ProjectComparison, key: str) -> bool:
    was = comparison.before.datasets.get(key)
    return was is None or was.columns is None


def _in_unit_test(comparison: ProjectComparison, test: Node) -> Iterator[Mention]:
    """dbt refuses a fixture with a column that its table lacks."""
    model = comparison.head.project.nodes.get(next(iter(test.parents), ""))
    if model is None:
        return
    fixtures = [(model.id, test.expect)]
    for given in test.given:
        key = referred(comparison.head.project, model.parents, given.get("input"))
        fixtures.append((model.id if given.get("input") == "this" else key or "", given))
    for key, fixture in fixtures:
        rows = fixture.get("rows")
        names = {name for row in rows for name in row} if isinstance(rows, list) else set()
        if dataset := comparison.after.datasets.get(key):
            yield from ((key, comparison.after.spell(dataset, str(name))) for name in sorted(names))


def _declarations(comparison: ProjectComparison) -> Iterator[tuple[str, Node, list[Mention]]]:
    dialect = comparison.after.dialect
    for dataset in comparison.after.queries:
        node = dataset.node
        assert node is not None
        for key in _COLUMN_CONFIG if comparison.lost(node.id) else ():
            names = _columns_in(_column_part(node.config.get(key)), dialect)
            yield f"the {key} of {dataset.name} names", node, [(node.id, name) for name in names]
        owners = [node.manifest_entry, *node.columns.values()]
        for each in (each for owner in owners for each in owner.get("constraints") or ()):
            if other := referred(comparison.head.project, node.parents, each.get("to")):
                names = _columns_in(each.get("to_columns"), dialect)
                yield f"a foreign key of {dataset.name} names", node, [(other, n) for n in names]
    for model in comparison.head.semantic_models.values():
        kinds = ("entities", "dimensions", "measures")
        parts = [part for kind in kinds for part in model.manifest_entry.get(kind) or ()]
        names = _columns_in([part.get("expr") or part.get("name") for part in parts], dialect)
        mentions = [(key, name) for key in model.parents for name in names]
        yield f"the semantic model {model.name} names", model, mentions


def _column_part(value: Any) -> Any:
    """The part of a `partition_by` or `indexes` config that names columns."""
    if isinstance(value, list):
        return [_column_part(each) for each in value]
    return [value.get("field"), value.get("columns")] if isinstance(value, Mapping) else value


def _columns_in(texts: Any, dialect: str) -> list[str]:
    """Each text is a column's name, or an expression."""
    found = []
    for text in strings_in(texts):
        try:
            names = [
                c.this for t in parse(f"select {text}", dialect) for c in t.find_all(exp.Column)
            ]
        except UnreadableSqlError:
            found.append(column_name(text, dialect))
            continue
        identifiers = (name for name in names if isinstance(name, exp.Identifier))
        found += (column_name(name.name, dialect, name.quoted) for name in identifiers)
    return found

"""Checks for what couldn't be checked, so that it is never taken for safe."""

import re
from collections.abc import Collection, Iterator

from ods_engine.features.ci.column_clashes import newly_named
from ods_engine.features.ci.comparison import ProjectComparison
from ods_engine.features.ci.removed_columns import lost_to
from ods_engine.features.ci.rules import NAMES_SHOWN, Rule, RuleViolation, quoted
from ods_engine.lineage.graph import Dataset
from ods_engine.lineage.propagation import Effect
from ods_engine.project.node import Node
from ods_engine.utils.wording import listed

_UNCERTAIN_REASONS = ("hidden", "opaque", "capture", "column_list")


def unchecked_violations(
    comparison: ProjectComparison, broken: Collection[str]
) -> Iterator[RuleViolation]:
    """Reports the nodes whose effect can't be told: where that starts, not again below."""
    head, edits = comparison.head, comparison.edits
    explained = {*broken, *edits.maybe_edited}
    for dataset in comparison.after.queries:
        is_open = dataset.id in comparison.reached and dataset.id not in explained
        if is_open and dataset.node and (why := _why_unchecked(comparison, dataset, dataset.node)):
            message = f"ODS can't tell what the change does to {dataset.name}: {why}"
            yield RuleViolation(Rule.UNKNOWN, message, dataset.node)
    if names := sorted(comparison.after.datasets[key].name for key in edits.maybe_edited):
        yield RuleViolation(
            Rule.UNKNOWN,
            f"ODS can't tell whether {listed(names, NAMES_SHOWN)} changed: one side has no "
            "compiled SQL, and a manifest doesn't record vars",
        )
    for test in comparison.tests:
        is_read = test.kind == "unit_test" or test.id in head.sql or bool(test.test_metadata)
        lost = [name for key in test.parents for name in lost_to(comparison, test, key)]
        if lost and not is_read and test.id not in explained:
            message = f"the test {test.name} has no compiled SQL, and may name {quoted(lost)}"
            yield RuleViolation(Rule.UNKNOWN, message, test)


def _why_unchecked(comparison: ProjectComparison, dataset: Dataset, node: Node) -> str | None:
    if node.id in comparison.head.introspective:
        return "it can't be compiled without the warehouse"
    effect = comparison.effects.get(node.id, Effect())
    is_inherited = any(comparison.state[key].unknown_list for key in effect.causes)
    if dataset.is_opaque:
        return next(iter(dataset.analysis.notes if dataset.analysis else ()), "its SQL is opaque")
    if effect.verdict == "unknown" and not is_inherited:
        messages = (each.message for each in effect.reasons if each.reason in _UNCERTAIN_REASONS)
        return next(messages, effect.reasons[0].message)
    lost = [name for key in (node.id, *dataset.parents) for name in comparison.lost(key)]
    words = set(re.findall(r"\w+", " ".join(node.hooks).lower()))
    if hooked := [name for name in dict.fromkeys(lost) if name.lower() in words]:
        return f"its hook may name {quoted(hooked)}"
    old = comparison.before.datasets.get(node.id)
    if old is None or old.analysis is None:
        return None
    if old.columns is None and node.id in comparison.edits.to_run:
        return "the base doesn't show which columns it had"
    for use in old.analysis.tables if old.node and old.node.code == node.code else ():
        lost = [name for name in use.named if name in comparison.lost(use.table)]
        if lost and old.sql == dataset.sql:
            return f"it names {quoted(lost)}, which must now mean something else"
    if old.sql == dataset.sql and (taken := [c for _, c in newly_named(comparison, dataset)]):
        return f"it names {quoted(taken)}, which can now mean a new column"
    return None

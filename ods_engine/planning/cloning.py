"""Finds a build in another target that a node can be cloned from."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from ods_engine.models.records import NodeRecord
from ods_engine.planning.decide import Decision, caveats
from ods_engine.planning.input_versions import InputVersions, is_same_part
from ods_engine.planning.node_plan import CloneSource, NodePlan
from ods_engine.planning.warehouse_state import WarehouseState, is_relation
from ods_engine.project.node import Node
from ods_engine.results.plan import Action, Reason, ReasonCode
from ods_engine.sql.names import TableName


class CloneSources(Protocol):
    """The builds of other targets, as the planner may ask about them."""

    def has_any(self, node: Node) -> bool:
        """Says whether any other target has a build of this node."""

    def with_code(self, node: Node, portable: str) -> Iterable[CloneSource]:
        """Lists the node's builds in other targets that have this `portable_digest`."""

    def is_intact(self, clone_source: CloneSource) -> bool:
        """Says whether the relation is proved to still hold that build."""


def may_be_copied(plan: NodePlan) -> bool:
    """Says whether another target's build could stand for this one, without compiling."""
    node, facts = plan.node, plan.facts
    if not plan.builds or facts.forced or not facts.policy.reuse_allowed:
        return False
    # What went wrong here last time may have been the copy itself.
    if facts.record is not None and (
        facts.record.status != "built" or facts.record.may_change_again
    ):
        return False
    is_volatile = ReasonCode.CLOCK in plan.codes and facts.policy.evaluate_volatile_sql
    return not is_volatile and node.materialized in ("table", "incremental", "seed", "test")


def with_clone_source(
    plan: NodePlan,
    warehouse_state: WarehouseState,
    clone_sources: CloneSources,
    portable: str,
    reads: Callable[[InputVersions], dict[str, TableName]],
    *,
    by_column: bool,
) -> NodePlan:
    """Turns a build into a clone, if another target made it from the same code and inputs."""
    node, facts = plan.node, plan.facts
    if not facts.from_scratch or any(version.data is None for version in facts.inputs.values()):
        return plan
    input_versions = InputVersions(warehouse_state, facts.inputs)
    for clone_source in clone_sources.with_code(node, portable):
        record = clone_source.record
        if (
            record.from_scratch
            and _has_same_surroundings(plan, record)
            and _read_the_same(input_versions, reads(input_versions), record, by_column)
            and _has_same_other_tables(plan, input_versions, reads(input_versions), record)
            and clone_sources.is_intact(clone_source)
        ):
            did = "ran" if node.is_test else "built"
            where = clone_source.target
            message = f"{where} {did} the same code on the same inputs in run {record.run_id}"
            why = (Reason(code=ReasonCode.BUILT_ELSEWHERE, message=message),)
            exceptions = caveats(replace(facts, record=record, contents_checked=True))
            action = Action.REUSE if node.is_test else Action.CLONE
            decision = Decision(action, (*why, *exceptions), plan.decision.changed_components)
            return replace(plan, decision=decision, clone_source=clone_source)
    return plan


def _has_same_surroundings(plan: NodePlan, record: NodeRecord) -> bool:
    """The date, the session's settings and the functions that it calls."""
    ours, theirs = (
        {key: version.data for key, version in inputs.items() if not is_relation(key)}
        for inputs in (plan.facts.inputs, record.inputs)
    )
    return ours == theirs and all(
        then.data and not plan.facts.inputs.get(key, then).had_passing_rows(then)
        for key, then in record.inputs.items()
    )


def _has_same_other_tables(
    plan: NodePlan,
    input_versions: InputVersions,
    names: dict[str, TableName],
    record: NodeRecord,
) -> bool:
    """The tables that it reads through a function, or through a macro's part of a view."""
    inputs = plan.facts.inputs
    compared = {key for name in names.values() for key in input_versions.of(name).keys}
    return all(
        key in record.inputs and record.inputs[key].data == inputs[key].data
        for key in filter(is_relation, inputs.keys() - compared)
    )


def _read_the_same(
    input_versions: InputVersions, names: dict[str, TableName], record: NodeRecord, by_column: bool
) -> bool:
    keys = {consumed.name: key for key, consumed in record.consumed.items()}
    ours = {input_versions.of(name).name: name for name in names.values()}
    if keys.keys() != ours.keys() or not len(ours) == len(names) == len(record.consumed):
        return False
    # Under the other target's keys, since its analysis says which columns were used.
    now = input_versions.consume({keys[name]: ours[name] for name in ours}, record.flow)
    return all(is_same_part(now[key], record.consumed[key], by_column=by_column) for key in now)

"""Finds the nodes that a run built only because their SQL holds `run_started_at`."""

from collections.abc import Mapping

from ods_engine.models.records import IgnoredChanges
from ods_engine.planning.node_plan import NodePlan
from ods_engine.project.node import Node
from ods_engine.results.plan import ReasonCode
from ods_engine.results.reasons import Trait, codes_with


def built_for_start_time(decisions: Mapping[str, NodePlan]) -> list[Node]:
    """Lists the nodes with no reason to build but the start time, their own or a parent's."""
    found: dict[str, Node] = {}
    for each in decisions.values():
        record = each.facts.record
        if not each.builds or each.node.is_test or record is None or record.fingerprint is None:
            continue
        excused = set()
        if each.facts.code.fingerprint.matches(record.fingerprint, IgnoredChanges(start_time=True)):
            excused = set(codes_with(Trait.OWN_CODE))
        if each.node.materialized == "view" and found.keys() & set(each.node.parents):
            excused.add(ReasonCode.RELATION_MISSING)
        if all(why.code in excused or why.subject in found for why in each.decision.reasons):
            found[each.node.id] = each.node
    return list(found.values())

"""Predicts which columns a coming build is sure to leave as they are."""

from ods_engine.models.records import ColumnVersions, NodeRecord
from ods_engine.planning.expected_build import ExpectedBuild, expect_build
from ods_engine.planning.input_versions import UNSTEADY, InputVersions
from ods_engine.planning.node_plan import NodePlan
from ods_engine.planning.output_versions import unmoved_columns
from ods_engine.planning.planner import Planner
from ods_engine.results.reasons import Trait, codes_with

#: Stands for a type or a version that only the build can tell. It equals no real one.
_UNSEEN = "?"


def predict_columns(planner: Planner, plan: NodePlan) -> dict[str, object]:
    """Returns fields for the node's predicted record. With none, all of it counts as new."""
    node, previous = plan.node, plan.facts.record
    is_cast = (node.config.get("contract") or {}).get("enforced")
    if not planner.request.by_column or is_cast or plan.codes & codes_with(Trait.NEW_ROWS):
        return {}
    if previous is None or previous.status != "built" or plan.facts.code.run_time:
        return {}
    # A seed that is loaded afresh has its types guessed afresh.
    if node.kind == "seed" and plan.facts.from_scratch:
        return {}
    if node.materialized == "view" and previous.is_view:
        return _of_view(planner, plan, previous, expect_build(planner, plan))
    if node.materialized in ("table", "seed") and previous.parts and previous.derived is None:
        return _of_table(planner, previous, expect_build(planner, plan))
    return {}


def _of_table(planner: Planner, previous: NodeRecord, reading: ExpectedBuild) -> dict[str, object]:
    derived, unmoved = reading.derived, unmoved_columns(previous, reading.derived)
    if derived is None or unmoved is None or derived.rows.startswith(UNSTEADY):
        return {}
    versions = {name: v if name in unmoved else _UNSEEN for name, v in derived.columns.items()}
    return {
        "parts": ColumnVersions(rows=derived.rows, columns=versions),
        "columns": _columns(planner, previous, {name: name in unmoved for name in versions}),
    }


def _of_view(
    planner: Planner, plan: NodePlan, previous: NodeRecord, reading: ExpectedBuild
) -> dict[str, object]:
    flow, before = reading.flow, previous.flow
    if flow is None or before is None or list(flow.uses) != list(before.uses):
        return {}
    predicted, input_versions = (
        planner.warehouse_state.predicted,
        InputVersions(planner.warehouse_state, {}),
    )
    unseen = set()
    for place, key in enumerate(flow.uses):
        if key in predicted:
            types = input_versions.listing(predicted[key].columns) or {}
            unseen |= {(place, name) for name, (_, type_) in types.items() if type_ == _UNSEEN}
        elif key not in previous.inputs or (
            plan.facts.inputs[key].shape != previous.inputs[key].shape
        ):
            return {}
    keeps_type = {
        name: step == before.columns.get(name) and unseen.isdisjoint(e[:2] for e in step.inputs)
        for name, step in flow.columns.items()
    }
    return {"flow": flow, "columns": _columns(planner, previous, keeps_type)}


def _columns(
    planner: Planner, previous: NodeRecord, keeps_type: dict[str, bool]
) -> tuple[tuple[str, str], ...]:
    listing = InputVersions(planner.warehouse_state, {}).listing(previous.columns) or {}
    return tuple(
        listing[name] if keeps and name in listing else (name, _UNSEEN)
        for name, keeps in keeps_type.items()
    )

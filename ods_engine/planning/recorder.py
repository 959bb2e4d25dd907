"""Turns what happened to a node into its next record."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from ods_engine.digests import digest
from ods_engine.planning import outputs
from ods_engine.planning.assessment import Assessment
from ods_engine.planning.decide import DATA_REASONS, Facts
from ods_engine.planning.fixed_points import may_lose_an_index, was_seen_unchanged
from ods_engine.planning.observations import Observation
from ods_engine.planning.offers import Offers
from ods_engine.planning.outputs import NOT_HASHED, Held
from ods_engine.planning.reading import Reading, is_derivable, read_node
from ods_engine.planning.records import (
    CheckResult,
    Component,
    FixedPoint,
    Leniency,
    NodeRecord,
    Place,
    Version,
)
from ods_engine.project.graph import Node
from ods_engine.results.plan import ReasonCode

if TYPE_CHECKING:
    from ods_engine.planning.planner import Planner

_REFRESH_REASONS = {ReasonCode.FULL_REFRESH, ReasonCode.UPSTREAM_FULL_REFRESH}
#: A view made again from the same code. Its readers look through it, so they see the rest.
_SAME_VIEW_REASONS = _REFRESH_REASONS | {
    ReasonCode.RELATION_MISSING,
    ReasonCode.UPSTREAM_CODE_CHANGED,
    ReasonCode.UPSTREAM_CODE_UNKNOWN,
    ReasonCode.UPSTREAM_COLUMNS_CHANGED,
}


class Recorder:
    def __init__(self, planner: "Planner") -> None:
        self._planner = planner
        self._readings: dict[str, tuple[Facts, Reading]] = {}

    def pending(self, assessment: Assessment, run_id: str) -> NodeRecord:
        return NodeRecord(
            node=assessment.node.public_id,
            kind=assessment.node.kind,
            status="unsettled",
            run_id=run_id,
            at=self._planner.clock(),
            environment=self._planner.request.environment,
            reasons=assessment.decision.reasons,
            parents=assessment.node.parents,
        )

    def failed(self, assessment: Assessment, run_id: str, check: CheckResult | None) -> NodeRecord:
        pending = self.pending(assessment, run_id)
        return pending.model_copy(update={"status": "failed", "check": check})

    def columns_to_verify(self, assessment: Assessment) -> list[str] | None:
        """Columns that the build should leave as they are, to be hashed before and after it."""
        facts = assessment.facts
        previous = facts.record
        if previous is None or previous.is_view or facts.relation != "intact" or assessment.donor:
            return None
        if not self._planner.request.by_column or not is_derivable(assessment.node):
            return None
        derived = self._reading(assessment).derived
        # The hash of its whole contents settles a plain repeat.
        if derived is None or outputs.is_repeat(previous, derived):
            return None
        unmoved = outputs.unmoved_columns(previous, derived)
        listing = Offers(self._planner.world, {}).listing(previous.columns)
        if unmoved is None or listing is None or not listing.keys() >= set(unmoved):
            return None
        return [listing[name][0] for name in unmoved]

    def stamp_columns(self, assessment: Assessment) -> Collection[str]:
        """The columns whose values the hashes of its build leave out."""
        if assessment.donor is not None:
            return assessment.donor.record.stamps
        return self._reading(assessment).stamps if is_derivable(assessment.node) else ()

    def outline(self, assessment: Assessment, run_id: str, seen: Observation | None) -> NodeRecord:
        """A record of the build in which all of its contents are new."""
        node, facts, planner = assessment.node, assessment.facts, self._planner
        token = digest(run_id, node.id)
        version = Version(
            origin="build",
            data=token,
            logic=token,
            build=token[:12],
            cause="full_refresh" if assessment.codes & _REFRESH_REASONS else "code",
            shape=seen.shape if seen else None,
            binding=seen.binding if seen else None,
        )
        kept: tuple[str, ...] = ()
        if facts.needs_only_shapes and assessment.codes <= _SAME_VIEW_REASONS:
            kept = ("data", "logic", "cause")
        elif assessment.codes <= DATA_REASONS:
            kept = ("logic", "cause")
        if facts.record is not None:
            previous = facts.record.version
            version = replace(version, **{name: getattr(previous, name) for name in kept})
        parents = planner.project.real_parents(node)
        return self.pending(assessment, run_id).model_copy(
            update={
                "status": "built",
                "parent_relations": tuple(p.relation for p in parents if p.relation),
                "fingerprint": facts.code.fingerprint,
                "analysis": facts.code.analysis,
                "inputs": dict(facts.inputs),
                "version": version,
                # Whatever a custom materialization made, its readers may see new data in it.
                "is_view": node.materialized == "view"
                or (seen is not None and seen.kind == "view"),
                "identity": seen.identity if seen else None,
                "fittings": seen.fittings if seen else (),
                "columns": seen.columns if seen else (),
                "portable": planner.portable_digest(node, facts.code),
                "from_scratch": facts.from_scratch,
                "templates": facts.code.templates,
            }
        )

    def built(
        self,
        assessment: Assessment,
        run_id: str,
        seen: Observation | None,
        build_ms: int | None = None,
        check: CheckResult | None = None,
        held: Held = NOT_HASHED,
    ) -> NodeRecord:
        """`seen` is the relation just after the build."""
        reading = self._reading(assessment)
        del self._readings[assessment.node.id]
        record = self.outline(assessment, run_id, seen).model_copy(
            update={
                "build_ms": build_ms,
                "check": check,
                "flow": reading.flow,
                "consumed": reading.consumed,
                "place": self._place(assessment.node),
                "stamp_version": reading.stamp_version,
                **self._second_run(assessment, seen),
            }
        )
        if seen is None or seen.kind != "table" or assessment.node.is_test:
            return record
        if assessment.donor is not None:
            return as_copy_of(assessment.donor.record, record)
        return self._with_versions(assessment, record, reading, seen, held)

    def refreshed(self, assessment: Assessment) -> NodeRecord | None:
        """The record of a reused node, brought up to date so that next time needs less proof."""
        facts, spared = assessment.facts, assessment.decision.spared
        record, code = facts.record, facts.code
        assert record is not None and record.fingerprint is not None
        recorded = record.fingerprint.components
        components = {
            name: _renewed(part, recorded[name])
            for name, part in code.fingerprint.components.items()
        }
        update: dict[str, object] = {}
        # Code that was only put up with says nothing about what the relation was made from.
        is_same_code = not any(code.fingerprint.leniency) or code.fingerprint.matches(
            record.fingerprint, Leniency()
        )
        if components != recorded or (is_same_code and code.analysis != record.analysis):
            update["fingerprint"] = record.fingerprint.model_copy(update={"components": components})
            update["analysis"] = code.analysis if is_same_code else record.analysis
        if is_same_code and code.templates != record.templates:
            update["templates"] = code.templates
        if spared:
            parts = facts.compare_parts()
            rest = {key: version for key, version in record.inputs.items() if key not in spared}
            update["inputs"] = rest | {
                key: facts.inputs[key] for key in spared & facts.inputs.keys()
            }
            update["consumed"] = record.consumed | {key: parts.now[key] for key in parts.same}
        return record.model_copy(update=update) if update else None

    def _second_run(self, assessment: Assessment, seen: Observation | None) -> dict[str, object]:
        """A hook's other tables are inputs, so a change to one of those counts by itself."""
        node, fixed_point = assessment.node, assessment.proof
        if may_lose_an_index(assessment, seen):
            return {"may_change_again": True}
        if node.is_test or not self._planner.inputs.depends_on_its_last_run(
            node, assessment.facts.code
        ):
            return {}
        if fixed_point is None and was_seen_unchanged(assessment, seen):
            fixed_point = FixedPoint(writes_nothing=True)
        return {"may_change_again": fixed_point is None, "fixed_point": fixed_point}

    def _with_versions(
        self,
        assessment: Assessment,
        record: NodeRecord,
        reading: Reading,
        seen: Observation,
        held: Held,
    ) -> NodeRecord:
        previous, fresh = assessment.facts.record, str(record.version.data)
        offers = Offers(self._planner.world, {})
        derived, listing = reading.derived, offers.listing(seen.columns) or {}
        # dbt loads a seed by position on some warehouses.
        arrange = list if assessment.node.kind == "seed" else sorted
        if derived is not None and arrange(derived.columns) != arrange(listing):
            derived = None
        if held.columns is not None:
            held = Held(list(offers.listing((name, "") for name in held.columns) or ()))
        hashed = seen.contents and digest(
            seen.contents, _order(assessment, reading), reading.stamps
        )
        parts = outputs.next_parts(previous, derived, hashed, held, fresh)
        data = hashed or (digest(parts.rows, parts.columns, seen.columns) if parts else fresh)
        version = replace(record.version, data=data)
        if previous is not None and previous.version.data == data:
            version = replace(version, logic=previous.version.logic, cause=previous.version.cause)
        update = {
            "version": version,
            "contents": seen.contents,
            "parts": parts,
            "stamps": reading.stamps,
        }
        return record.model_copy(update=update | {"derived": None if derived == parts else derived})

    def _reading(self, assessment: Assessment) -> Reading:
        known = self._readings.get(assessment.node.id)
        if known is None or known[0] is not assessment.facts:
            known = self._readings[assessment.node.id] = (
                assessment.facts,
                read_node(self._planner, assessment),
            )
        return known[1]

    def _place(self, node: Node) -> Place | None:
        request = self._planner.request
        if request.target is None:
            return None
        return Place(
            target=request.target,
            server=request.server,
            database=node.raw.get("database"),
            schema_name=node.raw.get("schema"),
            alias=None if node.is_test else node.raw.get("alias"),
            relation_name=None if node.is_test else node.raw.get("relation_name"),
        )


def as_copy_of(source: NodeRecord, record: NodeRecord) -> NodeRecord:
    """A copy has the versions of what it was copied from, so its readers can be copied too."""
    version = replace(record.version, data=source.version.data)
    names = ("parts", "derived", "contents", "build_ms", "stamp_version", "stamps")
    return record.model_copy(update={"version": version} | {n: getattr(source, n) for n in names})


def _order(assessment: Assessment, reading: Reading) -> object:
    """A hash ignores the order of rows, which a reader can see where the node sets one."""
    code = assessment.facts.code
    if assessment.node.kind == "seed":
        return reading.derived.columns if reading.derived else code.fingerprint.value
    if not (code.reads and code.reads.sorts):
        return None
    if reading.flow and not reading.flow.hides_sort_key:
        return reading.flow.rows.logic
    if reading.derived:
        return reading.derived.rows
    return [code.fingerprint.value, [each.data for each in assessment.facts.inputs.values()]]


def _renewed(now: Component, recorded: Component) -> Component:
    """What was rendered stays as it was built; the rest may follow the present code."""
    if now.rendered and now.same_as(recorded):
        return now
    still, was = now.timeless, recorded.timeless
    if still and was and still.rendered and still.same_as(was):
        return replace(recorded, timeless=still, template=now.template)
    if now.same_as(recorded):
        return replace(recorded, template=now.template)
    return recorded

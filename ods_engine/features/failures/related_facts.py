"""Collects the facts around a failure. They are true whatever caused it, and claim no cause."""

from collections.abc import Iterator

from ods_engine.features.failures.failure_context import FailureContext
from ods_engine.models.records import NodeRecord
from ods_engine.results.events import NodeFinished
from ods_engine.results.failures import FailureEvidence
from ods_engine.results.plan import ReasonCode
from ods_engine.results.run import CheckRun, NodeStats

_RECENT_RUNS = 5
_PARENTS_SHOWN = 3


def around_node(context: FailureContext, event: NodeFinished) -> Iterator[FailureEvidence]:
    """Yields what changed since a failed node last built, and how it has fared lately."""
    parents = event.decision.depends_on if event.decision else []
    changed = [(each, parts) for each in parents if (parts := _changed_in_run(context, each))]
    for parent, parts in changed[:_PARENTS_SHOWN]:
        text = f"`{context.label(parent)}` changed in this run ({parts}) and was rebuilt first."
        yield FailureEvidence(source="fingerprint", text=text)
    if good := context.last_good(event.node):
        when = ", before that change" if changed else ""
        text = f"`{event.name}` last built fine in run `{good.run_id[:8]}`{when}."
        yield FailureEvidence(source="run_history", text=text)
        yield from _own_code(context, event, good)
        yield from _new_data(context, event.node, good)
    elif event.decision and event.decision.reasons[0].code is ReasonCode.NEVER_BUILT:
        yield FailureEvidence(source="plan", text="ODS has never built it here.")
    yield from _recent_failures(context, event)
    yield from _timing(event.stats)


def around_check(context: FailureContext, check: CheckRun) -> Iterator[FailureEvidence]:
    """Yields what happened to a failed test's nodes, and how the test has fared lately."""
    earlier = context.earlier(check.check)[:_RECENT_RUNS]
    if check.reused:
        since = f" since run `{earlier[0].run_id[:8]}`" if earlier else ""
        text = f"It didn't run again: nothing that it reads has changed{since}."
        yield FailureEvidence(source="plan", text=text)
    for node in check.tested[:_PARENTS_SHOWN]:
        event, label = context.finished.get(node), context.label(node)
        if parts := _changed_in_run(context, node):
            text = f"`{label}` changed in this run ({parts}), so the test checked its new build."
            yield FailureEvidence(source="fingerprint", text=text)
        elif event and event.stats.status == "success" and event.decision:
            text = f"`{label}` was built in this run: {event.decision.reasons[0].message}."
            yield FailureEvidence(source="plan", text=text)
        elif event and event.stats.status == "skipped":
            continue
        elif good := context.last_good(node):
            text = f"The last recorded build of `{label}` is from run `{good.run_id[:8]}`."
            yield FailureEvidence(source="run_history", text=text)
    if earlier and not check.reused:
        failed = sum(
            bool(each.check and each.check.status in ("fail", "error")) for each in earlier
        )
        text = f"This test passed in {_of_last(len(earlier), len(earlier))}."
        if failed:
            text = f"This test failed in {_of_last(failed, len(earlier))} too."
        yield FailureEvidence(source="run_history", text=text)


def _changed_in_run(context: FailureContext, node: str) -> str | None:
    event = context.finished.get(node)
    if event is None or event.decision is None or event.stats.status != "success":
        return None
    return ", ".join(event.decision.changed_components) or None


def _own_code(
    context: FailureContext, event: NodeFinished, good: NodeRecord
) -> Iterator[FailureEvidence]:
    facts = context.facts.get(event.node)
    changed, undecided = event.decision.changed_components if event.decision else [], ["all"]
    if facts is not None and good.fingerprint is not None:
        changed, undecided = facts.code.fingerprint.compare(good.fingerprint)
    if changed:
        text = f"Its code has changed since then ({', '.join(changed)})."
        yield FailureEvidence(source="fingerprint", text=text)
    elif not undecided:
        yield FailureEvidence(source="fingerprint", text="Its code is the same as it was then.")


def _new_data(context: FailureContext, node: str, good: NodeRecord) -> Iterator[FailureEvidence]:
    facts = context.facts.get(node)
    if facts is None:
        return
    moved = [
        (facts.identify(key)[1], then.data[:8], now.data[:8])
        for key, now in sorted(facts.inputs.items())
        if (then := good.inputs.get(key)) and then.data and now.data and then.data != now.data
        # A change of code is told above.
        if then.logic == now.logic and now.origin != "clock"
    ]
    for name, before, after in moved[:_PARENTS_SHOWN]:
        text = f"`{name}` has new data since then (version {before}, now {after})."
        yield FailureEvidence(source="source_versions", text=text)


def _recent_failures(context: FailureContext, event: NodeFinished) -> Iterator[FailureEvidence]:
    recent = context.earlier(event.node)[:_RECENT_RUNS]
    failed = [each.run_id for each in recent if each.status == "failed"]
    if not failed:
        return
    message = event.stats.error.message if event.stats.error else ""
    alike = context.earlier_messages(event.node, failed).count(message)
    text = f"It also failed in {_of_last(len(failed), len(recent))}."
    if alike:
        text = f"It failed the same way in {_of_last(alike, len(recent))}."
    yield FailureEvidence(source="run_history", text=text)


def _of_last(count: int, runs: int) -> str:
    if runs == 1:
        return "its last run"
    return f"its last {runs} runs" if count == runs else f"{count} of its last {runs} runs"


def _timing(stats: NodeStats) -> Iterator[FailureEvidence]:
    if stats.duration_ms is None or (stats.compile_ms is None and stats.execute_ms is None):
        return
    took = (
        f"{stats.duration_ms}ms" if stats.duration_ms < 1000 else f"{stats.duration_ms / 1e3:.1f}s"
    )
    phase = "while compiling" if stats.execute_ms is None else "during execution (it compiled)"
    yield FailureEvidence(source="run_stats", text=f"It failed after {took}, {phase}.")

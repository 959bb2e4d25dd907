"""What an environment's newest finished run left to do."""

from ods_engine.features.dashboard.journal import JournalRead
from ods_engine.features.dashboard.progress import CHECK_RESULTS, progress
from ods_engine.features.dashboard.run_failures import next_commands
from ods_engine.features.dashboard.run_nodes import node_name
from ods_engine.features.dashboard.view import View
from ods_engine.results.dashboard.runs import LastRun, RunItem


def last_run(view: View, reading: JournalRead, item: RunItem) -> LastRun:
    """Lists what a finished run failed or skipped, and the commands that take it up."""
    so_far = progress(reading)
    failing = [c.result for c in so_far.checks if CHECK_RESULTS[c.result.status] == "failed"]
    tested = {node for check in failing for node in check.tested}
    states = so_far.states.items()
    failed = [node for node, state in states if state in ("error", "unknown") or node in tested]
    return LastRun(
        run_id=item.run_id,
        scope=item.scope,
        command=item.command,
        command_name=f"ods state {item.mode}",
        started_at=item.at,
        outcome_known=item.outcome != "unknown",
        snapshot=item.snapshot,
        last_good=item.snapshot or item.kept_state,
        failed=[node_name(view, reading, node) for node in failed],
        skipped=[node_name(view, reading, node) for node, state in states if state == "skipped"],
        failed_source_tests=[
            node_name(view, reading, node) for node in sorted(tested) if node.startswith("source.")
        ],
        next=next_commands(view, reading),
    )

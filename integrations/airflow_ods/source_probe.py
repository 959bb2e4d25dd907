"""One dry run that tells sensors and watchers what is stale. A trigger runs it as a program."""

import pickle
import signal
import sys
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ods_engine import ErrorCode, OdsError, RunOptions
from ods_engine.toolkit import Command, is_busy_message

if TYPE_CHECKING:
    from ods_engine import Engine, RunReport, SourceVersion

_NODES_NAMED = 20


@dataclass(frozen=True)
class SourceProbe:
    """What a dry run found: the stale nodes, and the versions of the sources."""

    #: The name of each node or test that the command would run, with its main reason.
    stale: list[tuple[str, str]] = field(default_factory=list)
    sources: list["SourceVersion"] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """How many nodes are stale, and the reasons of the first few. Small enough for an XCom."""
        return {"stale": len(self.stale), "reasons": dict(self.stale[:_NODES_NAMED])}


def probe(engine: "Engine", command: Command, options: RunOptions) -> SourceProbe | None:
    """Makes the dry run. None when another run or program is holding the warehouse."""
    engine.ensure_store()
    try:
        with engine.run(command, replace(options, dry_run=True, wait_secs=0)) as run:
            report = run.result()
    except OdsError as error:
        if error.code is ErrorCode.STATE_CONFLICT or is_busy_message(error.message):
            return None
        raise
    if any(map(is_busy_message, (*report.warnings, report.problem or ""))):
        return None
    return SourceProbe(_stale(report), report.sources, report.warnings)


def _stale(report: "RunReport") -> list[tuple[str, str]]:
    entries = (*report.plan.entries, *report.plan.checks)
    return [(each.name, each.reasons[0].message) for each in entries if each.action != "reuse"]


def main() -> None:
    """Reads `probe`'s arguments from stdin and writes its answer to stdout.

    Both ends of the pipes are ODS's own, so they speak pickle.
    """
    # Leaving the run's `with` block stops dbt and gives up the lease.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    answer: SourceProbe | OdsError | None
    try:
        answer = probe(*pickle.load(sys.stdin.buffer))
    except OdsError as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)

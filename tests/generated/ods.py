"""Takes histories through ODS."""

import ods_engine
from tests.differential.observing import BUILT, ENDINGS, SKIPPED
from tests.generated.checkout import Checkout, small_environment
from tests.generated.observing import owner, read_outcomes

WORK = {"build": "built", "clone": "cloned", "reuse": "reused"}


def ods_outcomes(histories, folder, warehouse, dbt, *, early_cutoff=True):
    """Each history's outcomes by its name."""
    checkout = Checkout(histories, folder, warehouse)
    played = {history.name: [] for history in histories}
    for number, build in enumerate(checkout.builds):
        report = run_ods(folder, dbt, build, checkout.advance(number), early_cutoff=early_cutoff)
        outcomes = read_outcomes(warehouse)
        note_work(report, outcomes)
        for name, so_far in played.items():
            so_far.append(outcomes[name])
    return played


def run_ods(folder, dbt, build, excluded=(), *, early_cutoff=True):
    env = small_environment() | ({} if early_cutoff else {"ODS__STATE__EARLY_CUTOFF": "false"})
    engine = ods_engine.Engine(folder, target=build.target, dbt=str(dbt), env=env)
    # Plain dbt doesn't defer.
    options = ods_engine.RunOptions(exclude=excluded, full_refresh=build.full_refresh, defer=False)
    report = engine.run("build", options).result()
    if report.driver != "worker" or report.outcome in ("cancelled", "incomplete"):
        raise RuntimeError(f"the run in {folder} went wrong: {report.problem or report.warnings}")
    return report


def note_work(report, outcomes):
    names = {entry.node: _name(entry.node) for entry in report.plan.entries}
    # A test is known by a handle, and a history has at most one.
    names |= {c.node: f"{owner(_name(c.depends_on[0]))}_check" for c in report.plan.checks}
    entries = report.plan.entries + report.plan.checks
    work = {entry.node: WORK[entry.action] for entry in entries}
    endings = {entry.node: BUILT for entry in entries if entry.action == "reuse"}
    if stats := report.run_stats:
        endings |= {node.node: ENDINGS.get(node.stats.status, "unknown") for node in stats.nodes}
        endings |= {check.check: ENDINGS[check.status] for check in stats.checks}
        work |= {check.check: "reused" if check.reused else "built" for check in stats.checks}
    for entry in entries:
        name = names[entry.node]
        outcome = outcomes[owner(name)]
        outcome.reasons[name] = [f"{reason.code}: {reason.message}" for reason in entry.reasons]
        if ending := endings.get(entry.node):
            outcome.endings[name] = ending
            outcome.work[name] = SKIPPED if ending == SKIPPED else work[entry.node]


def _name(unique_id):
    return unique_id.rpartition(".")[2]

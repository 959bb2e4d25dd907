"""What reuse saved."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ods_cli.frame import Fields, Line, Table, Title, View
from ods_cli.state.views import words
from ods_engine.toolkit import format_elapsed

if TYPE_CHECKING:
    from ods_engine.results.base import Savings
    from ods_engine.results.history import SavingsReport

_COLUMNS = ["run", "finished", "outcome", "reused", "cloned", "built", "tests reused", "saved"]


def savings_view(report: SavingsReport) -> View:
    """What each run saved, and the totals."""
    yield Title(f"What reuse saved in {report.scope}")
    if not report.run_count:
        yield Line("No runs are recorded for this period.")
        yield Line(words.SCOPE_HINT)
        return
    cost, totals = report.cost, report.totals
    yield Table(
        [*_COLUMNS, *([cost.unit] if cost else [])],
        [
            (
                words.run_id(run.run_id),
                words.moment(run.finished_at),
                words.outcome(run.outcome),
                run.reused,
                run.cloned,
                run.built,
                run.tests_reused,
                _avoided(run) if _has_any(run) else "none",
                *([None if run.cost is None else _amount(run.cost)] if cost else []),
            )
            for run in report.runs
        ],
    )
    listed = len(report.runs)
    yield Fields(
        {
            "runs": f"{report.run_count}"
            + (f" (the newest {listed} are listed)" if listed < report.run_count else ""),
            "saved": saved(totals) or "nothing was reused",
            "by clones": f"~{format_elapsed(totals.clones_avoided_ms)}" if totals.cloned else None,
            "by tests": f"~{format_elapsed(totals.tests_avoided_ms)}"
            if totals.tests_reused
            else None,
            "timings from": words.count(len(totals.timed_by), "run") if totals.timed_by else None,
            "cost avoided": f"~{_amount(cost.total)} {cost.unit} (estimate, at "
            f"{cost.rate_per_hour:g} {cost.unit} per hour of build time)"
            if cost
            else None,
        }
    )


def saved(savings: Savings) -> str | None:
    """What one run saved, in a line. None when it saved nothing."""
    if not _has_any(savings):
        return None
    nodes = savings.reused + savings.cloned + savings.built
    parts = {
        f"{savings.reused} of {words.count(nodes, 'node')} reused": nodes,
        f"{savings.untimed} of them untimed": savings.untimed and _avoided(savings),
        f"{savings.cloned} cloned": savings.cloned,
        f"{words.count(savings.tests_reused, 'test')} reused": savings.tests_reused,
    }
    counts = ", ".join(text for text, is_shown in parts.items() if is_shown)
    if (time := _avoided(savings)) is None:
        return f"no build times are recorded yet ({counts})"
    return f"{time} of build time (estimate, serial: {counts})"


def _has_any(savings: Savings) -> bool:
    return bool(savings.reused or savings.cloned or savings.tests_reused)


def _avoided(savings: Savings) -> str | None:
    """None when nothing that was spared has a measured time."""
    if not savings.timed and not savings.timed_by:
        return None
    return f"{'at least ' if savings.untimed else ''}~{format_elapsed(savings.avoided_ms)}"


def _amount(amount: float) -> str:
    return f"{amount:.4f}" if 0 < amount < 0.1 else f"{amount:,.2f}"

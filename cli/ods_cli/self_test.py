"""`ods doctor --self-test`: asks for consent, runs the test, and shows its report."""

from collections import Counter
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from ods_cli.frame import (
    Fields,
    Line,
    Output,
    Styled,
    Table,
    Title,
    View,
    current_session,
    open_engine,
)
from ods_cli.frame.blocks import Tone
from ods_cli.frame.consent import can_ask
from ods_cli.frame.signals import on_stop_signals
from ods_engine import ErrorCode, OdsError
from ods_engine.toolkit import ExitStatus

if TYPE_CHECKING:
    from ods_engine import RunEvent, ScratchSchema, SelfTestReport

_TONES: dict[str, Tone] = {"passed": "good", "failed": "bad", "skipped": "muted"}


def self_test(vars: str | None, *, yes: bool) -> Output:
    """Tests the target's warehouse."""
    from ods_engine import Notice

    session = current_session()

    def show(event: "RunEvent") -> None:
        if isinstance(event, Notice):
            session.step(event.message)

    def consent(schema: "ScratchSchema") -> bool:
        name = ".".join(filter(None, [schema.database, schema.name]))
        plan = (
            f"the self-test creates the schema {name} in target `{schema.target}`, "
            "changes about 15 tables of three rows there, and removes it"
        )
        if not (yes or can_ask()):
            hint = "without a terminal, agree with --yes"
            raise OdsError(ErrorCode.SELF_TEST_STOPPED, plan, hint, ExitStatus.USAGE)
        session.say("ods ▸", "cyan", plan)
        try:
            is_agreed = yes or click.confirm("Go ahead?", err=True)
        except click.Abort:
            return False
        signals.enter_context(on_stop_signals(test.cancel))
        return is_agreed

    test = open_engine().self_test(vars=vars, on_event=show)
    with ExitStack() as signals:
        report = test.run(consent)
    error = None
    if report.turned_off:
        message = f"runs in this target now do without: {', '.join(report.turned_off)}"
        hint = "they stay right, and build more; please report this with the output above"
        error = OdsError(ErrorCode.SELF_TEST_FAILED, message, hint)
    return Output(report, _view(report), error=error)


def _view(report: "SelfTestReport") -> View:
    yield Title("Warehouse self-test")
    yield Fields(dict(report.versions))
    yield Table(
        ["capability", "check", "result", "why"],
        [
            (each.capability, each.name, Styled(each.status, _TONES[each.status]), each.message)
            for each in report.checks
        ],
    )
    counts = Counter[str](each.status for each in report.checks)
    tally = ", ".join(f"{counts[status]} {status}" for status in _TONES if status in counts)
    yield Line(Styled(tally, "bad" if report.turned_off else "good"))

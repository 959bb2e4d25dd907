"""Runs plain dbt commands, and queries the warehouse through them when there is no worker."""

import json
import logging
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ods_engine.dbt.invocation import Invocation, displayed
from ods_engine.dbt.process import ChildProcess
from ods_engine.redaction import Redactor
from ods_engine.warehouses.probes import Answer, ProbeFailure

_MARK = "ODS-PROBE "
#: Linux limits one argument to 128 KiB.
_INLINE_BYTES = 100_000
_MAX_FAILED_PROBES = 3
_TIMESTAMP = re.compile(r"^\d\d:\d\d:\d\d(\.\d+)? +")
_UNSEEN = {
    "DBT_QUIET": "true",
    "DBT_PRINT": "true",
    "DBT_LOG_FORMAT": "text",
    "DBT_LOG_LEVEL": "info",
    "DBT_LOG_LEVEL_FILE": "none",
    "DBT_WRITE_JSON": "false",
    "DBT_POPULATE_CACHE": "false",
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CommandResult:
    """The exit status and output of one dbt command."""

    status: int
    lines: list[str]

    @property
    def error(self) -> str:
        """What dbt printed from its error on. It is not redacted."""
        lines = [_TIMESTAMP.sub("", line) for line in self.lines if not line.startswith(_MARK)]
        start = next((i for i, line in enumerate(lines) if "Encountered an error" in line), None)
        text = "\n".join(lines[-1:] if start is None else lines[start + 1 :])
        return text.strip() or "it failed without a message"


@dataclass
class DbtCommandLine:
    """Runs dbt once for each command. `on_start` gets the id of each process."""

    program: Path
    invocation: Invocation
    redactor: Redactor
    is_cancelled: Callable[[], bool]
    on_line: Callable[[str], None] = lambda line: None
    on_start: Callable[[int], None] = lambda pid: None
    is_cheap: bool = False

    def run(self, args: Sequence[str], shown: str | None, **env: str) -> CommandResult:
        """Runs one dbt command to its end, with `env` added to its environment.

        `shown` is the command as logged. Without it, dbt's output is shown only on failure.
        """
        lines: list[str] = []

        def take(line: str) -> None:
            lines.append(line)
            if shown:
                self.on_line(line)

        started = time.monotonic()
        child = ChildProcess(
            [str(self.program), *args], self.invocation.settings.dbt_dir, self.invocation.env(**env)
        )
        child.listen(take)
        try:
            self.on_start(child.pid)
            while (status := child.wait(0.1)) is None:
                if self.is_cancelled():
                    child.interrupt()
        finally:
            child.close()
        if status and not shown:
            for line in lines:
                if _MARK not in line:
                    self.on_line(line)
        command = shown or displayed(args[:2])
        _log.info("%s: exit status %s in %.1fs", command, status, time.monotonic() - started)
        return CommandResult(status, lines)

    def selected(self) -> set[str] | ProbeFailure:
        """Asks `dbt ls` for the ids of the selected nodes."""
        invocation = self.invocation
        args = ["ls", "--output", "json", "--output-keys", "unique_id", *invocation.place_args()]
        done = self.run([*args, *invocation.selection_args()], None, **_UNSEEN)
        if done.status:
            return ProbeFailure(self.redactor.line(done.error))
        return {json.loads(line)["unique_id"] for line in done.lines if line.startswith('{"')}

    def ask(self, probes: Sequence[str]) -> list[Answer]:
        """Runs the probes, as many in one `dbt compile --inline` as fit.

        A probe that fails ends its command, so those after it go into the next.
        """
        answers: list[Answer] = []
        failures = 0
        while len(answers) < len(probes):
            if failures == _MAX_FAILED_PROBES or self.is_cancelled():
                return answers + [ProbeFailure("dbt was not asked")] * (len(probes) - len(answers))
            batch = _fitting(probes[len(answers) :])
            template = "".join(
                f'{{% set out %}}{probe}{{% endset %}}{{% do print("{_MARK}" ~ out | trim) %}}'
                for probe in batch
            )
            args = ["compile", "--inline", f"{{% if execute %}}{template}{{% endif %}}"]
            done = self.run([*args, *self.invocation.place_args()], None, **_UNSEEN)
            printed = [line.partition(_MARK)[2] for line in done.lines if f"{_MARK}[" in line]
            answers += map(_read_answer, printed[: len(batch)])
            if len(printed) < len(batch):
                answers.append(ProbeFailure(self.redactor.line(done.error)))
                failures += 1
        return answers


def _read_answer(text: str) -> Answer:
    try:
        return list(json.loads(text))
    except ValueError:
        return ProbeFailure("dbt's answer could not be read")


def _fitting(probes: Sequence[str]) -> Sequence[str]:
    size = 0
    for count, probe in enumerate(probes):
        size += len(probe.encode()) + 100
        if size > _INLINE_BYTES and count:
            return probes[:count]
    return probes

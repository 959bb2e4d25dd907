"""`ods` and `dbt` as subprocesses."""

import json
import os
import subprocess
from dataclasses import dataclass

from tests.support.environment import DBT, ODS

# Only so that a hung command fails its test.
TIMEOUT_SECS = 900


@dataclass(frozen=True)
class OdsAnswer:
    returncode: int
    envelope: dict
    stderr: str

    @property
    def result(self):
        return self.envelope.get("result")

    @property
    def codes(self):
        return [diagnostic["code"] for diagnostic in self.envelope.get("diagnostics", [])]


def run(*command, cwd, env=None, expect=0):
    """Run a command with `env` added. It must exit with `expect`; None accepts any status."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECS,
    )
    if expect is not None and done.returncode != expect:
        raise AssertionError(f"expected exit {expect}, but {describe(done)}")
    return done


def run_dbt(*args, cwd, env=None, expect=0, program=None):
    program = program or os.environ.get("WARM_DBT", DBT)
    return run(program, "--no-use-colors", *args, cwd=cwd, env=env, expect=expect)


def run_ods(*args, cwd, env=None, expect=0, program=ODS):
    """Run `ods --json ARGS`. Its stdout must be one JSON document."""
    done = run(program, "--json", *args, cwd=cwd, env=env, expect=expect)
    try:
        return OdsAnswer(done.returncode, json.loads(done.stdout), done.stderr)
    except json.JSONDecodeError:
        raise AssertionError(f"expected one JSON document, but {describe(done)}") from None


def describe(done):
    return (
        f"`{' '.join(done.args)}` exited {done.returncode}\n"
        f"--- stdout\n{done.stdout[-4000:]}\n--- stderr\n{done.stderr[-4000:]}"
    )

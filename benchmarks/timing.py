"""Whole-process wall times."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}


def timed(command: Sequence[object], folder: Path) -> tuple[float, str]:
    """The seconds that it took, and what it printed. It must succeed."""
    words, env = [str(word) for word in command], os.environ | NO_TELEMETRY
    started = time.perf_counter()
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(f"{words[0]} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return seconds, done.stdout

"""Writing to stdout and stderr, either of which may be closed or full."""

import io
import os
import sys
from typing import IO

from ods_engine import ErrorCode, OdsError


def prepare_streams() -> None:
    """Makes stdout and stderr safe to write to, even if one is closed or not UTF-8."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def write_stdout(text: str) -> None:
    """Writes to stdout. A reader that has gone away, as `head` does, is no error."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise OdsError(
                ErrorCode.OUTPUT_FAILED,
                f"couldn't write the output: {error.strerror}",
                "check where stdout is redirected to",
            ) from None


def write_stderr(line: str) -> None:
    """Writes a line to stderr, ignoring a failure: losing progress must never stop a build."""
    try:
        sys.stderr.write(f"{line}\n")
        sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)


def _discard(stream: IO[str]) -> None:
    # Otherwise Python's own flush at exit fails again, and changes the exit status.
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, stream.fileno())
    os.close(null)

"""One invocation: its global flags and configuration, and the settings that follow from them."""

import os
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from ods_cli.frame.blocks import printable
from ods_cli.frame.logs import LEVELS, configure_logging
from ods_cli.frame.streams import write_stderr
from ods_engine import ErrorCode, OdsError
from ods_engine.toolkit import Config, Flag, load_config

if TYPE_CHECKING:
    from ods_engine import Engine

_WIDTH_WITHOUT_TERMINAL = 100


class Session:
    """The state of one `ods` invocation, which click keeps as its context's object."""

    def __init__(self) -> None:
        #: The global flags that were given, by name.
        self.flags: dict[str, Any] = {}
        #: The shared options that were given, as keyword arguments of `Engine`.
        self.engine_arguments: dict[str, Any] = {}
        self.config = Config()
        self.log_level = "warn"
        #: The command's name in the JSON envelope, such as `state.plan`.
        self.command = "ods"
        # The live display puts a proxy in `sys.stderr`, which hides whether it is a terminal.
        self._stderr = sys.stderr

    def start(self) -> None:
        """Load the configuration and set up logs, once the whole line has been parsed."""
        flags = self.flags
        if "json" in flags and flags.get("output", "json") != "json":
            raise click.UsageError(f"--json conflicts with --output {flags['output']}.")
        if sum(name in flags for name in ("log_level", "verbose", "quiet")) > 1:
            raise click.UsageError("Give only one of --log-level, --verbose and --quiet.")
        self.config = load_config(Path.cwd(), os.environ, flags.get("profile"), self._key_flags())
        self.log_level = self._choose_log_level()
        configure_logging(self.log_level, self._stderr_line)

    @property
    def mode(self) -> str:
        """The output mode: human, plain or json."""
        return str(self._setting("output.format") or ("human" if sys.stdout.isatty() else "plain"))

    @property
    def width(self) -> int:
        """The width of human output, in columns."""
        return int(self._setting("output.width") or _terminal_width() or _WIDTH_WITHOUT_TERMINAL)

    @property
    def quiet(self) -> bool:
        """Whether progress lines and warnings are left out."""
        return self.log_level in ("off", "error")

    def color(self, stream: IO[str]) -> bool:
        """Whether to use colour on this stream."""
        choice = self._setting("output.color") or "auto"
        if choice != "auto":
            return bool(choice == "always")
        return is_capable_terminal(stream) and not os.environ.get("NO_COLOR")

    def say(self, label: str, color: str, message: str) -> None:
        """One line on stderr, with a coloured label."""
        write_stderr(self._stderr_line(label, color, message))

    def step(self, message: str) -> None:
        """Writes a progress line to stderr, unless quiet."""
        if not self.quiet:
            self.say("ods ▸", "cyan", message)

    def warn(self, message: str) -> None:
        """Writes a warning to stderr, unless quiet."""
        if not self.quiet:
            self.say("warning:", "yellow", message)

    def _stderr_line(self, label: str, color: str, message: str) -> str:
        if self.color(self._stderr):
            label = click.style(label, fg=color, bold=True)
        return f"{label} {printable(message)}"

    def _key_flags(self) -> list[Flag]:
        keys = {"output": "output.format", "color": "output.color", "width": "output.width"}
        given = [Flag(f"--{n}", key, self.flags[n]) for n, key in keys.items() if n in self.flags]
        return [*given, Flag("--json", "output.format", "json")] if "json" in self.flags else given

    def _setting(self, key: str) -> Any:
        if setting := self.config.get(key):
            return setting.value
        # The flags still say how to report a configuration that failed to load.
        return next((flag.value for flag in self._key_flags() if flag.key == key), None)

    def _choose_log_level(self) -> str:
        if "log_level" in self.flags:
            return str(self.flags["log_level"])
        if level := os.environ.get("ODS_LOG", "").strip().lower():
            if level not in LEVELS:
                raise OdsError(
                    ErrorCode.UNKNOWN_LOG_LEVEL,
                    f"ODS_LOG holds an unknown log level, `{level}`",
                    f"use one of {', '.join(LEVELS)}",
                )
            return level
        if "quiet" in self.flags:
            return "error"
        if "verbose" in self.flags:
            return {1: "info", 2: "debug"}.get(self.flags["verbose"], "trace")
        return str(self._setting("log.level") or "warn")


def is_capable_terminal(stream: IO[str]) -> bool:
    """Whether the stream is a terminal that understands escape codes."""
    return stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def _terminal_width() -> int | None:
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns
    except OSError:
        return None


def current_session() -> Session:
    """The session of the command that is running."""
    return click.get_current_context().ensure_object(Session)


def open_engine() -> "Engine":
    """The engine that the shared options on the command line describe."""
    from ods_engine import Engine

    session = current_session()
    return Engine(**session.engine_arguments, working_dir=Path.cwd(), config=session.config)

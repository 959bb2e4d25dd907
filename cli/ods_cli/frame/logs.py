"""Log levels, and logs on stderr."""

import logging
from collections.abc import Callable

from ods_cli.frame.streams import write_stderr

LEVELS = {
    "off": logging.CRITICAL + 1,
    "error": logging.ERROR,
    "warn": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
    "trace": logging.DEBUG,
}
_COLORS = {"error": "red", "warning": "yellow", "info": "green"}

#: (label, its colour, message) -> a line for stderr.
LineFormat = Callable[[str, str, str], str]


class _StderrHandler(logging.Handler):
    def __init__(self, line_format: LineFormat) -> None:
        super().__init__()
        self._line_format = line_format

    def emit(self, record: logging.LogRecord) -> None:
        level = record.levelname.lower()
        try:
            message = self.format(record)
        except Exception:
            self.handleError(record)
        else:
            write_stderr(self._line_format(f"{level}:", _COLORS.get(level, "blue"), message))


def configure_logging(level: str, line_format: LineFormat) -> None:
    """Sends ODS's logs to stderr at this level.

    Libraries, whose logs can quote SQL, are heard only at `trace` or for an error.
    """
    root = logging.getLogger()
    root.handlers = [h for h in root.handlers if not isinstance(h, _StderrHandler)]
    root.addHandler(_StderrHandler(line_format))
    root.setLevel(logging.DEBUG if level == "trace" else max(LEVELS[level], logging.ERROR))
    logging.captureWarnings(True)
    for name in ("ods_engine", "ods_cli"):
        logging.getLogger(name).setLevel(LEVELS[level])
    # SQLAlchemy sets its own level when it is imported, so its statements need asking for.
    statements = logging.INFO if level == "trace" else logging.NOTSET
    logging.getLogger("sqlalchemy.engine").setLevel(statements)

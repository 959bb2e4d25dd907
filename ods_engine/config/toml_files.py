"""Reading TOML from files and environment variables, within limits."""

import re
from pathlib import Path
from typing import Any

from ods_engine.utils.errors import ErrorCode, OdsError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32

# tomllib takes quadratic time over a dotted key, so a very long one is refused unparsed.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_OVERLONG_KEY = f"(?:{_KEY_PART}){{{4 * MAX_DEPTH}}}"


def read_file(path: Path) -> dict[str, Any]:
    """Reads one configuration file. Raises `OdsError` if it is unreadable or too large."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _unreadable(path, error.strerror, "check the file and its permissions") from None
    if len(data) > MAX_BYTES:
        limit = f"it is larger than {MAX_BYTES // 1024} KiB"
        raise _unreadable(path, limit, "check that this is the right file")
    try:
        return _parse(data.decode("utf-8-sig"), path)
    except UnicodeDecodeError:
        raise _unreadable(path, "it is not UTF-8 text", "save it as UTF-8") from None
    except ValueError as error:
        raise _unreadable(path, f"it is not valid TOML: {error}", "fix that line") from None


def read_variable(name: str, text: str) -> Any:
    """The TOML value that `text` spells, else the text itself."""
    try:
        document = _parse(f"value = {text}", name)
    except ValueError:
        return text
    # TOML would take `2024#blue` for 2024 and a comment.
    commented = "#" in text and not text.rstrip().endswith(("'", '"', "]", "}"))
    return text if commented or len(document) > 1 else document["value"]


def check_depth(value: Any, place: Path | str, depth: int = 0) -> None:
    """Refuses a value that nests deeper than `MAX_DEPTH`."""
    if depth > MAX_DEPTH:
        raise _too_deep(place)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_depth(item, place, depth + 1)


def _parse(text: str, place: Path | str) -> dict[str, Any]:
    import tomllib  # Only when there is configuration: `ods version` should start fast.

    if re.search(_OVERLONG_KEY, text):
        raise _too_deep(place)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise _too_deep(place) from None
    check_depth(document, place)
    return document


def _too_deep(place: Path | str) -> OdsError:
    return _unreadable(place, f"it nests more than {MAX_DEPTH} levels deep", "flatten it")


def _unreadable(place: Path | str, cause: str | None, hint: str) -> OdsError:
    return OdsError(
        ErrorCode.CONFIG_UNREADABLE, f"can't read the configuration in {place}: {cause}", hint
    )

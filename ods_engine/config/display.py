"""Prepares a setting's value for display, since not every credential can be told by its key."""

import re
from typing import Any

from ods_engine.config.effective import KeyPath, Setting

REMOVED = "[value removed]"
#: A password, or a token in a web address's place for a user. Azure has a container there.
URL_USER = re.compile(r"(?:(?<=http://)|(?<=https://))([^/@\s]+)@|(?<=://)([^/@:\s]*:[^/\s]*)@")


def shown_value(setting: Setting) -> Any:
    """The setting's value, without any text that could be a credential."""
    return _shown(setting.value, _is_file_option(setting.path))


def _is_file_option(path: KeyPath) -> bool:
    """Each filesystem has its own names for credentials, such as `key` or `Authorization`."""
    return path[:2] == ("metadata", "locations") and path[3:4] == ("options",)


def _shown(value: Any, hides_text: bool) -> Any:
    match value:
        case list():
            return [_shown(item, hides_text) for item in value]
        case dict():
            return {key: _shown(item, hides_text) for key, item in value.items()}
        case str() if re.match(r"[\w:+.-]+://", value):
            address, _, query = URL_USER.sub(f"{REMOVED}@", value).partition("?")
            return f"{address}?{REMOVED}" if query else address
        case str() if hides_text:
            return REMOVED
    return value

"""Notices or refuses Jinja that writes to the warehouse while it renders."""

from __future__ import annotations

import re
import threading
from typing import Any

_NOT_CODE = re.compile(r"'[^']*'|\"[^\"]*\"|--[^\n]*|/\*.*?\*/", re.DOTALL)
_READS = re.compile(r"[\s(]*(select|with|show|describe|desc|from|values)\b", re.IGNORECASE)
_WRITES = re.compile(r"\b(insert|update|delete|merge|into|nextval|setval)\b|;\s*\S", re.IGNORECASE)
_PURE_METHODS = {
    *("dispatch", "quote", "quote_as_configured", "type", "get_relation", "Relation", "Column"),
    *("config", "render_model_constraint", "render_column_constraint", "convert_type"),
}
_READING_METHODS = re.compile(r"get_.*|list_.*|check_.*|verify_database|execute")
WRITES_WHILE_COMPILING = "compiling it writes to the warehouse"
#: What the compile on this thread has done, and may do.
compiling = threading.local()


class GuardedAdapter:
    """Stands in for Jinja's `adapter`, and refuses writes, or without `may_read`, all SQL."""

    def __init__(self, adapter: Any, may_read: bool) -> None:
        self._adapter = adapter
        self._may_read = may_read
        # Kept as well as raised, since a template can swallow the error.
        self.refused = False

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._adapter, name)
        if name in _PURE_METHODS or not callable(member):
            return member

        def guarded(*args: Any, **kwargs: Any) -> Any:
            allowed = self._may_read and _READING_METHODS.fullmatch(name)
            if not allowed or (name == "execute" and not only_reads(kwargs.get("sql") or args[0])):
                self.refused = True
                raise RuntimeError(f"adapter.{name} is not available while ODS renders")
            return member(*args, **kwargs)

        return guarded


def only_reads(sql: str) -> bool:
    """Whether the SQL is plainly one statement that writes nothing."""
    text = _NOT_CODE.sub(" ", sql)
    return bool(_READS.match(text)) and not _WRITES.search(text)

"""Edits a project's SQL and YAML, for `ods lsp` and `ods agent` alike.

A `Workspace` is the parsed project, seen through texts that may not be saved. Each kind of edit
plans a `Change` on one, and lists what it had to leave. `Editor` reviews and writes a change.
"""

from ods_engine.features.editing.proposals import RepairTask, Replacement
from ods_engine.features.editing.service import Edit, Editor

__all__ = ["Edit", "Editor", "RepairTask", "Replacement"]

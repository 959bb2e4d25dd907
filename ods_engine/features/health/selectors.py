"""Which nodes a `select` or `exclude` table of `[health]` names."""

import re
from functools import cache

from ods_engine.config.schema import HealthSelector
from ods_engine.project.graph import Project
from ods_engine.project.node import Node

_PIECE = re.compile(r"\*\*/|\*+|\[!?[^\]]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")"}


def matches(selector: HealthSelector, project: Project, node: Node) -> bool:
    """Tells whether a node matches every field that is set, by any of the field's values."""
    has = (
        (selector.resource_type, [node.kind]),
        (selector.tags, node.tags),
        (selector.name, [node.name, project.label(node), node.id]),
    )
    if any(wanted is not None and set(wanted).isdisjoint(actual) for wanted, actual in has):
        return False
    if selector.path is None:
        return True
    has_file = bool(node.manifest_entry.get("original_file_path"))
    return has_file and any(path_pattern(glob).fullmatch(node.file) for glob in selector.path)


@cache
def path_pattern(glob: str) -> re.Pattern[str]:
    """Compiles a glob of file paths.

    A folder stands for all that is in it. Raises `re.error` for a glob that isn't valid.
    """
    parts, open_braces = [], 0
    for piece in _PIECE.findall(glob.replace("\\", "/").removeprefix("./").rstrip("/")):
        open_braces += (piece == "{") - (piece == "}")
        if piece == "[" or piece.startswith("***"):
            raise re.error("not a glob")
        if piece.startswith("["):
            inside = piece[1:-1].removeprefix("!")
            negation = "^" if piece[1] == "!" else ""
            parts.append(f"[{negation}{'-'.join(map(re.escape, inside.split('-')))}]")
        elif piece == "," and open_braces:
            parts.append("|")
        else:
            parts.append(_WILDCARDS.get(piece) or re.escape(piece))
    return re.compile("".join(parts) + "(?:/.*)?")

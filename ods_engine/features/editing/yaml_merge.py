"""Adds entries, descriptions and tests to a YAML file, and keeps every byte that it has.

Lists of named entries are merged by name. The new text counts only if it loads as the old document
with just those additions.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from ods_engine.project.project_files import load_yaml
from ods_engine.project.yaml_tree import YamlNode, scalar, yaml_tree
from ods_engine.utils.splices import Splice, line_end, line_start, spliced

#: dbt refuses an entry that has both spellings.
_SYNONYMS = {"data_tests": "tests", "tests": "data_tests"}


def merged(document: Any, addition: Any) -> Any:
    """Gives a loaded document with an addition. A value that is set stays."""
    if isinstance(document, dict) and isinstance(addition, dict):
        result = dict(document)
        for key, value in addition.items():
            key = _SYNONYMS[key] if _SYNONYMS.get(key) in document else key
            result[key] = merged(document.get(key), value)
        return result
    if isinstance(document, list) and isinstance(addition, list):
        items = list(document)
        for item in addition:
            place = next((n for n, each in enumerate(items) if _is_same(each, item)), len(items))
            items[place : place + 1] = [merged(next(iter(items[place:]), None), item)]
        return items
    return deepcopy(addition) if document in (None, "") else document


def merge_splices(text: str, addition: dict[str, Any]) -> list[Splice]:
    """Gives the edits that add to a file. Raises ValueError if that can't be done safely."""
    document, newline = load_yaml(text), "\r\n" if "\r\n" in text else "\n"
    wanted = merged(document, addition)
    if document is None:
        lines = [*([""] if text and text[-1] != "\n" else []), *_block(wanted), ""]
        splices = [Splice(len(text), len(text), "\n".join(lines))]
    else:
        splices = list(_splices(text, yaml_tree(text), document, wanted))
    # What is added at one place stays in the order in which it was made: the deepest first.
    joined: dict[tuple[int, int], str] = {}
    for start, end, new in splices:
        joined[start, end] = joined.get((start, end), "") + new.replace("\n", newline)
    splices = [Splice(*span, new) for span, new in joined.items()]
    if load_yaml(spliced(text, splices)) != wanted:
        raise ValueError("the addition would change something else too")
    return splices


def _is_same(entry: Any, other: Any) -> bool:
    if isinstance(entry, dict) and isinstance(other, dict):
        keys = [key for key in ("name", "v") if key in other]
        return any(str(entry.get(key)) == str(other[key]) for key in keys) or entry == other
    return bool(entry == other)


def _splices(text: str, node: YamlNode, old: Any, new: Any) -> Iterator[Splice]:
    if old == new:
        return
    if node.is_shared:
        raise ValueError("a YAML anchor repeats it")
    if not node.children:
        space = " " if text[node.start - 1] == ":" else ""
        yield Splice(node.start, node.end, space + _flow(new))
        return
    if isinstance(old, dict):
        parts = [(node.get(str(key)), old[key], new[key]) for key in old]
        added: Any = {key: value for key, value in new.items() if key not in old}
    else:
        parts, added = list(zip(node.children, old, new, strict=False)), new[len(old) :]
    for child, was, now in parts:
        yield from _splices(text, child, was, now) if child else ()
    if added and node.is_flow:
        yield Splice(node.children[-1].end, node.children[-1].end, ", " + _flow(added)[1:-1])
    elif added:
        first = node.children[0].start
        first = first if node.is_mapping else text.rindex("-", 0, first)
        margin, end = " " * (first - line_start(text, first)), line_end(text, node.end)
        yield Splice(end, end, "".join(f"\n{margin}{line}" for line in _block(added)))


def _block(value: Any) -> list[str]:
    if isinstance(value, list):
        items = (_block(item) for item in value)
        return [("  " if n else "- ") + line for lines in items for n, line in enumerate(lines)]
    if not isinstance(value, dict):
        return [scalar(value)]
    lines = []
    for key, item in value.items():
        is_nested = isinstance(item, dict | list)
        lines.append(f"{key}:" if is_nested else f"{key}: {scalar(item)}")
        lines += (f"  {line}" for line in (_block(item) if is_nested else ()))
    return lines


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_flow, value))}]" if isinstance(value, list) else scalar(value)

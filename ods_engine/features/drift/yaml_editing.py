"""Edits `columns:` lists by splicing text, so that every other byte of a file stays as it is.

An edit counts only if the new text loads as the old document with just that change.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from ods_engine.project.project_files import load_yaml

#: (source, table)
TableKey = tuple[str, str]
_NOT_FOUND = "its columns aren't written out under its name in this file"
_SHARED = "the edit would change something else too, as through a YAML anchor"
_TWICE = "the file declares it more than once"
_RENDERED = "Jinja makes a name or a type that would have to change"
#: dbt renders a declaration's text, so a name from upstream must not be able to hold code.
JINJA = re.compile(r"\{[{%#]")
_PLAIN = re.compile(r"[^\W\d][\w.]*(?: [\w.]+)*(?:\(\d+\))?")
_LINE_END = re.compile(r"\r\n|\n|\r|\Z")
_ANCHOR = re.compile(r"(&\S+\s+)?")
_COMMA = re.compile(r"(\s*,)?")


@dataclass(frozen=True)
class ColumnsEdit:
    """The changes to one table's `columns:` list."""

    #: Whole entries, to go at the end.
    add: Sequence[Mapping[str, str | bool]] = ()
    remove: Sequence[str] = ()
    #: Each column's new `data_type`.
    retype: Mapping[str, str] = field(default_factory=dict)


@dataclass
class _Node:
    """PyYAML's own nodes don't say where an alias stands."""

    start: int
    #: After its last character that is not a space.
    end: int
    text: str | None = None
    #: A sequence's items, or a mapping's keys and values in turn.
    children: list["_Node"] = field(default_factory=list)
    is_flow: bool = False

    def get(self, key: str) -> "_Node | None":
        pairs = list(zip(self.children[::2], self.children[1::2], strict=False))
        if own := next((value for name, value in reversed(pairs) if name.text == key), None):
            return own
        merged = [each for name, v in pairs if name.text == "<<" for each in (v, *v.children)]
        return next(filter(None, (each.get(key) for each in merged)), None)

    @property
    def name(self) -> str | None:
        return node.text if (node := self.get("name")) else None


class _Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


def edited(text: str, edits: Mapping[TableKey, ColumnsEdit]) -> tuple[str, dict[TableKey, str]]:
    """Returns the edited text, and why each edit that it lacks can't be made.

    Bad YAML is a ValueError.
    """
    bom, text = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    document, root = load_yaml(text), _tree(text)
    if not isinstance(document, dict):
        raise ValueError("not a mapping")
    tables = [
        ((str(source.name), str(table.name)), table.get("columns"))
        for source in _items(root, "sources")
        for table in _items(source, "tables")
    ]
    lists, counts = dict(tables), Counter(key for key, _ in tables)
    # Tables that share one list through an anchor are edited together.
    groups: defaultdict[int, dict[TableKey, set[_Splice]]] = defaultdict(dict)
    refused = {}
    for key, edit in edits.items():
        columns = lists.get(key)
        if counts[key] > 1:
            refused[key] = _TWICE
        elif not (columns and columns.children):
            refused[key] = _NOT_FOUND
        elif _is_rendered(columns, edit):
            refused[key] = _RENDERED
        else:
            groups[columns.children[0].start][key] = set(_splices(text, columns, edit))

    def attempt(chosen: Iterable[Mapping[TableKey, set[_Splice]]]) -> str | None:
        splices = {key: found for group in chosen for key, found in group.items()}
        result = _spliced(text, set().union(*splices.values()))
        try:
            is_right = load_yaml(result) == _expected(document, {k: edits[k] for k in splices})
        except ValueError:
            is_right = False
        return result if is_right else None

    result = attempt(groups.values())
    kept: list[Mapping[TableKey, set[_Splice]]] = []
    for group in groups.values() if result is None else ():
        if candidate := attempt([*kept, group]):
            result, kept = candidate, [*kept, group]
        else:
            refused |= dict.fromkeys(group, _SHARED)
    return bom + (result or text), refused


def _tree(text: str) -> _Node:
    stack, anchors = [_Node(0, 0)], dict[str, _Node]()
    for event in yaml.parse(text, Loader=yaml.SafeLoader):
        start, end = (mark.index if mark else 0 for mark in (event.start_mark, event.end_mark))
        end = start + len(text[start:end].rstrip())
        if isinstance(event, yaml.CollectionEndEvent):
            node = stack.pop()
            node.end = end if node.is_flow else max(child.end for child in node.children)
        elif isinstance(event, yaml.AliasEvent):
            named = anchors[str(event.anchor)]
            stack[-1].children.append(replace(named, start=start, end=end))
        elif isinstance(event, yaml.NodeEvent):
            node = _Node(start, end, getattr(event, "value", None))
            stack[-1].children.append(node)
            anchors |= {event.anchor: node} if event.anchor else {}
            if isinstance(event, yaml.CollectionStartEvent):
                node.is_flow = bool(event.flow_style)
                stack.append(node)
    return stack[0].children[0] if stack[0].children else stack[0]


def _items(node: _Node, key: str) -> list[_Node]:
    return found.children if (found := node.get(key)) else []


def _is_rendered(columns: _Node, edit: ColumnsEdit) -> bool:
    """dbt's names and types, from which the edit was made, are then not the file's."""
    types = (item.get("data_type") for item in columns.children if item.name in edit.retype)
    is_named = {*edit.remove, *edit.retype} <= {item.name for item in columns.children}
    return not is_named or any(each and JINJA.search(each.text or "") for each in types)


def _splices(text: str, columns: _Node, edit: ColumnsEdit) -> Iterator[_Splice]:
    items = columns.children
    for item in items:
        if item.name and item.name in edit.retype and (old := item.get("data_type")):
            yield _Splice(_past(_ANCHOR, text, old.start), old.end, _scalar(edit.retype[item.name]))
    gone = [place for place, item in enumerate(items) if item.name in edit.remove]
    if columns.is_flow:
        yield from _flow_splices(text, items, gone, edit)
        return
    for place in gone:
        line_start = _line_start(text, text.rindex("-", 0, items[place].start))
        before = line_start - len(_newline_before(text, line_start))
        yield _Splice(before, _line_end(text, items[place].end))
    last = items[-1]
    dash = text.rindex("-", 0, last.start)
    newline = _newline_before(text, _line_start(text, dash))
    margin = " " * (dash - _line_start(text, dash))
    gap = " " * (last.start - dash - 1) if _line_start(text, last.start) <= dash else " "
    between = f"{newline}{margin} {gap}"
    entries = (_flow(e) if last.is_flow else between.join(_pairs(e)) for e in edit.add)
    # Comments that are indented under the last entry, such as a test that is off, are its own.
    own_comments = re.compile(rf"((\r\n|\n|\r){margin} +#[^\r\n]*)*")
    end = _past(own_comments, text, _line_end(text, last.end))
    yield _Splice(end, end, "".join(f"{newline}{margin}-{gap}{entry}" for entry in entries))
    if len(gone) == len(items) and not edit.add:
        colon = text.rfind("columns:", 0, items[0].start) + len("columns:")
        yield _Splice(colon, colon, " []")


def _flow_splices(
    text: str, items: list[_Node], gone: list[int], edit: ColumnsEdit
) -> Iterator[_Splice]:
    last_kept = max((place for place in range(len(items)) if place not in gone), default=-1)
    added = [_flow(entry) for entry in edit.add]
    if last_kept >= 0 and any("#" in text[a.end : b.start] for a, b in pairwise(items)):
        # What stands between the entries stays. YAML allows a comma after the last.
        yield from (_Splice(items[p].start, _past(_COMMA, text, items[p].end)) for p in gone)
        yield _Splice(items[last_kept].end, items[last_kept].end, ", ".join(["", *added]))
        return
    for place in gone:
        if place < last_kept:
            yield _Splice(items[place].start, items[place + 1].start)
    start = items[last_kept].end if last_kept >= 0 else items[0].start
    yield _Splice(start, items[-1].end, ", ".join([""] * (last_kept >= 0) + added))


def _spliced(text: str, splices: Iterable[_Splice]) -> str:
    parts, at = [], 0
    for start, end, new in sorted(splices):
        parts += [text[at:start], new]
        at = max(at, end)
    return "".join([*parts, text[at:]])


def _expected(document: Any, edits: Mapping[TableKey, ColumnsEdit]) -> Any:
    def with_edit(source: Any, table: Any) -> Any:
        if (edit := edits.get((str(source.get("name")), str(table.get("name"))))) is None:
            return table
        columns = [
            column | {"data_type": edit.retype[name]} if name in edit.retype else column
            for column in table["columns"]
            if (name := str(column["name"])) not in edit.remove
        ]
        return table | {"columns": [*columns, *edit.add]}

    sources = [
        each | {"tables": [with_edit(each, t) for t in each["tables"]]}
        if each.get("tables")
        else each
        for each in document.get("sources") or ()
    ]
    return document | {"sources": sources} if sources else document


def _pairs(entry: Mapping[str, str | bool]) -> list[str]:
    return [f"{key}: {_scalar(value)}" for key, value in entry.items()]


def _flow(entry: Mapping[str, str | bool]) -> str:
    return "{" + ", ".join(_pairs(entry)) + "}"


def _scalar(value: str | bool) -> str:
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and yaml.safe_load(value) == value
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _line_start(text: str, at: int) -> int:
    start = text.rfind("\n", 0, at) + 1
    return max(start, text.rfind("\r", start, at) + 1)


def _newline_before(text: str, line_start: int) -> str:
    """A file that several editors have saved can have more than one kind."""
    return "\r\n" if text.endswith("\r\n", 0, line_start) else text[line_start - 1]


def _past(optional: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := optional.match(text, at)) else at


def _line_end(text: str, at: int) -> int:
    return found.start() if (found := _LINE_END.search(text, at)) else len(text)

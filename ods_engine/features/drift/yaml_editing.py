"""Edits `columns:` lists by splicing text, so that every other byte of a file stays as it is.

An edit counts only if the new text loads as the old document with just that change.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ods_engine.project.jinja_reach import has_jinja
from ods_engine.project.project_files import load_yaml
from ods_engine.project.yaml_tree import YamlNode, scalar, yaml_tree
from ods_engine.utils.splices import Splice, line_end, line_start, newline_before, spliced

#: (source, table)
TableKey = tuple[str, str]
_NOT_FOUND = "its columns aren't written out under its name in this file"
_SHARED = "the edit would change something else too, as through a YAML anchor"
_TWICE = "the file declares it more than once"
_RENDERED = "Jinja makes a name or a type that would have to change"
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


def edited(text: str, edits: Mapping[TableKey, ColumnsEdit]) -> tuple[str, dict[TableKey, str]]:
    """Returns the edited text, and why each edit that it lacks can't be made.

    Bad YAML is a ValueError.
    """
    bom, text = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    document, root = load_yaml(text), yaml_tree(text)
    if not isinstance(document, dict):
        raise ValueError("not a mapping")
    tables = [
        ((str(source.name), str(table.name)), table.get("columns"))
        for source in root.items("sources")
        for table in source.items("tables")
    ]
    lists, counts = dict(tables), Counter(key for key, _ in tables)
    # Tables that share one list through an anchor are edited together.
    groups: defaultdict[int, dict[TableKey, set[Splice]]] = defaultdict(dict)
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

    def attempt(chosen: Iterable[Mapping[TableKey, set[Splice]]]) -> str | None:
        splices = {key: found for group in chosen for key, found in group.items()}
        result = spliced(text, set().union(*splices.values()))
        try:
            is_right = load_yaml(result) == _expected(document, {k: edits[k] for k in splices})
        except ValueError:
            is_right = False
        return result if is_right else None

    result = attempt(groups.values())
    kept: list[Mapping[TableKey, set[Splice]]] = []
    for group in groups.values() if result is None else ():
        if candidate := attempt([*kept, group]):
            result, kept = candidate, [*kept, group]
        else:
            refused |= dict.fromkeys(group, _SHARED)
    return bom + (result or text), refused


def _is_rendered(columns: YamlNode, edit: ColumnsEdit) -> bool:
    """dbt's names and types, from which the edit was made, are then not the file's."""
    types = (item.get("data_type") for item in columns.children if item.name in edit.retype)
    is_named = {*edit.remove, *edit.retype} <= {item.name for item in columns.children}
    return not is_named or any(each and has_jinja(each.text or "") for each in types)


def _splices(text: str, columns: YamlNode, edit: ColumnsEdit) -> Iterator[Splice]:
    items = columns.children
    for item in items:
        if item.name and item.name in edit.retype and (old := item.get("data_type")):
            yield Splice(_past(_ANCHOR, text, old.start), old.end, scalar(edit.retype[item.name]))
    gone = [place for place, item in enumerate(items) if item.name in edit.remove]
    if columns.is_flow:
        yield from _flow_splices(text, items, gone, edit)
        return
    for place in gone:
        start = line_start(text, text.rindex("-", 0, items[place].start))
        before = start - len(newline_before(text, start))
        yield Splice(before, line_end(text, items[place].end))
    last = items[-1]
    dash = text.rindex("-", 0, last.start)
    newline = newline_before(text, line_start(text, dash))
    margin = " " * (dash - line_start(text, dash))
    gap = " " * (last.start - dash - 1) if line_start(text, last.start) <= dash else " "
    between = f"{newline}{margin} {gap}"
    entries = (_flow(e) if last.is_flow else between.join(_pairs(e)) for e in edit.add)
    # Comments that are indented under the last entry, such as a test that is off, are its own.
    own_comments = re.compile(rf"((\r\n|\n|\r){margin} +#[^\r\n]*)*")
    end = _past(own_comments, text, line_end(text, last.end))
    yield Splice(end, end, "".join(f"{newline}{margin}-{gap}{entry}" for entry in entries))
    if len(gone) == len(items) and not edit.add:
        colon = text.rfind("columns:", 0, items[0].start) + len("columns:")
        yield Splice(colon, colon, " []")


def _flow_splices(
    text: str, items: list[YamlNode], gone: list[int], edit: ColumnsEdit
) -> Iterator[Splice]:
    last_kept = max((place for place in range(len(items)) if place not in gone), default=-1)
    added = [_flow(entry) for entry in edit.add]
    if last_kept >= 0 and any("#" in text[a.end : b.start] for a, b in pairwise(items)):
        # What stands between the entries stays. YAML allows a comma after the last.
        yield from (Splice(items[p].start, _past(_COMMA, text, items[p].end)) for p in gone)
        yield Splice(items[last_kept].end, items[last_kept].end, ", ".join(["", *added]))
        return
    for place in gone:
        if place < last_kept:
            yield Splice(items[place].start, items[place + 1].start)
    start = items[last_kept].end if last_kept >= 0 else items[0].start
    yield Splice(start, items[-1].end, ", ".join([""] * (last_kept >= 0) + added))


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
    return [f"{key}: {scalar(value)}" for key, value in entry.items()]


def _flow(entry: Mapping[str, str | bool]) -> str:
    return "{" + ", ".join(_pairs(entry)) + "}"


def _past(optional: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := optional.match(text, at)) else at

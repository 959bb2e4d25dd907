"""Finds the uses of a column or a table that no rendered SQL shows."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from ods_engine.features.editing.query_rename import Rewrite, spelled
from ods_engine.features.editing.workspace import Place, Workspace
from ods_engine.features.editing.yaml_columns import COLUMN_KEYS, column_uses
from ods_engine.project.graph import Macro
from ods_engine.project.jinja_tags import refs_in, strings_of, tags_in
from ods_engine.project.node import Node
from ods_engine.project.source_map import CONFIG_CALL, Template
from ods_engine.utils.splices import Span, Splice, line_start, word_spans

_KEYWORD_ARGUMENT = re.compile(r"""(\w+)\s*=\s*[\[{('"]""")
_SETTING = re.compile(r"""\b(env_)?var\s*\(\s*['"]$""")
_SQL_STRING = re.compile(r"'[^'\n]*'")
_STRING_OR_COMMENT = re.compile(rf"{_SQL_STRING.pattern}|(/\*.*?\*/)", re.DOTALL)
_VAR = re.compile(r"""\bvar\s*\(\s*['"](\w+)""")
_PROSE = re.compile(r"\s*(--|#|description:)")


def unedited_uses(rewrite: Rewrite, olds: Collection[str]) -> Iterator[tuple[Span, str]]:
    """Yields each place in a rewritten file that may still need an edit, and why."""
    text = rewrite.text
    for span in rewrite.unedited:
        is_tag = text.startswith("{", span[0])
        how = "a macro or other Jinja writes the column's name here"
        yield span, how if is_tag else "this needs the same name on both sides, or comes from Jinja"
    yield from filter(None, [rewrite.doubt])
    for template in [source.template for source, _ in rewrite.rendered[:1]]:
        # What the analysis has seen is either edited, or another column of that name.
        seen = [
            span
            for source, found in rewrite.rendered
            for span in (
                *(template.pieces[part] for part in source.parts if isinstance(part, int)),
                *filter(None, map(source.source, found.identifiers)),
            )
        ]
        seen += (call.span for call in refs_in(text))
        seen += (each.span() for each in _STRING_OR_COMMENT.finditer(text) if each[1])
        for old in olds:
            for span in word_spans(old, text, *template.span):
                if not _holds(seen, span) and (why := _why_unseen(text, span)):
                    yield span, why.format(old)


def config_splices(
    template: Template, renames: Mapping[str, str], dialect: str
) -> Iterator[tuple[str, Splice]]:
    """Yields the edits to a `config()` whose node's own columns are renamed, each with its key."""
    text = template.text
    for tag in (each for each in template.tags if CONFIG_CALL.match(text, each.start)):
        strings = strings_of(text, tag)
        keys = [
            k for k in _KEYWORD_ARGUMENT.finditer(text, *tag[:2]) if not _holds(strings, k.span(1))
        ]
        for start, end in strings:
            key = next((each[1] for each in reversed(keys) if each.start() < start), "")
            # In a mapping, only these hold columns: `{'field': 'a', 'data_type': 'date'}`.
            member = re.search(r"""(\w+)['"]\s*:\s*['"]$""", text[max(start - 40, 0) : start])
            is_key = text[end + 1 :].lstrip().startswith(":")
            if COLUMN_KEYS.fullmatch(key) and not is_key and (not member or member[1] == "field"):
                for old, new in renames.items():
                    uses = column_uses(old, text[start:end], dialect)
                    for first, last in uses if all(uses.values()) else ():
                        is_quoted = text.endswith(('"', "`"), start, start + first)
                        word = new if is_quoted else spelled(new, dialect)
                        yield key, Splice(start + first, start + last, word)


def in_macros_and_vars(
    workspace: Workspace, texts: list[str], olds: Collection[str]
) -> Iterator[tuple[Place, str]]:
    """Yields each word in the macros and the vars that some templates can reach."""
    macros = workspace.index.own_macros(texts)
    for macro in macros:
        yield from _in_macro(workspace, macro, olds, workspace.macro_place(macro).span)
    for text in (*texts, *(each.code for each in macros)):
        for name in _VAR.findall(text):
            yield from in_project_setting(workspace, name, olds)


def in_macro_branches(
    workspace: Workspace, node: Node, rewrite: Rewrite, olds: Collection[str]
) -> Iterator[tuple[Place, str]]:
    """Yields each word in the SQL that a node's macros leave out for this target."""
    shown = "".join(word for source, _ in rewrite.rendered for word in source.sql.split())
    for macro in workspace.index.own_macros([node.code]):
        path, (start, end) = workspace.macro_place(macro)
        text = workspace.read(path)
        for before, after in pairwise(tag for tag in tags_in(text) if start <= tag.start < end):
            if "".join(text[before.end : after.start].split()) not in shown:
                yield from _in_macro(workspace, macro, olds, (before.end, after.start))


def in_project_setting(
    workspace: Workspace, name: str, olds: Collection[str]
) -> Iterator[tuple[Place, str]]:
    """Yields each word in the values of one key of dbt_project.yml, at any depth."""
    path = workspace.index.project_file
    for key, value in (pair for each in workspace.yaml(path).walk() for pair in each.pairs):
        for old in olds if key.text in (name, f"+{name}") else ():
            for span in word_spans(old, workspace.read(path), value.start, value.end):
                yield Place(path, span), f"`{name}` may name `{old}`"


def spelled_tables(workspace: Workspace, node: Node) -> Iterator[Place]:
    """Yields each place that may name a node's table without a `ref`, in a hook for example."""
    if node.relation is None:
        return
    index, graph, name = workspace.index, workspace.graph, node.relation[-1]
    schema = rf"\b{re.escape(node.schema or '')}|schema\s*\}}\}}"
    table = re.compile(rf"""({schema})["`]?\.["`]?{re.escape(name)}\b""", re.IGNORECASE)
    for path in index.own_files:
        text = workspace.read(path)
        for found in table.finditer(text) if name.lower() in text.lower() else ():
            if not _PROSE.match(text, line_start(text, found.start())):
                yield Place(path, found.span())
    # Without its schema, lineage takes it for a table outside the project.
    for each in graph.datasets.values():
        if each.relation == (name,):
            yield from (Place(index.path(reader)) for reader in index.readers(each.id))


def _in_macro(
    workspace: Workspace, macro: Macro, olds: Collection[str], within: Span
) -> Iterator[tuple[Place, str]]:
    path = workspace.index.path(macro)
    for old in olds:
        for span in word_spans(old, workspace.read(path), *within):
            yield Place(path, span), f"the macro {macro.name} may name `{old}`"


def _why_unseen(text: str, span: Span) -> str | None:
    tag = next((each for each in tags_in(text) if _holds([each[:2]], span)), None)
    if tag is None:
        is_comment = "--" in _SQL_STRING.sub("", text[line_start(text, span[0]) : span[0]])
        return None if is_comment else "this may name `{}`, in SQL that Jinja leaves out or moves"
    is_setting = CONFIG_CALL.match(text, tag.start) or _SETTING.search(text, tag.start, span[0])
    if is_setting or not _holds(strings_of(text, tag), span):
        return None
    return "Jinja may use `{}` as a column's name here"


def _holds(spans: Collection[Span], span: Span) -> bool:
    return any(start <= span[0] and span[1] <= end for start, end in spans)

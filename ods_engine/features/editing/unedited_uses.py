"""Finds the uses of a column in a template that its rendered SQL doesn't show."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from ods_engine.features.editing.query_rename import Rewrite
from ods_engine.features.editing.yaml_columns import COLUMN_KEYS
from ods_engine.project.jinja_tags import refs_in, strings_of, tags_in
from ods_engine.project.source_map import CONFIG_CALL, Template
from ods_engine.utils.splices import Span, Splice, line_start, word_spans

_KEYWORD_ARGUMENT = re.compile(r"""(\w+)\s*=\s*[\[{('"]""")
_SETTING = re.compile(r"""\b(env_)?var\s*\(\s*['"]$""")
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)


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
        seen += (each.span() for each in _COMMENT.finditer(text))
        for old in olds:
            for span in word_spans(old, text, *template.span):
                if not _holds(seen, span) and (why := _why_unseen(text, span)):
                    yield span, why.format(old)


def config_splices(
    template: Template, renames: Mapping[str, str], spell: Callable[[str], str]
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
                    for span in word_spans(old, text, start, end):
                        yield key, Splice(*span, spell(new))


def _why_unseen(text: str, span: Span) -> str | None:
    tag = next((each for each in tags_in(text) if _holds([each[:2]], span)), None)
    if tag is None:
        is_comment = "--" in text[line_start(text, span[0]) : span[0]]
        return None if is_comment else "this may name `{}`, in SQL that Jinja leaves out or moves"
    is_setting = CONFIG_CALL.match(text, tag.start) or _SETTING.search(text, tag.start, span[0])
    if is_setting or not _holds(strings_of(text, tag), span):
        return None
    return "Jinja may use `{}` as a column's name here"


def _holds(spans: Collection[Span], span: Span) -> bool:
    return any(start <= span[0] and span[1] <= end for start, end in spans)

"""Keeps a name text in DOT and in Mermaid, whatever it holds."""

import html
import re

# XML can't hold these, even escaped.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
# Mermaid reads Markdown in labels, and `direction TB` anywhere on a line.
_MERMAID_SYNTAX = re.compile(
    r"[^\w .-]|\b_+|_+\b|^[ -]|(?<=\d)\.(?= )|(?<=direction) ", re.IGNORECASE
)


def clean(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def dot_id(text: str) -> str:
    return '"' + clean(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def dot_label(text: str) -> str:
    return dot_id(text.replace("&", "&amp;"))


def dot_cell(text: str) -> str:
    """For a label that is a table."""
    return html.escape(clean(text)).replace("\\", "\\\\")


def mermaid_text(text: str) -> str:
    """For use between quotes."""
    return _MERMAID_SYNTAX.sub(lambda match: "".join(f"#{ord(c)};" for c in match[0]), clean(text))

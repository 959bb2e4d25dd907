"""Escapes names for DOT and Mermaid diagrams, so that none is read as syntax."""

import html
import re

# XML can't hold these, even escaped.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
# Mermaid reads Markdown in labels, and `direction TB` anywhere on a line.
_MERMAID_SYNTAX = re.compile(
    r"[^\w .-]|\b_+|_+\b|^[ -]|(?<=\d)\.(?= )|(?<=direction) ", re.IGNORECASE
)


def clean(text: str) -> str:
    """Replaces the characters that XML can't hold with spaces."""
    return _CONTROLS.sub(" ", text)


def dot_id(text: str) -> str:
    """Quotes a DOT identifier."""
    return '"' + clean(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def dot_label(text: str) -> str:
    """Quotes a plain DOT label."""
    return dot_id(text.replace("&", "&amp;"))


def dot_cell(text: str) -> str:
    """Escapes text for a cell of a DOT label that is a table."""
    return html.escape(clean(text)).replace("\\", "\\\\")


def mermaid_text(text: str) -> str:
    """Escapes text for use between quotes in Mermaid."""
    return _MERMAID_SYNTAX.sub(lambda match: "".join(f"#{ord(c)};" for c in match[0]), clean(text))

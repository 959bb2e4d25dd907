"""A diagram as text."""

import re
from collections.abc import Iterator

from ods_engine.results.erd import Diagram, End, Entity, EntityColumn, ErdFormat, Relationship
from ods_engine.results.text import json_text
from ods_engine.utils.diagram_escaping import dot_cell, dot_id, dot_label, mermaid_text

#: Each end's mark on the left of a line, and on its right.
_MERMAID_ENDS: dict[End, tuple[str, str]] = {
    "exactly_one": ("||", "||"),
    "zero_or_one": ("|o", "o|"),
    "many": ("}o", "o{"),
    "unknown": ("}o", "o{"),
}
_DOT_ENDS: dict[End, str] = {
    "exactly_one": "teetee",
    "zero_or_one": "teeodot",
    "many": "crowodot",
    "unknown": "none",
}
_DOT_STYLES = {"declared": "bold", "tested": "solid", "joined": "dashed", "inferred": "dotted"}
_MERMAID_WORD = re.compile(r"(?!(PK|FK|UK)$)[A-Z](\w*[A-Z0-9])?", re.IGNORECASE | re.ASCII)


def render(diagram: Diagram, format: ErdFormat) -> str:
    """Writes a diagram as Mermaid, DOT or JSON."""
    if format == "json":
        return json_text(diagram) + "\n"
    return "".join(f"{line}\n" for line in (_dot if format == "dot" else _mermaid)(diagram))


def _marks(entity: Entity, column: EntityColumn) -> list[str]:
    is_unique = any(key.columns == [column.name] for key in entity.unique_keys)
    marks = {"PK": column.primary_key, "FK": column.foreign_key, "UK": is_unique}
    return [mark for mark, applies in marks.items() if applies]


def _label(link: Relationship) -> str:
    ours, theirs = ", ".join(link.from_columns), ", ".join(link.to_columns)
    columns = ours if ours == theirs else f"{ours} to {theirs}"
    return f"{columns} ({link.basis}{', cardinality unknown' * (link.cardinality == 'unknown')})"


def _mermaid(diagram: Diagram) -> Iterator[str]:
    yield "erDiagram"
    handles: dict[str, str] = {}
    for place, entity in enumerate(diagram.entities):
        # A name becomes an element's id, so an odd one is only the label of a made-up name.
        is_plain = all(_MERMAID_WORD.fullmatch(part) for part in entity.name.split("."))
        handle = handles[entity.id] = f'"{entity.name}"' if is_plain else f'"entity-{place}"'
        head = handle if is_plain else f'{handle}["{mermaid_text(entity.name)}"]'
        yield f"    {head}{' {' * bool(entity.columns)}"
        for column in entity.columns:
            words = [_mermaid_word(column.data_type or "unknown"), _mermaid_word(column.name)]
            words.append(", ".join(_marks(entity, column)))
            if column.primary_key and entity.primary_key:
                words.append(f'"{entity.primary_key.basis} key"')
            yield f"        {' '.join(filter(None, words))}"
        if entity.columns:
            yield "    }"
    for link in diagram.relationships:
        stroke = "--" if link.basis in ("declared", "tested") else ".."
        line = _MERMAID_ENDS[link.from_end][0] + stroke + _MERMAID_ENDS[link.to_end][1]
        label = re.sub(r"#(40|41|44);", lambda m: chr(int(m[1])), mermaid_text(_label(link)))
        yield f'    {handles[link.source]} {line} {handles[link.to]} : "{label}"'


def _mermaid_word(text: str) -> str:
    is_sized_type = re.fullmatch(r"[A-Za-z]{3,}\(\d+(,\d+)?\)", text)
    return text if _MERMAID_WORD.fullmatch(text) or is_sized_type else f"`{mermaid_text(text)}`"


def _dot(diagram: Diagram) -> Iterator[str]:
    yield from ("digraph erd {", "  rankdir=LR;", '  node [shape=plain, fontname="Helvetica"];')
    yield '  edge [dir=both, fontname="Helvetica", fontsize=10];'
    for entity in diagram.entities:
        rows = [f'<tr><td bgcolor="lightgrey"><b>{dot_cell(entity.name)}</b></td></tr>']
        is_guess = entity.primary_key is not None and entity.primary_key.basis == "inferred"
        for column in entity.columns:
            marks = (mark + "?" * (is_guess and mark == "PK") for mark in _marks(entity, column))
            note = dot_cell(" ".join(filter(None, (column.data_type, *marks))))
            grey = f' <font color="gray40">{note}</font>' if note else ""
            rows.append(f'<tr><td align="left">{dot_cell(column.name)}{grey}</td></tr>')
        table = f'<table border="0" cellborder="1" cellspacing="0">{"".join(rows)}</table>'
        yield f"  {dot_id(entity.id)} [label=<{table}>];"
    for link in diagram.relationships:
        ends = f"arrowtail={_DOT_ENDS[link.from_end]}, arrowhead={_DOT_ENDS[link.to_end]}"
        style = f"label={dot_label(_label(link))}, style={_DOT_STYLES[link.basis]}, {ends}"
        yield f"  {dot_id(link.source)} -> {dot_id(link.to)} [{style}];"
    yield "}"

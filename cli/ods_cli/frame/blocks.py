"""The parts that a view is made of. Their strings are always text, never markup."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

Tone = Literal["strong", "good", "bad", "warning", "accent", "muted"]


class Styled(NamedTuple):
    """Text with a tone, which the human mode shows as a colour."""

    text: str
    tone: Tone | None


class Abbreviated(NamedTuple):
    """Shown in full in plain output, and short where width matters."""

    full: str
    short: str


#: None is a figure that nobody reported, and shows as a dash.
Cell = str | int | Styled | Abbreviated | None


class Title(NamedTuple):
    """A heading."""

    text: str


class Line(NamedTuple):
    """A line of text. Consecutive lines form one paragraph."""

    text: Cell


class Fields(NamedTuple):
    """Labelled values. One that is None is left out."""

    values: Mapping[str, Cell]


class Table(NamedTuple):
    """Rows under column headings. Nothing is drawn for a table with no rows."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str | None = None


class Tree(NamedTuple):
    """A label with its branches."""

    label: Cell
    children: Sequence["Tree"] = ()


class Raw(NamedTuple):
    """A document for another program. It is never wrapped, and warnings then go to stderr."""

    text: str


Block = Title | Line | Fields | Table | Tree | Raw
View = Iterable[Block]

# Controls, line separators and the characters that reorder text.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out each character that a terminal would obey, except tabs and line feeds."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def styled(cell: Cell) -> Styled:
    """A cell as one line of printable text."""
    if isinstance(cell, Abbreviated):
        cell = cell.full
    text, tone = cell if isinstance(cell, Styled) else ("—" if cell is None else str(cell), None)
    if not text.isprintable():
        text = printable(re.sub(r"\r?\n|\t", " ", text))
    return Styled(text, tone)


def paragraphs(view: View) -> list[list[Block]]:
    """The blocks that have something to show, in the groups that blank lines separate."""
    groups: list[list[Block]] = []
    for block in view:
        if isinstance(block, Table) and not block.rows:
            continue
        if groups and type(block) is type(groups[-1][-1]) and isinstance(block, Line | Tree):
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def walk(tree: Tree) -> Iterable[tuple[int, Cell]]:
    """Each label with its depth. A lineage can be deeper than Python's stack."""
    stack = [(0, tree)]
    while stack:
        depth, node = stack.pop()
        yield depth, node.label
        if node.children:
            stack += [(depth + 1, child) for child in reversed(node.children)]

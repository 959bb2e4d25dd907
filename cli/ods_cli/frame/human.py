"""Views drawn with rich. Only `Text` objects reach it, so nothing is read as markup."""

import io
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.style import Style
from rich.table import Table as RichTable
from rich.text import Text
from rich.tree import Tree as RichTree

from ods_cli.frame import blocks
from ods_cli.frame.plain import render_plain

_STYLES: dict[blocks.Tone | None, str] = {
    None: "",
    "strong": "bold",
    "good": "green",
    "bad": "bold red",
    "warning": "yellow",
    "accent": "cyan",
    "muted": "dim",
}
_GUIDE_WIDTH = 4
_NARROWEST_LABEL = 16


def make_console(file: IO[str], *, color: bool, width: int | None) -> Console:
    """A rich console that takes no markup, and guesses neither colour nor a given width."""
    return Console(
        file=file,
        width=width,
        # With both dimensions given, rich doesn't second-guess the width on a dumb terminal.
        height=None if width is None else 25,
        force_terminal=True,
        color_system="standard" if color else None,
        no_color=not color,
        markup=False,
        emoji=False,
        highlight=False,
    )


def text(cell: blocks.Cell) -> Text:
    """A cell as rich's text, in its short form if it has one."""
    content, tone = blocks.styled(cell.short if isinstance(cell, blocks.Abbreviated) else cell)
    return Text(content, _STYLES[tone], overflow="fold")


def render_human(view: blocks.View, *, color: bool, width: int) -> str:
    """The view as text for a terminal, with tables, trees and perhaps colour."""
    drawn = []
    for paragraph in blocks.paragraphs(view):
        if isinstance(paragraph[0], blocks.Raw):
            drawn.append(render_plain(paragraph))
            continue
        buffer = io.StringIO()
        console = make_console(buffer, color=color, width=width)
        for block in paragraph:
            _draw(block, console)
        drawn.append("".join(f"{line.rstrip()}\n" for line in buffer.getvalue().splitlines()))
    return "\n".join(drawn)


def _draw(block: blocks.Block, console: Console) -> None:
    match block:
        case blocks.Title(title):
            console.print(text(blocks.Styled(title, "strong")))
        case blocks.Line(cell):
            # The terminal wraps it, so that a command can be copied in one piece.
            console.print(text(cell), soft_wrap=True)
        case blocks.Fields(values):
            grid = RichTable.grid(padding=(0, 2))
            grid.add_column(no_wrap=True)
            grid.add_column(overflow="fold")
            for label, value in values.items():
                if value is not None:
                    grid.add_row(text(blocks.Styled(label, "muted")), text(value))
            console.print(grid)
        case blocks.Table():
            if block.title:
                _draw(blocks.Title(block.title), console)
            console.print(_table(block, console.width))
        case blocks.Tree():
            if lines := _short_tree(block, console):
                console.file.write(lines)
            else:
                _draw_tree(block, console)


def _table(block: blocks.Table, width: int) -> RenderableType:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    rows = [[text(cell) for cell in row] for row in block.rows]
    words = [
        max(cell_len(word) for cell in column for word in cell.plain.split(" "))
        for column in zip(map(text, block.columns), *rows, strict=True)
    ]
    # Where they fit, names stay whole and only columns of sentences wrap.
    fits = sum(words) + 2 * len(words) <= width
    for index, name in enumerate(block.columns):
        one_word = all(" " not in row[index].plain for row in rows)
        table.add_column(text(name), overflow="fold", no_wrap=fits and one_word)
    for row in rows:
        table.add_row(*row)
    return table


def _short_tree(block: blocks.Tree, console: Console) -> str | None:
    """What rich would draw, but far sooner. None if a label may need wrapping."""
    width, color = console.width, console.color_system is not None
    guides = {guide: _painted(guide, "muted", color) for guide in ("├── ", "│   ", "└── ", "    ")}
    lines = []
    # Each tree with its depth, the guides before its label, and those before its children.
    stack = [(block, 0, "", "")]
    while stack:
        (cell, children), depth, lead, indent = stack.pop()
        label, tone = blocks.styled(cell.short if isinstance(cell, blocks.Abbreviated) else cell)
        if depth * _GUIDE_WIDTH + max(cell_len(label), _NARROWEST_LABEL) > width:
            return None
        lines.append(f"{lead}{_painted(label, tone, color)}\n")
        if children:
            stack.append(
                (children[-1], depth + 1, indent + guides["└── "], indent + guides["    "])
            )
            forked = (depth + 1, indent + guides["├── "], indent + guides["│   "])
            stack += [(child, *forked) for child in reversed(children[:-1])]
    return "".join(lines)


def _painted(content: str, tone: blocks.Tone | None, color: bool) -> str:
    return Style.parse(_STYLES[tone]).render(content) if tone and color else content


def _draw_tree(block: blocks.Tree, console: Console) -> None:
    labels = list(blocks.walk(block))
    deepest = max(depth for depth, _ in labels)
    if deepest * _GUIDE_WIDTH + _NARROWEST_LABEL > console.width:
        # rich drops the labels that its guides leave no room for.
        for depth, label in labels:
            console.print(Text("  " * depth) + text(label), soft_wrap=True)
        return
    branch = [RichTree(text(block.label), guide_style="dim")]
    for depth, label in labels[1:]:
        branch[depth:] = [branch[depth - 1].add(text(label))]
    console.print(branch[0])

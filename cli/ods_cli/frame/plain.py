"""Views as unstyled lines for pipes and logs: never wrapped, with tabs between columns."""

from collections.abc import Iterator

from ods_cli.frame.blocks import (
    Block,
    Fields,
    Line,
    Raw,
    Table,
    Title,
    Tree,
    View,
    paragraphs,
    printable,
    styled,
    walk,
)


def render_plain(view: View) -> str:
    """The view as unstyled text."""
    return "\n".join(
        "".join(f"{line}\n" for block in paragraph for line in _lines(block))
        for paragraph in paragraphs(view)
    )


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Title() | Line():
            yield styled(block.text).text
        case Fields(values):
            for label, value in values.items():
                if value is not None:
                    yield f"{styled(label).text}: {styled(value).text}"
        case Table(columns, rows, title):
            if title:
                yield styled(title).text
            for row in (columns, *rows):
                yield "\t".join(styled(cell).text for cell in row)
        case Tree():
            for depth, cell in walk(block):
                is_ready = isinstance(cell, str) and cell.isprintable()
                yield f"{'  ' * depth}{cell if is_ready else styled(cell).text}"
        case Raw(text):
            if text:
                yield printable(text).removesuffix("\n")

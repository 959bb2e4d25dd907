"""The ERD in pixels: a box for each entity, and a curve for each relationship."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ods_engine.results.dashboard.erd import ErdPage
from ods_engine.results.erd import Entity, EntityColumn, Relationship

HEAD, ROW = 32, 22
#: Of one character, in the diagram's monospaced font.
_CHAR = 7.3
_MAX_CHARS, TYPE_CHARS = 44, 16
_ACROSS, _DOWN = 130, 28
#: A straight piece at each end of a curve, for the marks of its cardinality.
_STUB = 22


@dataclass
class Box:
    """An entity's rectangle, with the columns that it shows."""

    entity: Entity
    columns: list[EntityColumn]
    x: float = 0
    y: float = 0

    def __post_init__(self) -> None:
        rows = (
            len(cut(each.name)) + len(cut(each.data_type, TYPE_CHARS)) + 8 for each in self.columns
        )
        title = len(cut(self.entity.name)) + len(self.entity.kind) + 2
        self.width = round(max(20, title, *rows) * _CHAR) + 24
        self.hidden = len(self.entity.columns) - len(self.columns)
        self.height = HEAD + ROW * (len(self.columns) + bool(self.hidden)) + 6

    def level_of(self, column: str) -> float:
        """Gives the y of a column's row."""
        row = [each.name for each in self.columns].index(column)
        return self.y + HEAD + 3 + ROW * (row + 0.5)


@dataclass(frozen=True)
class Curve:
    """A relationship's line between two boxes."""

    #: Among the page's relationships.
    index: int
    relationship: Relationship
    path: str
    #: For each end: x, y, and 1 if the curve leaves to the right, else -1.
    ends: tuple[tuple[float, float, int], ...]
    middle: tuple[float, float]


def cut(text: str | None, most: int = _MAX_CHARS) -> str:
    """Shortens a text in its middle, since long names often differ only at their ends."""
    text = text or ""
    end = most // 2
    return text if len(text) <= most else f"{text[: most - end - 1]}…{text[-end:]}"


def draw(page: ErdPage, all_columns: bool) -> tuple[list[Box], list[Curve]]:
    """Lays out the page's entities as boxes, and its relationships as curves."""
    linked = defaultdict(set)
    for link in page.erd.relationships:
        linked[link.source].update(link.from_columns)
        linked[link.to].update(link.to_columns)

    def box_of(entity: Entity) -> Box:
        keys = {name for key in entity.unique_keys for name in key.columns} | linked[entity.id]
        shown = [c for c in entity.columns if all_columns or c.primary_key or c.name in keys]
        return Box(entity, sorted(shown, key=lambda column: not column.primary_key))

    entities = {entity.id: entity for entity in page.erd.entities}
    places = sorted(page.places, key=lambda place: (place.part, place.layer, place.order))
    boxes = {place.entity: box_of(entities[place.entity]) for place in places}
    parts = [
        [[boxes[each.entity] for each in layer] for _, layer in groupby(part, lambda p: p.layer)]
        for _, part in groupby(places, lambda place: place.part)
    ]
    _shelve([_stack(layers) for layers in parts])
    curves = [
        _curve(index, link, boxes[link.source], boxes[link.to])
        for index, link in enumerate(page.erd.relationships)
        if link.source in boxes and link.to in boxes
    ]
    return list(boxes.values()), curves


def _side(boxes: Iterable[Box]) -> float:
    """Of the square that they would fill."""
    return math.sqrt(sum((box.width + _ACROSS) * (box.height + _DOWN) for box in boxes))


def _stack(layers: Sequence[Sequence[Box]]) -> list[Box]:
    """Layers run from left to right. One that is too tall takes several columns."""
    boxes = [box for layer in layers for box in layer]
    tallest, x = max(760, _side(boxes)), 0.0
    for column in (column for layer in layers for column in _split(layer, tallest)):
        y = -sum(box.height + _DOWN for box in column) / 2
        for box in column:
            box.x, box.y = x, y
            y += box.height + _DOWN
        x += max(box.width for box in column) + _ACROSS
    return boxes


def _split(layer: Sequence[Box], tallest: float) -> Iterator[Sequence[Box]]:
    columns = math.ceil(sum(box.height + _DOWN for box in layer) / tallest)
    size = math.ceil(len(layer) / columns)
    return (layer[at : at + size] for at in range(0, len(layer), size))


def _shelve(parts: Sequence[Sequence[Box]]) -> None:
    """Puts the parts side by side, in rows."""
    widest = max(1100, 1.4 * _side(box for part in parts for box in part))
    x = y = bottom = 0.0
    for part in parts:
        top, width = min(box.y for box in part), max(box.x + box.width for box in part)
        if x and x + width > widest:
            x, y = 0, bottom + 2 * _DOWN
        for box in part:
            box.x, box.y = round(box.x + x), round(box.y + y - top)
            bottom = max(bottom, box.y + box.height)
        x += width + 2 * _DOWN


def _curve(index: int, link: Relationship, source: Box, to: Box) -> Curve:
    """Boxes that are one above the other are joined by a loop on their right."""
    out = -1 if to.x + to.width < source.x else 1
    into = -1 if source.x + source.width < to.x else 1
    x1, y1 = source.x + source.width * (out > 0), source.level_of(link.from_columns[0])
    x2, y2 = to.x + to.width * (into > 0), to.level_of(link.to_columns[0])
    start, end = x1 + out * _STUB, x2 + into * _STUB
    reach = 50 if out == into else abs(end - start) / 2
    pull1, pull2 = start + out * reach, end + into * reach
    return Curve(
        index,
        link,
        path=f"M{x1} {y1}H{start}C{pull1} {y1} {pull2} {y2} {end} {y2}H{x2}",
        ends=((x1, y1, out), (x2, y2, into)),
        middle=((start + 3 * pull1 + 3 * pull2 + end) / 8, (y1 + y2) / 2),
    )

"""Takes the column names that hold a var or a secret out of records and their history."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from ods_engine.hidden_names import HiddenNames
from ods_engine.planning.records import NodeRecord
from ods_engine.store import tables

#: The parts of a record that only add precision, and so can be left out.
_ANALYSIS = ("flow", "consumed", "parts", "derived")
#: Where a record or an event shows a column's name or type.
_SHOWN = ("columns", "message", "value")


def without_values(record: NodeRecord, names: HiddenNames) -> NodeRecord:
    """The record, less any analysis that names such a column. It then counts as a whole."""
    if not stand_ins_for(record, names):
        return record
    consumed = {key: replace(each, parts=None) for key, each in record.consumed.items()}
    update: dict[str, object] = {
        "columns": names.columns(record.columns),
        "consumed": consumed,
        "stamps": {},
    }
    if query := record.analysis.query:
        query = query.model_copy(update={"stamps": tuple(map(names.name, query.stamps))})
        update["analysis"] = record.analysis.model_copy(update={"query": query})
    return record.model_copy(update=update | dict.fromkeys(("flow", "parts", "derived")))


def stand_ins_for(record: NodeRecord, names: HiddenNames) -> dict[str, str]:
    """What must take the place of each name and type in the record that holds a value."""
    found = {name: names.name(name) for name in set(_column_names(record))}
    found |= {type_: names.type(type_) for type_ in {type_ for _, type_ in record.columns}}
    return {text: stand_in for text, stand_in in found.items() if stand_in != text}


def rewrite_history(connection: sa.Connection, stand_ins: Mapping[str, str]) -> None:
    """Puts the stand-ins into the results and journals of earlier runs."""
    if connection.dialect.name == "sqlite":
        # Otherwise the old text stays in the file's free space.
        connection.exec_driver_sql("pragma secure_delete = on")
    for text in sorted(stand_ins, key=len, reverse=True):
        for table in (tables.results, tables.events):
            holding = table.c.doc.contains(_escaped(text), autoescape=True)
            for row in connection.execute(sa.select(table).where(holding)).mappings().all():
                with suppress(ValueError):  # `ods state doctor` reports a damaged entry.
                    document = _rewritten(json.loads(row["doc"]), text, stand_ins[text])
                    same_row = (column == row[column.name] for column in table.primary_key)
                    connection.execute(table.update().where(*same_row), {"doc": _json(document)})


def _column_names(record: NodeRecord) -> Iterator[str]:
    yield from (name for name, _ in record.columns)
    yield from record.analysis.query.stamps if record.analysis.query else ()
    for parts in (record.parts, record.derived, *(each.parts for each in record.consumed.values())):
        yield from parts.columns if parts else ()
    if record.flow:
        yield from record.flow.columns
        for use in record.flow.uses.values():
            yield from (*use.columns, *use.captures)


def _rewritten(value: Any, text: str, stand_in: str, is_shown: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            key: _rewritten(item, text, stand_in, is_shown or key in _SHOWN)
            for key, item in value.items()
            if not (key in _ANALYSIS and _escaped(text) in _json(item))
        }
    if isinstance(value, list):
        return [_rewritten(item, text, stand_in, is_shown) for item in value]
    return value.replace(text, stand_in) if is_shown and isinstance(value, str) else value


def _json(value: object) -> str:
    """As pydantic writes it, since some queries search the text."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _escaped(text: str) -> str:
    return _json(text)[1:-1]

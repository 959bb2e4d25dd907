"""Reads when sources were last loaded, from their `loaded_at_field` or `loaded_at_query`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from ods_engine.project.artifacts import parse_time
from ods_engine.sql.names import TableName, relation_key
from ods_engine.utils.digests import digest
from ods_engine.warehouses import probes
from ods_engine.warehouses.probe_context import ProbeContext
from ods_engine.warehouses.probes import Answer


class LoadTimes:
    """Builds the load-time probes of some sources, which the caller sends."""

    def __init__(self, context: ProbeContext, names: Iterable[TableName]) -> None:
        self._context = context
        sources = context.state.project.sources_by_key
        self._sources = {
            name: source
            for name in names
            if (source := sources.get(relation_key(name))) and context.seen(name).exists
        }
        self._asked = self._probes(self._sources, filtered=True)
        self.probes = list(self._asked.values())

    def finish(self, answers: Sequence[Answer]) -> None:
        """Records the answers to `probes`, and asks again without a filter that matched no row."""
        blank = self._read(self._asked, answers)
        # A freshness filter can match no row, which says nothing about the rest.
        unfiltered = {
            name: probe
            for name, probe in self._probes(blank, filtered=False).items()
            if probe != self._asked[name] and not self._context.seen(name).signal
        }
        self._read(unfiltered, self._context.connection.ask([*unfiltered.values()]))

    def _probes(self, names: Iterable[TableName], *, filtered: bool) -> dict[TableName, str]:
        made = {
            name: probes.newest_row(
                self._sources[name], filtered=filtered, counts=self._counts(name)
            )
            for name in names
        }
        return {name: probe for name, probe in made.items() if probe}

    def _counts(self, name: TableName) -> bool:
        """Whether its version may rest on its load time."""
        return self._context.state.declared.is_append_only(self._sources[name])

    def _read(self, names: Iterable[TableName], answers: Sequence[Answer]) -> list[TableName]:
        """Returns the sources that gave no load time, though they may hold rows."""
        context, blank = self._context, []
        for name, answer in zip(names, answers, strict=True):
            label = context.state.project.label(self._sources[name])
            if rows := context.rows(answer, f"read when {label} was loaded"):
                count = rows.pop()[0] if self._counts(name) else None
                newest = rows[0][0] if rows else None
                if newest is None and count != "0":
                    blank.append(name)
                else:
                    context.update(name, loaded_at=_stamp(newest), loaded_rows=count)
        return blank


def _stamp(value: str | None) -> str:
    """Spelled as in sources.json, so that the two can be compared. Other values are hashed."""
    if value is None:
        return "none"
    with suppress(ValueError, OverflowError):
        return parse_time(value).isoformat()
    return digest(value)

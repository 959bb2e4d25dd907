"""What every part of an observer works with. A probe that fails leaves its answer unknown."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ods_engine.digests import has_stand_in
from ods_engine.hidden_names import HiddenNames
from ods_engine.planning.observations import Observation
from ods_engine.planning.world import World
from ods_engine.sql.names import TableName, relation_key
from ods_engine.warehouses.base import CatalogEntry, Warehouse
from ods_engine.warehouses.probes import Answer, Connection, Failure, Row

NO_LOAD_TIME = "if rows are only added to it, declare it append-only and give it a loaded_at_field"


@dataclass
class Inquiry:
    world: World
    connection: Connection
    #: None for an adapter that has no file of its own.
    warehouse: Warehouse | None
    #: A view's SQL and a table's rows can hold a var, so their digests are keyed.
    digest: Callable[..., str]
    warn: Callable[[str], None]
    #: None only where nothing that is seen will be kept.
    hidden: HiddenNames | None = None
    #: With the columns' real names, which probes need.
    entries: dict[TableName, CatalogEntry] = field(default_factory=dict)
    _failures: set[Failure] = field(default_factory=set)

    def rows(self, answer: Answer, purpose: str) -> list[Row] | None:
        if isinstance(answer, Failure):
            # A lost connection fails every probe in the same words.
            if answer not in self._failures:
                self.warn(f"couldn't {purpose}, so what depends on it is built: {answer.message}")
            self._failures.add(answer)
            return None
        return answer

    def seen(self, name: TableName) -> Observation:
        return self.world.observations[relation_key(name)]

    def note(self, name: TableName, seen: Observation) -> None:
        """Keeps an observation, with a stand-in for any column name that holds a value."""
        key = relation_key(name)
        if self.hidden is not None:
            if (record := self.world.records.get(key)) and has_stand_in(record.columns):
                self.hidden.remember(str(record.columns))
            if (columns := self.hidden.columns(seen.columns)) != seen.columns:
                seen = seen.model_copy(update={"columns": columns})
        self.world.observations[key] = seen

    def update(self, name: TableName, **fields: object) -> None:
        self.world.observations[relation_key(name)] = self.seen(name).model_copy(update=fields)

"""The state that the parts of an observer share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ods_engine.models.observations import Observation
from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.redaction import HiddenNames
from ods_engine.sql.names import TableName, relation_key
from ods_engine.utils.digests import has_stand_in
from ods_engine.warehouses.catalog import CatalogEntry, CatalogWarehouse
from ods_engine.warehouses.probes import Answer, Connection, ProbeFailure, Row

NO_LOAD_TIME = "if rows are only added to it, declare it append-only and give it a loaded_at_field"


@dataclass
class ProbeContext:
    """The connection that probes go to, and the `WarehouseState` that their answers go into."""

    state: WarehouseState
    connection: Connection
    #: None for an adapter that has no file of its own.
    warehouse: CatalogWarehouse | None
    #: A view's SQL and a table's rows can hold a var, so their digests are keyed.
    digest: Callable[..., str]
    warn: Callable[[str], None]
    #: None only where nothing that is seen will be kept.
    hidden: HiddenNames | None = None
    #: With the columns' real names, which probes need.
    entries: dict[TableName, CatalogEntry] = field(default_factory=dict)
    _failures: set[ProbeFailure] = field(default_factory=set)

    def rows(self, answer: Answer, purpose: str) -> list[Row] | None:
        """Returns an answer's rows. For a failure it warns, once, and returns None."""
        if isinstance(answer, ProbeFailure):
            # A lost connection fails every probe in the same words.
            if answer not in self._failures:
                self.warn(f"couldn't {purpose}, so what depends on it is built: {answer.message}")
            self._failures.add(answer)
            return None
        return answer

    def seen(self, name: TableName) -> Observation:
        """Returns the observation of a relation that has been looked up."""
        return self.state.observations[relation_key(name)]

    def note(self, name: TableName, seen: Observation) -> None:
        """Keeps an observation, with a stand-in for any column name that holds a value."""
        key = relation_key(name)
        if self.hidden is not None:
            if (record := self.state.records.get(key)) and has_stand_in(record.columns):
                self.hidden.remember(str(record.columns))
            if (columns := self.hidden.columns(seen.columns)) != seen.columns:
                seen = seen.model_copy(update={"columns": columns})
        self.state.observations[key] = seen

    def update(self, name: TableName, **fields: object) -> None:
        """Changes some fields of a relation's observation."""
        self.state.observations[relation_key(name)] = self.seen(name).model_copy(update=fields)

"""What a schema holds, and the probes that find it out."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ods_engine.models.table_schemas import FieldPath, TableConstraint
from ods_engine.warehouses.base import Columns, Warehouse
from ods_engine.warehouses.probes import Row

#: With more names than this, reading every table is cheaper than naming them.
_MAX_NAMED = 1000


@dataclass
class Contents:
    """Tables are keyed as the last part of a `TableName`."""

    database: str
    schema: str
    #: Every relation, with its name as the catalog spells it.
    names: dict[str, str] = field(default_factory=dict)
    #: Of at least the tables that were asked for.
    columns: dict[str, Columns] = field(default_factory=dict)
    constraints: defaultdict[str, list[TableConstraint]] = field(
        default_factory=lambda: defaultdict(list)
    )
    #: The nested fields that their column's type doesn't spell out.
    fields: defaultdict[str, list[tuple[FieldPath, str]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    #: Why nothing here can be believed.
    problem: str | None = None
    #: Why `constraints` and `fields` can't be.
    details_problem: str | None = None


class SchemaProbe(NamedTuple):
    probe: str
    read: Callable[[Contents, Sequence[Row]], None]
    is_detail: bool = False


class SchemaReader(ABC):
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse

    @abstractmethod
    def steps(self, database: str, schema: str, tables: Collection[str]) -> list[SchemaProbe]:
        """They list the schema and describe `tables`. Their number hardly grows with those."""

    def among(self, expression: str, tables: Collection[str]) -> str:
        """A condition that holds for at least these tables."""
        if len(tables) > _MAX_NAMED:
            return "true"
        return f"{expression} in ({self.warehouse.text_list(tables)})" if tables else "false"

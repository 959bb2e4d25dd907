"""Compares two tables in the warehouse. Only counts come back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from ods_engine.results.review import ColumnDiff, DataDiff
from ods_engine.warehouses.base import Warehouse
from ods_engine.warehouses.probes import Row

_NUMBER = re.compile(
    r"(u?(tiny|small|big|huge)?int(eger|\d+)?|(big)?numeric|decimal|number|real|float\d*"
    r"|double( precision)?)\s*(\([\d, ]*\))?",
    re.IGNORECASE,
)
#: Over one row for each key, or for each distinct row where there is no key.
_COUNTS = {
    "base_rows": "base_n",
    "rows": "head_n",
    "added_rows": "case when head_n > base_n then head_n - base_n else 0 end",
    "removed_rows": "case when base_n > head_n then base_n - head_n else 0 end",
}
_KEYED_COUNTS = {
    "base_duplicate_rows": "case when base_n > 1 then base_n else 0 end",
    "duplicate_rows": "case when head_n > 1 then head_n else 0 end",
}


@dataclass(frozen=True)
class TablePair:
    """The base's table and the head's, with the key that matches their rows."""

    #: As dbt spells the relations.
    base: str
    head: str
    #: Types by name, as the warehouse lists them.
    base_columns: Mapping[str, str]
    head_columns: Mapping[str, str]
    #: Columns that both have.
    key: Sequence[str]
    warehouse: Warehouse

    def query(self) -> str:
        """The SQL that counts the differences, in one row.

        It groups a union, where a join would lose null keys and multiply duplicate ones.
        """
        place = {name: f"c{index}" for index, name in enumerate(self._shared)}
        halves = [
            ", ".join(
                [f"{side} as is_head", *(f"{self._comparable(n)} as {c}" for n, c in place.items())]
            )
            + f" from {relation}"
            for side, relation in enumerate((self.base, self.head))
        ]
        flags = {f"d_{place[name]}": _differs(place[name]) for name in self._compared}
        groups = ", ".join(place[name] for name in self.key or self._shared)
        per_group = ["sum(1 - is_head) as base_n", "sum(is_head) as head_n"]
        per_group += (f"{flag} as {name}" for name, flag in flags.items())
        counts = list(self._counts.values())
        if self.key:
            counts += [f"case when 1 in ({', '.join(['0', *flags])}) then 1 else 0 end", *flags]
        totals = ", ".join(f"sum({count}) as n{index}" for index, count in enumerate(counts))
        return (
            f"select {totals} from (select {', '.join(per_group)} "
            f"from (select {halves[0]} union all select {halves[1]}) as both_sides"
            f"{f' group by {groups}' if groups else ''}) as by_key"
        )

    def read(self, node: str, name: str, row: Row | None) -> DataDiff:
        """Turns the query's row into a result. Without a row, only the columns are compared."""
        numbers = [int(str(cell or 0).partition(".")[0]) for cell in row or ()]
        names = [*self._counts, *(["changed_rows"] if self.key else [])]
        changed = dict(zip(self._compared, numbers[len(names) :], strict=False))
        columns = [
            ColumnDiff(
                name=column,
                base_type=self.base_columns.get(column),
                type=self.head_columns.get(column),
                changed_rows=changed.get(column),
            )
            for column in {**self.head_columns, **self.base_columns}
        ]
        return DataDiff(
            node=node,
            name=name,
            key=list(self.key),
            columns=[each for each in columns if each.changed_rows or each.base_type != each.type],
        ).model_copy(update=dict(zip(names, numbers, strict=False)))

    @property
    def _counts(self) -> dict[str, str]:
        return _COUNTS | (_KEYED_COUNTS if self.key else {})

    @cached_property
    def _shared(self) -> list[str]:
        return [name for name in self.head_columns if name in self.base_columns]

    @cached_property
    def _compared(self) -> list[str]:
        return [name for name in self._shared if self.key and name not in self.key]

    def _comparable(self, name: str) -> str:
        """Numbers by value. The rest as text, since not every type can be grouped or ordered."""
        column = exp.to_identifier(name, quoted=True).sql(self.warehouse.dialect)
        types = [self.base_columns[name], self.head_columns[name]]
        if all(_NUMBER.fullmatch(each) for each in types):
            return column
        return self.warehouse.comparable_sql(column, types)


def _differs(column: str) -> str:
    """1 where a key has one row on each side, and the values are not equal or both null."""
    is_matched = "count(*) = 2 and sum(is_head) = 1"
    is_different = f"count({column}) = 1 or min({column}) <> max({column})"
    return f"case when {is_matched} and ({is_different}) then 1 else 0 end"

"""Counts the nulls in some columns of a relation."""

from collections.abc import Sequence

from sqlglot import exp

from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Row


def null_rates_probe(relation: str, columns: Sequence[str], dialect: str, budget: int) -> str:
    """`relation` is spelled by dbt, and `columns` by the warehouse. It reads `budget` rows."""
    names = [exp.to_identifier(name, quoted=True).sql(dialect) for name in columns]
    counts = ", ".join(f"count({name}) as filled_{index}" for index, name in enumerate(names))
    sample = f"select {', '.join(names)} from {relation} limit {budget}"
    return probes.query(f"select count(*) as row_count, {counts} from ({sample}) as sampled")


def read_null_rates(row: Row, columns: Sequence[str]) -> tuple[int, dict[str, float]]:
    """How many rows were read, and the rates if there were any."""
    total, *filled = (float(cell or 0) for cell in row)
    pairs = zip(columns, filled, strict=True)
    return int(total), {name: round(1 - count / total, 6) for name, count in pairs if total}

"""Writes a query over some joins, and describes a table for someone who will query it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count

from sqlglot import exp

from ods_engine.features.agent.join_warnings import alternatives, join_warnings, rows_repeat
from ods_engine.features.agent.tables import JoinableTable, JoinStep
from ods_engine.results.agent import (
    DescribedColumn,
    JoinedTable,
    QueryJoin,
    QueryPlan,
    QueryTable,
    TableDescription,
)
from ods_engine.sql.columns.dialects import rules_for

#: PostgreSQL cuts a name at 63 bytes, which could make two the same.
_MAX_NAME_CHARS = 56

Selected = tuple[JoinableTable, str]
_UNLISTED = "it may have more columns than these: `dbt docs generate` lists them"


class QueryWriter:
    """Spells names and conditions in one dialect.

    Quotes every name, since any can be a keyword somewhere.
    """

    def __init__(self, dialect: str) -> None:
        self._dialect = dialect

    def quoted(self, name: str) -> str:
        """Quotes a name."""
        return exp.to_identifier(name, quoted=True).sql(self._dialect or None)

    def new_name(self, wish: str, taken: set[str]) -> str:
        """Makes a name that isn't in `taken`, and adds it.

        It is in the warehouse's own case, so that it can also be written without quotes.
        """
        plain = re.sub(r"\W", "_", wish, flags=re.ASCII)[:_MAX_NAME_CHARS].lower()
        names = (plain if n == 1 else f"{plain}_{n}" for n in count(1))
        name = next(name for name in names if name not in taken)
        taken.add(name)
        return self.quoted(rules_for(self._dialect).fold(name, quoted=False))

    def aliases(self, tables: Sequence[JoinableTable]) -> list[str]:
        """Gives each table an alias of its own."""
        taken: set[str] = set()
        return [self.new_name(table.name, taken) for table in tables]

    def conditions(self, step: JoinStep, start: str, end: str) -> list[str]:
        """Writes the equalities of one join, between two aliases."""
        return [f"{end}.{self.quoted(b)} = {start}.{self.quoted(a)}" for a, b in step.pairs]


def write_query(
    wanted: Sequence[JoinableTable],
    steps: Sequence[JoinStep],
    columns: Sequence[Selected],
    dialect: str,
) -> QueryPlan:
    """Writes the SQL that left-joins along `steps`, with its warnings."""
    writer, base = QueryWriter(dialect), wanted[0]
    tables = [base, *(step.end for step in steps)]
    aliases = dict(zip(tables, writer.aliases(tables), strict=True))

    def conditions(step: JoinStep) -> list[str]:
        return writer.conditions(step, aliases[step.start], aliases[step.end])

    joins = [
        QueryJoin(
            **step.about(),
            alias=aliases[step.end],
            relation=str(step.end.relation),
            other=step.start.dataset.name,
            with_alias=aliases[step.start],
            on=conditions(step),
            alternatives=[conditions(other) for other in alternatives(step, steps)],
        )
        for step in steps
    ]
    selected = _select_list(columns or _default_columns(wanted), aliases, writer)
    lines = ["select", ",\n".join(f"    {item}" for item in selected or [f"{aliases[base]}.*"])]
    lines.append(f"from {base.relation} as {aliases[base]}")
    for join in joins:
        lines.append(f"left join {join.relation} as {join.alias}")
        lines.append("    on " + "\n    and ".join(join.on))
    return QueryPlan(
        base=base.name,
        grain=base.grain,
        tables=[
            QueryTable(
                entity=table.dataset.name,
                alias=aliases[table],
                relation=str(table.relation),
                requested=table in wanted,
                rows_repeat=rows_repeat(table, steps),
            )
            for table in tables
        ],
        joins=joins,
        warnings=list(dict.fromkeys(join_warnings(wanted, steps))),
        sql="\n".join(lines),
    )


def _default_columns(wanted: Sequence[JoinableTable]) -> list[Selected]:
    """Each table's key, or all the columns of one that has none."""
    return [(table, name) for table in wanted for name in table.grain.columns or table.columns]


def _select_list(
    columns: Sequence[Selected], aliases: dict[JoinableTable, str], writer: QueryWriter
) -> list[str]:
    chosen = list(dict.fromkeys(columns))
    uses = Counter(name.lower() for _, name in chosen)
    taken = set(uses)
    items = []
    for table, name in chosen:
        item = f"{aliases[table]}.{writer.quoted(name)}"
        if uses[name.lower()] > 1:
            item += f" as {writer.new_name(f'{table.name}_{name}', taken)}"
        items.append(item)
    return items


def describe(table: JoinableTable, dialect: str) -> TableDescription:
    """Describes a table's grain, its columns and each join that it has."""
    grain, writer = table.grain, QueryWriter(dialect)
    references = [step for step in table.steps if step.is_reference]
    referring = {column for step in references for column in step.start_columns}

    def neighbour(step: JoinStep) -> JoinedTable:
        ours, theirs = writer.aliases([step.start, step.end])
        return JoinedTable(**step.about(), join_on=writer.conditions(step, ours, theirs))

    return TableDescription(
        **table.about(),
        columns=[
            DescribedColumn(
                name=column.name,
                type=column.data_type,
                description=column.description,
                never_null=column.not_null,
                primary_key=column.name in grain.columns,
                references_another_table=column.name in referring,
            )
            for column in table.columns.values()
        ],
        references=list(map(neighbour, references)),
        referenced_by=[neighbour(step) for step in table.steps if not step.is_reference],
        unique_keys=[list(k.columns) for k in table.known_keys if list(k.columns) != grain.columns],
        sample_query=f"select *\nfrom {table.relation}\nlimit 10" if table.relation else None,
        warnings=table.faults + ([] if table.dataset.columns else [_UNLISTED]),
    )

"""One table, for someone who will query it."""

from ods_engine.features.agent.query_writer import QueryWriter
from ods_engine.features.agent.tables import JoinableTable, JoinStep
from ods_engine.results.guide import DescribedColumn, Neighbour, TableDescription

_UNLISTED = "it may have more columns than these: `dbt docs generate` lists them"


def describe(table: JoinableTable, dialect: str) -> TableDescription:
    """Describes a table's grain, its columns and each join that it has."""
    grain, writer = table.grain, QueryWriter(dialect)
    references = [step for step in table.steps if step.is_reference]
    referring = {column for step in references for column in step.start_columns}

    def neighbour(step: JoinStep) -> Neighbour:
        ours, theirs = writer.aliases([step.start, step.end])
        return Neighbour(**step.about(), join_on=writer.conditions(step, ours, theirs))

    return TableDescription(
        **table.about(),
        columns=[
            DescribedColumn(
                **column._asdict(),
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

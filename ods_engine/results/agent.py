"""What the MCP tools return to an AI agent, where no command has the same result."""

from typing import Literal

from pydantic import Field

from ods_engine.results.base import Result
from ods_engine.results.lineage import LineageDocument, LineageSummary
from ods_engine.results.lookup import SearchHit

#: From the table that you have to the one that you join.
Cardinality = Literal["one-to-one", "many-to-one", "one-to-many", "unknown"]


class Answer(Result):
    """The base of a tool's result."""

    warnings: list[str] = []


class NodeCounts(Result):
    """How many nodes of each kind a project has."""

    models: int
    #: Part of `models`.
    python_models: int
    seeds: int
    snapshots: int
    sources: int
    data_tests: int
    unit_tests: int
    exposures: int


class ProjectSummary(Answer):
    """An overview of the project and of its artifacts."""

    project: str
    target_dir: str
    dbt_version: str
    adapter_type: str
    artifacts: str = "manifest.json"
    has_catalog: bool
    counts: NodeCounts
    lineage: LineageSummary
    uses_dbt_state: bool


class SearchReport(Answer):
    """The nodes and columns whose names match a query."""

    query: str
    hits: list[SearchHit]
    total: int


class LineageAnswer(LineageDocument, Answer):
    """A part of the lineage graph, as data and perhaps as a diagram."""

    #: The diagram, when one was asked for.
    rendered: str | None = None


class OpaqueNode(Result):
    """A node whose column lineage ODS can't read, and why."""

    id: str
    name: str
    kind: str
    reason: str
    diagnostics: list[str]
    #: Relations, or the names of ephemeral models.
    reads: list[str]
    #: Whether observed lineage stands in for it.
    observed: bool


class OpaqueReport(Answer):
    """Every node whose column lineage ODS can't read."""

    opaque: list[OpaqueNode]
    note: str = "Any change to what one of these reads counts as changing all of it."


class Grain(Result):
    """What one row of a table stands for."""

    #: Empty when no key is known.
    columns: list[str]
    basis: str | None
    statement: str


class ColumnAbout(Result):
    """A column's name, type and description."""

    name: str
    type: str | None
    description: str | None


class TableAbout(Result):
    """What a table is, how SQL names it, and its grain."""

    entity: str
    id: str
    kind: str
    description: str | None
    #: As SQL names it. None when there is no table to query.
    relation: str | None
    grain: Grain


class FoundTable(TableAbout):
    """A table that matches a search, with what matched."""

    matching_columns: list[ColumnAbout]
    matched_words: list[str]


class FoundData(Answer):
    """The tables that best match a search for data."""

    query: str
    results: list[FoundTable]
    total: int
    next: str = "Read the likeliest with ods_describe_entity, and join them with ods_plan_query."


class DescribedColumn(ColumnAbout):
    """A column, with its part in the table's keys."""

    primary_key: bool
    references_another_table: bool
    never_null: bool


class JoinAbout(Result):
    """How a table joins to another, and how that is known."""

    entity: str
    cardinality: Cardinality
    basis: str
    evidence: list[str]
    #: Whether a row can match several of `entity`.
    repeats_rows: bool


class JoinedTable(JoinAbout):
    """A table that the described one can be joined to."""

    #: All of them must hold.
    join_on: list[str]


class TableDescription(TableAbout, Answer):
    """One table's columns, keys and joins."""

    columns: list[DescribedColumn]
    references: list[JoinedTable]
    referenced_by: list[JoinedTable]
    #: Keys besides the grain.
    unique_keys: list[list[str]]
    sample_query: str | None


class QueryTable(Result):
    """One table of a planned query."""

    entity: str
    alias: str
    relation: str
    #: False for a table that only connects the others.
    requested: bool
    #: Whether one of its rows can be in the result more than once, which inflates its sums.
    rows_repeat: bool


class QueryJoin(JoinAbout):
    """One join of a planned query."""

    alias: str
    relation: str
    other: str = Field(alias="with")
    with_alias: str
    #: All of them must hold.
    on: list[str]
    #: Other known ways to join the same two tables.
    alternatives: list[list[str]]


class QueryPlan(Answer):
    """SQL that joins the requested tables, with what each join does to the rows."""

    base: str
    #: The base table's. It is the result's too, unless a join repeats rows.
    grain: Grain
    tables: list[QueryTable]
    joins: list[QueryJoin]
    sql: str
    next: str = (
        "Add filters and measures, and keep each join's conditions whole. Don't sum or count "
        "the columns of a table whose `rows_repeat` is true before you aggregate what repeats it."
    )


class SuggestedTest(Result):
    """A test that a column seems to lack, as YAML to paste."""

    model: str
    model_id: str
    column: str
    test: str
    reason: str
    #: To merge into `file`, which may be new.
    yaml: str
    file: str


class GapsReport(Answer):
    """The tests that the project seems to lack."""

    suggestions: list[SuggestedTest]
    total: int
    note: str = "These come from names and from how models join. None has been run on the data."

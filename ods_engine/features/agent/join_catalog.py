"""The answers that rest on keys and relationships."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from ods_engine.config.settings import Settings
from ods_engine.features.agent.composite_keys import guess_whole, make_keys_whole
from ods_engine.features.agent.join_paths import (
    NoRouteError,
    has_keyless_detour,
    join_again,
    route,
    shortcuts,
)
from ods_engine.features.agent.missing_tests import suggest_tests
from ods_engine.features.agent.query_writer import Selected, describe, write_query
from ods_engine.features.agent.table_search import DataIndex
from ods_engine.features.agent.tables import JoinableTable, JoinStep, tables_of
from ods_engine.features.erd.service import Erd
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.results.agent import (
    Answer,
    FoundData,
    GapsReport,
    QueryPlan,
    SuggestedTest,
    TableDescription,
)
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.wording import near_matches

SomeAnswer = TypeVar("SomeAnswer", bound=Answer)


class JoinCatalog(Erd):
    """An `Erd` over a graph that is already loaded, which also finds tables and joins them."""

    def __init__(self, settings: Settings, graph: LineageGraph, infer: bool) -> None:
        super().__init__(settings, infer=infer)
        self._graph = graph

    def find(self, query: str, limit: int) -> FoundData:
        """Ranks the tables against a question in plain words."""
        return self._with_warnings(self._index.find(query, limit))

    def describe(self, name: str) -> TableDescription:
        """Describes one table for someone who will query it."""
        return self._with_warnings(describe(self._table(name), self._graph.dialect))

    def plan_query(self, names: Sequence[str], columns: Sequence[str], infer: bool) -> QueryPlan:
        """Writes a query that joins the named tables. With `infer`, it may guess a join."""
        for dataset in map(self._graph.find, names):
            if dataset.node is not None and dataset.node.relation is None:
                raise OdsError(
                    ErrorCode.STATE_INPUT,
                    f"`{dataset.name}` has no table in the warehouse to query",
                    "use a model that reads it; ods_lineage lists them",
                )
        named = list(map(self._table, names))
        wanted = list(dict.fromkeys(named))
        steps = self._route(wanted, infer)
        notes = [] if infer else _hint_of_guess(self._route(wanted, infer=True))
        for table in (Counter(named) - Counter(wanted)).elements():
            if more := join_again(table, wanted[0], steps):
                steps += more
                wanted.append(more[-1].end)
            else:
                notes.append(f"`{table.name}` is named again, but no other way to join it is known")
        joined = [wanted[0], *(step.end for step in steps)]
        firsts = [table for table in wanted if table.occurrence == 1]
        selected = [
            (table, name)
            for text in columns
            for first, name in self._columns(text, firsts, joined)
            for table in joined
            if table.dataset is first.dataset
        ]
        plan = write_query(wanted, steps, selected, self._graph.dialect)
        return self._with_warnings(plan.model_copy(update={"warnings": notes + plan.warnings}))

    def test_gaps(self, model: str | None, limit: int) -> GapsReport:
        """Suggests tests for one model, or for all, the best founded first."""
        key = None if model is None else self._table(model).dataset.id
        found = [each for each in self._suggestions if key in (None, each.model_id)]
        return self._with_warnings(GapsReport(suggestions=found[:limit], total=len(found)))

    @cached_property
    def _tables(self) -> dict[str, JoinableTable]:
        tables = tables_of(self._entity_graph)
        make_keys_whole(tables.values())
        return tables

    @cached_property
    def _index(self) -> DataIndex:
        return DataIndex(self._tables.values())

    @cached_property
    def _suggestions(self) -> list[SuggestedTest]:
        return suggest_tests(self._entity_graph, self._tables)

    def _route(self, wanted: Sequence[JoinableTable], infer: bool) -> list[JoinStep]:
        """A guess serves only where the known joins lead nowhere, or take a detour on no key."""
        tables = self._tables.values()
        if not infer:
            return route(wanted, tables)
        with suppress(NoRouteError):
            if not has_keyless_detour(wanted, known := route(wanted, tables)):
                return list(map(guess_whole, known))
        return list(map(guess_whole, route(wanted, tables, shortcuts(wanted))))

    def _table(self, name: str) -> JoinableTable:
        return self._tables[self._entity_graph.find(name).id]

    def _columns(
        self, text: str, wanted: Sequence[JoinableTable], joined: Sequence[JoinableTable]
    ) -> list[Selected]:
        if text != "*" and not text.endswith(".*"):
            return [self._column(text, wanted, joined)]
        tables = wanted if text == "*" else [_among(joined, self._graph.find(text[:-2]), text)]
        if unlisted := next((table for table in tables if not table.columns), None):
            raise self._graph.no_such_column(unlisted.dataset, "*")
        return [(table, name) for table in tables for name in table.columns]

    def _column(
        self, text: str, wanted: Sequence[JoinableTable], joined: Sequence[JoinableTable]
    ) -> Selected:
        """`table.column`, or a column that only one of the wanted tables has."""
        graph = self._graph
        spelt = ((table, graph.spell(table.dataset, text)) for table in wanted)
        owners = [(table, name) for table, name in spelt if name in table.columns]
        if len(owners) == 1:
            return owners[0]
        if owners:
            names = " or ".join(f"{table.name}.{name}" for table, name in owners)
            raise OdsError(ErrorCode.UNKNOWN_NAME, f"`{text}` could be {names}", "name its table")
        if "." not in text:
            close = ", ".join(
                near_matches(text, {name for each in wanted for name in each.columns})
            )
            hint = f"did you mean {close}?" if close else "ods_describe_entity lists them"
            raise OdsError(ErrorCode.UNKNOWN_NAME, f"no table here has a column `{text}`", hint)
        dataset, name = graph.find_column(text)
        table = _among(joined, dataset, text)
        # Where nothing lists a table's columns, those that models read are known all the same.
        read = () if dataset.columns else graph.column_names(dataset)
        if name is None or name not in (*table.columns, *read):
            raise graph.no_such_column(dataset, str(name))
        return table, name

    def _with_warnings(self, answer: SomeAnswer) -> SomeAnswer:
        return answer.model_copy(update={"warnings": [*answer.warnings, *self._graph.warnings]})


def _hint_of_guess(guessed: Sequence[JoinStep]) -> list[str]:
    return [
        "these joins use columns that are no key, and may not be what you mean; "
        f"{step.evidence[0]}, and `infer: true` joins on those"
        for step in guessed
        if step.is_guess
    ][:1]


def _among(joined: Sequence[JoinableTable], dataset: Dataset, text: str) -> JoinableTable:
    for table in joined:
        if table.dataset.id == dataset.id:
            return table
    message = f"`{text}` is not from one of the joined tables"
    raise OdsError(ErrorCode.STATE_INPUT, message, f"add `{dataset.name}` to `entities`")

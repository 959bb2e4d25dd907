"""What an unsaved edit of one model does to its contract, to its readers and to the next build."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from ods_engine.features.ci.timings import estimate
from ods_engine.features.editing.unknown_names import Diagnostic
from ods_engine.features.editing.workspace import Query, Workspace, output_names
from ods_engine.lineage.changes import Difference, Retype, dataset_difference
from ods_engine.lineage.graph import Dataset
from ods_engine.lineage.impact import Cause, Risk
from ods_engine.lineage.impact.column_types import fits_contract
from ods_engine.lineage.impact.contracts import column_mismatches
from ods_engine.lineage.impact.declared_types import declared_types, promised_columns
from ods_engine.lineage.impact.report import bound_views
from ods_engine.project.source_map import CONFIG_CALL, Template
from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import TableColumn
from ods_engine.sql.normal_form import normal_form
from ods_engine.utils.durations import format_elapsed
from ods_engine.utils.splices import Span
from ods_engine.warehouses.registry import warehouse_for

#: The model's own contract has a check of its own, and the rest are no breaks.
_NO_BREAK = (Cause.UNKNOWN, Cause.UNKNOWN_ABOVE, Cause.OLD_ROWS)
_MAX_BREAKS = 20


class EditImpact:
    """Compares a model's text with the one that dbt parsed."""

    def __init__(self, workspace: Workspace, query: Query) -> None:
        self._workspace, self._query, self._node = workspace, query, query.node
        self._graph, self._saved = workspace.graph, workspace.graph.datasets[query.node.id]
        # A query that names an unknown column, or has no table yet, is still being typed.
        has_table = query.mentions.scopes or not query.node.parents
        self._names = output_names(query.mentions) if has_table else None

    def diagnostics(self) -> Iterator[Diagnostic]:
        """Yields what no longer matches its contract, and what the edit breaks."""
        if self._names is None:
            return
        yield from self._against_contract(self._names)
        if not (self._workspace.is_edited(self._node) and self._list_change):
            return
        analyser = self._workspace.index.analyser
        problems = analyser.analyse({self._node.id: self._list_change}).problems
        breaks = [
            each
            for each in problems
            if each.risk >= Risk.LATER and each.cause not in _NO_BREAK
            if (each.cause, each.node.id) != (Cause.CONTRACT, self._node.id)
        ]
        for each in breaks[:_MAX_BREAKS]:
            message = (
                f"This edit breaks {self._workspace.project.label(each.node)}: {each.message}."
            )
            found = Diagnostic(self._place(each.column), "breaks-downstream", message)
            yield found if each.risk is Risk.CERTAIN else found._replace(severity="warning")

    def cost(self, times: Mapping[str, int]) -> str:
        """Says what the next build will make again once the edit is saved, and for how long."""
        is_edited = self._workspace.is_edited(self._node)
        change = self._change() if is_edited else Difference("it is edited")
        if change is None:
            return "Saving rebuilds nothing"
        impact = self._workspace.index.analyser.analyse({self._node.id: change})
        graph, reached = impact.reach.graph, {self._node.id, *impact.reached}
        built = [
            d for d in graph.datasets.values() if d.id in reached and d.node and d.node.is_buildable
        ]
        built += bound_views(graph, built)
        time = estimate(times, (each.id for each in built))
        names = ", ".join(each.name for each in built[:3]) + (", …" if built[3:] else "")
        took = f"{'at least' if time.untimed else 'about'} {format_elapsed(time.ms)}"
        count = f"{len(built)} node{'s' * (len(built) != 1)}"
        what = f"Saving rebuilds {count}" if is_edited else f"An edit rebuilds up to {count}"
        return f"{what}, {took if time.timed else 'not timed yet'}: {names}"

    def _against_contract(self, names: list[str]) -> Iterator[Diagnostic]:
        graph = self._graph
        if not self._node.has_contract or self._workspace.index.is_introspective(self._node):
            return
        for each in column_mismatches(graph, self._saved, names):
            yield Diagnostic(self._place(each.column), "contract", f"{each.message}.")
        warehouse = warehouse_for(graph.project.adapter)
        for name, promised in promised_columns(self._node, graph.dialect).items():
            if (
                name in self._casts
                and fits_contract(promised, self._casts[name], warehouse) is False
            ):
                message = (
                    f"The contract has `{name}` as {promised}, and this is {self._casts[name]}."
                )
                yield Diagnostic(self._place(name), "contract", message)

    @cached_property
    def _casts(self) -> dict[str, str]:
        """The types that the edited query spells out."""
        columns = dict.fromkeys(self._names or ())
        now = replace(self._saved, node=None, sql=self._query.map.sql, columns=columns)
        return declared_types(now, self._graph.dialect)

    @cached_property
    def _list_change(self) -> Difference:
        """The columns that come, go or get another type. No other change can break a reader."""
        saved, change = self._saved, Difference()
        if saved.columns is None or saved.is_opaque or self._names is None or saved.kind != "model":
            return change
        for name in ({*saved.columns} - {*saved.stored_only}) ^ {*self._names}:
            change.mark(name, "added" if name in self._names else "removed")
        were = declared_types(replace(saved, node=None), self._graph.dialect)
        for name, kind in self._casts.items():
            if name in saved.columns and kind != were.get(name):
                change.retype(Retype(name, were.get(name) or saved.columns[name], kind))
        return change

    def _change(self) -> Difference | None:
        """All that the edit changes. None if it is only in layout or comments."""
        template, dialect = self._query.map.template, self._graph.dialect
        render = self._workspace.index.render
        saved, now = (render(self._node, each) for each in (Template(self._node.code), template))
        texts = [[normal_form(each.sql, dialect) for each in side] for side in (saved, now)]
        configs = [
            [t for t in s[0].template.jinja if CONFIG_CALL.match(t)] for s in (saved, now) if s
        ]
        if not saved or configs[0] != configs[1] or texts[0][1:] != texts[1][1:]:
            return Difference("its code changed")
        if texts[0] == texts[1]:
            return None
        return dataset_difference(self._version(saved[0].sql), self._version(now[0].sql), True)

    def _version(self, sql: str) -> Dataset:
        found = analyse(sql, self._graph.dialect, self._workspace.table_lookup(self._node))
        columns = dict.fromkeys(each.name for each in found.columns) or None
        return replace(self._saved, analysis=found, columns=columns, stored_only=(), sql=sql)

    def _place(self, column: str | None) -> Span:
        """At the column, or at the one that now has the place of a lost one."""
        outputs, before = self._query.mentions.outputs, list(self._saved.columns or ())
        lost = [name for name in before if name not in (self._names or ())]
        place = before.index(column if column in lost else lost[0]) if lost else len(outputs)
        named = [each for each in outputs if each.name == column]
        chosen = named or outputs[place:] or outputs[-1:]
        namers = (each.namer for each in chosen[:1])
        spans = [each for each in namers if each and not isinstance(each, TableColumn)]
        spans += reversed(self._query.mentions.stars)
        return self._query.map.place(spans[0]) if spans else (0, 0)

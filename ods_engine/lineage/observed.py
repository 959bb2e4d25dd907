"""Observed lineage: checks the analysis, and stands in for it where there is none."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.observed_file import Observed, ObservedEdge
from ods_engine.lineage.physical import PhysicalLineage
from ods_engine.results.lineage import (
    ComparedEdge,
    CompareReport,
    Comparison,
    LineageSummary,
    ModelComparison,
    RelationColumn,
)
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.columns.model import (
    Certainty,
    Derivation,
    Input,
    Kind,
    OutputColumn,
    QueryAnalysis,
    TableUse,
)
from ods_engine.sql.names import TableName, relation_key


class _Matcher:
    """Finds the project's datasets and columns under the names that the platform recorded."""

    def __init__(self, graph: LineageGraph, observed: Observed) -> None:
        self._graph = graph
        self._by_relation: defaultdict[TableName, list[Dataset]] = defaultdict(list)
        for dataset in sorted(graph.datasets.values(), key=lambda each: each.kind == "source"):
            if dataset.relation:
                self._by_relation[tuple(map(str.lower, dataset.relation))].append(dataset)
        self.spell = cache(self._spell)
        self.into: defaultdict[str, list[ObservedEdge]] = defaultdict(list)
        self.outside: set[TableName] = set()
        for edge in observed.edges:
            if (target := self.dataset(edge.target)) and target.kind != "external":
                self.into[target.id].append(edge)
            else:
                self.outside.add(edge.target)

    def dataset(self, name: TableName, reader: Dataset | None = None) -> Dataset | None:
        # An adapter with no database names a relation by its last two parts.
        matches = self._by_relation.get(name) or self._by_relation.get(name[-2:], [])
        declared = [each for each in matches if reader and each.id in reader.parents]
        return next(iter(declared or matches), None)

    def _spell(self, key: str | None, column: str) -> str:
        if key is None:
            return rules_for(self._graph.dialect).fold(column.strip('`"'), quoted=False)
        return self._graph.spell(self._graph.datasets[key], column)


def stitched(graph: LineageGraph, observed: Observed, trusted: bool) -> LineageGraph:
    """The graph with each opaque model's observed lineage filled in."""
    matcher = _Matcher(graph, observed)
    datasets, outside = dict(graph.datasets), {}
    for model in graph.queries:
        if not model.is_opaque or model.id not in matcher.into:
            continue
        inputs: defaultdict[str | None, set[Input]] = defaultdict(set)
        tables = set()
        for edge in matcher.into[model.id]:
            source = matcher.dataset(edge.source, model)
            name = relation_key(edge.source)
            key = source.id if source else f"relation.{name}"
            if source is None:
                outside[key] = Dataset(key, name, "external", edge.source)
            if edge.column:
                tables.add(key)
                output = edge.output and matcher.spell(model.id, edge.output)
                column = matcher.spell(source and source.id, edge.column)
                kind = Kind.TRANSFORMATION if output else Kind.FILTER
                inputs[output].add(Input(key, column, kind))
        if inputs:
            datasets[model.id] = replace(
                model,
                analysis=_observed_analysis(model, inputs, trusted),
                parents=tuple(dict.fromkeys([*model.parents, *sorted(tables)])),
                is_observed=True,
            )
    return replace(graph, datasets={**outside, **datasets})


def _observed_analysis(
    model: Dataset, inputs: dict[str | None, set[Input]], trusted: bool
) -> QueryAnalysis:
    # An export shows that a column was read. Only the SQL shows that it is named.
    known = {use.table: use for use in model.uses}
    seen = {item.table for items in inputs.values() for item in items}
    tables = sorted(seen if trusted else {*seen, *known})
    rows = Certainty.INFERRED if trusted else Certainty.UNKNOWN
    return QueryAnalysis(
        columns=tuple(
            OutputColumn(name, Derivation(tuple(sorted(inputs[name])), "", Certainty.INFERRED))
            for name in sorted(filter(None, inputs))
        ),
        rows=Derivation(tuple(sorted(inputs.get(None, ()))), "", rows),
        tables=tuple(known.get(table) or TableUse(table) for table in tables),
        notes=model.analysis.notes if model.analysis else (),
    )


def compare_report(
    graph: LineageGraph, observed: Observed, summary: LineageSummary
) -> CompareReport:
    """Scores the static graph against the observed lineage, model by model."""
    matcher, physical = _Matcher(graph, observed), PhysicalLineage(graph)
    models = [
        _compare(graph, model, matcher, physical)
        for model in sorted(graph.queries, key=lambda model: model.id)
        if not model.is_ephemeral
    ]
    totals = Comparison(
        models=models,
        matched=sum(model.matched for model in models),
        matched_indirect=sum(model.matched_indirect for model in models),
        missing=sum(len(model.missing) for model in models),
        unobserved=sum(len(model.unobserved) for model in models),
        outside_project=len(matcher.outside),
    )
    return CompareReport(
        summary=summary,
        warnings=list(graph.warnings),
        records=observed.records,
        skipped=observed.skipped,
        observed_between=observed.between,
        precision=_share(totals.matched, totals.unobserved),
        recall=_share(totals.matched + totals.matched_indirect, totals.missing),
        comparison=totals,
    )


_Link = tuple[TableName, str, str | None]


def _compare(
    graph: LineageGraph, model: Dataset, matcher: _Matcher, physical: PhysicalLineage
) -> ModelComparison:
    seen: set[_Link] = set()
    for edge in matcher.into.get(model.id, ()):
        if edge.column:
            source = matcher.dataset(edge.source, model)
            relation = tuple(source.address) if source else edge.source
            output = edge.output and matcher.spell(model.id, edge.output)
            seen.add((relation, matcher.spell(source and source.id, edge.column), output))
    if not seen or model.is_opaque:
        return ModelComparison(
            node=model.id, agreement="opaque_observed" if seen else "not_observed"
        )

    direct: set[_Link] = set()
    indirect: set[_Link] = set()
    for each in physical.edges_into(model):
        link = (tuple(graph.datasets[each.source].address), each.column, each.output)
        (direct if each.kind.is_direct else indirect).add(link)
    used = {link[:2] for link in direct | indirect}
    explained = {
        link
        for link in seen - direct
        if link in indirect
        or (*link[:2], None) in indirect
        or (link[2] is None and link[:2] in used)
    }
    missing, unobserved = seen - direct - explained, direct - seen
    return ModelComparison(
        node=model.id,
        agreement="misses" if missing else "covers" if unobserved else "agrees",
        matched=len(seen & direct),
        matched_indirect=len(explained),
        missing=_listed(missing),
        unobserved=_listed(unobserved),
        precision=_share(len(seen & direct), len(unobserved)),
        recall=_share(len(seen) - len(missing), len(missing)),
    )


def _listed(links: set[_Link]) -> list[ComparedEdge]:
    return [
        ComparedEdge(source=RelationColumn(relation=list(relation), column=column), output=output)
        for relation, column, output in sorted(links, key=lambda link: (*link[:2], link[2] or ""))
    ]


def _share(hits: int, misses: int) -> float | None:
    return hits / (hits + misses) if hits + misses else None

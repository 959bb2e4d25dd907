"""Who reads a node or a column, and what is derived from it."""

from collections.abc import Collection

from ods_engine.config.settings import Settings
from ods_engine.features.usage.readers import load_window
from ods_engine.features.usage.unused import NO_EVIDENCE
from ods_engine.lineage.changes import Difference
from ods_engine.lineage.graph import LineageGraph
from ods_engine.lineage.impact import owner_of
from ods_engine.lineage.propagation import propagate
from ods_engine.models.usage import ANYWHERE, MAYBE
from ods_engine.results.usage import UsageExposure, WhoReport
from ods_engine.utils.wording import listed


def who_report(settings: Settings, graph: LineageGraph, name: str, days: int) -> WhoReport:
    """Reports the readers of `MODEL[.COLUMN]` and of what is derived from it."""
    dataset, column = graph.find_column(name, optional=True)
    if column is not None and dataset.columns and column not in graph.column_names(dataset):
        raise graph.no_such_column(dataset, column)
    key = dataset.id
    change = Difference("any") if column is None else Difference(columns={column: "modified"})
    derived: dict[str, Collection[str] | None] = {
        node: None if found.rows else found.columns
        for node, found in propagate(graph, {key: change})[0].items()
        if found and node != key
    }
    window = load_window(settings, days, {key, *derived, ANYWHERE, MAYBE + key}, graph.project.name)
    evidence, downstream = window.evidence(), window.readers(derived)
    readers = window.readers({key: None if column is None else [column]})
    warnings = list(graph.warnings)
    if not evidence.sources:
        warnings.append(f"no usage data has been recorded; {NO_EVIDENCE}")
    elif evidence.covered_days and not window.covered_days().get(key):
        warnings.append(f"{dataset.name} was not in the project when the evidence was taken in")
    possible = {*window.reads.get(ANYWHERE, ()), *window.reads.get(MAYBE + key, ())}
    if possible := possible - {each.reader for each in readers}:
        warnings.append(f"{listed(sorted(possible), 5)} ran queries that may have read it too")
    return WhoReport(
        node=key,
        name=dataset.name,
        column=column,
        evidence=evidence,
        readers=readers,
        downstream=downstream,
        exposures=[
            UsageExposure(unique_id=node.id, name=node.name, owner=owner_of(node))
            for node in graph.project.of_kind("exposure")
            if not {key, *derived}.isdisjoint(node.parents)
        ],
        names={each.node: graph.datasets[each.node].name for each in (*readers, *downstream)},
        warnings=warnings,
    )

"""Changes to the columns of sources: those that wait, who reads them, and those before."""

from ods_engine.features.dashboard.node_status import node_link
from ods_engine.features.dashboard.view import HIDDEN_ERROR, View
from ods_engine.features.drift.schema_diff import summary
from ods_engine.features.drift.source_history import SourceHistory, load_source_history
from ods_engine.features.drift.versions import drift_of
from ods_engine.lineage.graph import LineageGraph
from ods_engine.models.table_schemas import TrackedSource
from ods_engine.results.dashboard.catalog import NodeLink
from ods_engine.results.dashboard.inputs import DriftPage, PastDrift, PendingDrift
from ods_engine.results.metadata import TableNote

CHANGES_SHOWN = 50


def drift_page(view: View) -> DriftPage:
    """Makes the Source drift page from what the store has recorded."""
    return view.cached("drift", lambda: _drift_page(view))


def _drift_page(view: View) -> DriftPage:
    known = load_source_history(view.settings, history=True) if view.database else SourceHistory()
    sources = [each.source for each in known.sources]
    problems = [(each.name, each.problem) for each in known.spaces]
    problems += [(each.name, each.problem) for each in sources]
    history = [
        PastDrift(
            source=_link(view, source),
            version=version.number,
            detected_at=version.detected_at,
            summary=summary(version.changes),
            changes=list(version.changes),
            pending=source.base is not None and version.number > source.base.number,
        )
        for _, source, versions in known.sources
        for version in versions
        if version.changes
    ]
    return DriftPage(
        tracked=sum(source.latest is not None for source in sources),
        pending=[_pending(view, source) for source in sources if source.base],
        not_inspected=[
            TableNote(name=name, why=view.local(why) or "`ods metadata status` says why")
            for name, why in problems
            if why
        ],
        history=sorted(history, key=lambda each: each.detected_at, reverse=True)[:CHANGES_SHOWN],
        warnings=known.warnings,
    )


def _link(view: View, source: TrackedSource) -> NodeLink:
    return NodeLink(id=source.id, name=source.name, href=node_link(view, source.id).href)


def _pending(view: View, source: TrackedSource) -> PendingDrift:
    drift = drift_of(source)
    readers = {
        change.column: _readers(view.graph, source.id, (change.within or change.column).lower())
        for change in drift.changes
        if change.column
    }
    if view.remote:
        relation = source.name if source.is_file else drift.relation
        problem = drift.problem and HIDDEN_ERROR
        drift = drift.model_copy(update={"relation": relation, "problem": problem})
    return PendingDrift(
        **dict(drift),
        href=_link(view, source).href,
        readers={name: [node_link(view, key) for key in keys] for name, keys in readers.items()},
    )


def _readers(graph: LineageGraph, source_id: str, column: str) -> list[str]:
    """A column that has gone has no edges, but SQL can still name it."""
    edges = graph.edges_from.get(source_id, {}).items()
    found = {edge.target for name, each in edges if name.lower() == column for edge in each}
    for reader in graph.readers.get(source_id, ()):
        named = {
            name.lower() for use in reader.uses if use.table == source_id for name in use.named
        }
        if reader.is_opaque or column in named:
            found.add(reader.id)
    return sorted(found)

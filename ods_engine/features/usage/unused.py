"""What nobody uses. Whatever might be used counts as used."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ods_engine.features.usage.readers import Window
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.hidden_reads import HiddenReadFinder, HiddenReads
from ods_engine.models.usage import ANYWHERE, EVERY_COLUMN, MAYBE, is_every
from ods_engine.project.node import Node, loaded_at
from ods_engine.results.usage import UnjudgedNode, UnusedNode, UnusedReport
from ods_engine.sql.columns.model import Certainty, ListUse
from ods_engine.utils.wording import listed
from ods_engine.warehouses.registry import warehouse_for

#: A dataset, and the columns of it that are used.
Use = tuple[str, Collection[str]]
NO_EVIDENCE = "run `ods usage sync`, or `ods usage import FILE`"


def unused_report(graph: LineageGraph, window: Window) -> UnusedReport:
    """Finds the nodes and columns on which no read, exposure or metric depends."""
    evidence = window.evidence()
    refusal = None
    if not evidence.covered_days:
        refusal = f"no day of the window is covered; {NO_EVIDENCE}, or raise --days"
    elif hidden := window.reads.get(ANYWHERE):
        refusal = (
            f"the warehouse didn't show what {listed(sorted(hidden), 5)} read; "
            "list them in usage.ignore_readers if that doesn't matter"
        )
    if refusal:
        return UnusedReport(evidence=evidence, warnings=[f"nothing is called unused: {refusal}"])

    covered = window.covered_days()
    used = _spread(graph, list(_first_uses(graph, window, covered)))
    nodes, columns, unjudged = [], [], []
    for dataset in sorted(graph.datasets.values(), key=lambda each: each.name):
        key, name = dataset.id, dataset.name
        if (
            dataset.node is None
            or dataset.mirrors
            or (covered.get(key) and is_every(used.get(key, ())))
        ):
            continue
        facts = {"node": key, "name": name, "kind": dataset.kind}
        if not covered.get(key):
            why = "it was not in the project when the evidence was taken in"
            unjudged.append(UnjudgedNode(node=key, name=name, why=why))
        elif key not in used:
            nodes.append(UnusedNode(**facts, columns=[], covered_days=len(covered[key])))
        elif dataset.columns is None:
            why = "it is used, but its columns are unknown: run `dbt docs generate`"
            unjudged.append(UnjudgedNode(node=key, name=name, why=why))
        elif idle := [each for each in dataset.columns if each.lower() not in used[key]]:
            columns.append(UnusedNode(**facts, columns=idle, covered_days=len(covered[key])))
    warnings = list(graph.warnings)
    if evidence.covered_days < evidence.days:
        missing = evidence.days - evidence.covered_days
        warnings.append(f"{missing} day(s) have no usage data, so these may still be in use")
    histories = (warehouse_for(source).query_history for source in evidence.sources)
    warnings += (history.caveat for history in histories if history and history.caveat)
    return UnusedReport(
        evidence=evidence, nodes=nodes, columns=columns, unjudged=unjudged, warnings=warnings
    )


def _first_uses(graph: LineageGraph, window: Window, covered: dict[str, set[int]]) -> Iterator[Use]:
    for key, readers in window.reads.items():
        for tally in (tally for tallies in readers.values() for tally in tallies):
            yield key.removeprefix(MAYBE), tally.columns
    # None of these says which columns it takes.
    for node in graph.project.of_kind("exposure", "operation", "function"):
        yield from ((parent, EVERY_COLUMN) for parent in node.parents)
    yield from _semantic_uses(graph)
    for dataset in graph.datasets.values():
        if dataset.node is not None and not covered.get(dataset.id):
            yield dataset.id, EVERY_COLUMN


def _semantic_uses(graph: LineageGraph) -> Iterator[Use]:
    """A metric can use any semantic model that joins to its own, and the time spine."""
    for model in graph.project.semantic_models:
        kinds = ("entities", "dimensions", "measures")
        parts = [part for kind in kinds for part in model.manifest_entry.get(kind) or ()]
        texts = [str(part.get("expr") or part.get("name")) for part in parts]
        for key in filter(graph.datasets.__contains__, model.parents):
            yield key, _named_in(texts, graph.column_names(graph.datasets[key]))
    for node in graph.project.of_kind("model") if graph.project.semantic_models else ():
        if node.manifest_entry.get("time_spine") or node.name == "metricflow_time_spine":
            yield node.id, EVERY_COLUMN


def _spread(graph: LineageGraph, uses: list[Use]) -> dict[str, set[str]]:
    """The used columns, in lower case, of each dataset that is used at all."""
    finder = HiddenReadFinder(graph.project, graph.dialect)
    # A hook is dbt's own query, but it can send the data anywhere.
    uses += ((each.id, EVERY_COLUMN) for each in graph.queries if finder.of(each.node).has_hook)
    used: dict[str, set[str]] = {}
    pending: set[str] = set()
    place = {key: index for index, key in enumerate(graph.datasets)}
    twins = _twins(graph)
    while uses or pending:
        uses += [(twin, columns) for key, columns in uses for twin in twins.get(key, ())]
        for key, columns in uses:
            names = {name.lower() for name in columns}
            if key in place and (key not in used or not names <= used[key]):
                used.setdefault(key, set()).update(names)
                pending.add(key)
        uses = []
        if pending:
            # Children first, so that most datasets are looked at once.
            pending.remove(key := max(pending, key=place.__getitem__))
            uses += _needs(graph, graph.datasets[key], used[key], finder)
    return used


def _twins(graph: LineageGraph) -> dict[str, list[str]]:
    """For each source, all that declare its table."""
    by_relation = defaultdict(list)
    for source in graph.project.of_kind("source"):
        by_relation[source.key or source.id].append(source.id)
    return {key: twins for twins in by_relation.values() for key in twins}


def _named_in(texts: Iterable[str], columns: Iterable[str]) -> list[str]:
    return list(filter(HiddenReads(text=" ".join(texts).lower()).may_mention, columns))


def _freshness_columns(graph: LineageGraph, source: Dataset, node: Node) -> list[str]:
    freshness = node.manifest_entry.get("freshness") or node.config.get("freshness") or {}
    texts = (*(loaded_at(node) or ())[1:], freshness.get("filter") or "")
    return _named_in(texts, graph.column_names(source))


def _needs(
    graph: LineageGraph, dataset: Dataset, used: set[str], finder: HiddenReadFinder
) -> Iterator[Use]:
    """What it takes to make these columns of a dataset, and its rows."""
    analysis, hidden = dataset.analysis, finder.of(dataset.node)
    if dataset.node is not None and dataset.kind == "source":
        yield dataset.id, _freshness_columns(graph, dataset, dataset.node)
    if dataset.mirrors:
        yield dataset.mirrors, used
        return
    if analysis is None:
        return
    # A change to any column of a snapshot can add a row. A config can name a key or a partition.
    own = filter(hidden.may_mention, graph.column_names(dataset) if hidden.text else ())
    yield dataset.id, EVERY_COLUMN if dataset.kind == "snapshot" else list(own)
    outputs = [each for each in analysis.columns if is_every(used) or each.name.lower() in used]
    parts = [analysis.rows, *(each.derivation for each in outputs)]
    is_opaque = any(part.certainty is Certainty.UNKNOWN for part in parts)
    tables = {use.table: use for use in analysis.tables}
    for parent in dataset.parents:
        use = tables.get(parent)
        is_unseen = use is None or is_opaque or hidden.queries or hidden.has_hook
        if is_unseen or (use and ListUse.WHOLE_ROW in use.list_uses):
            yield parent, EVERY_COLUMN
        else:
            names = graph.column_names(graph.datasets[parent]) if hidden.accumulates else ()
            yield parent, list(filter(hidden.may_mention, names))
    for part in parts:
        yield from ((table, [column]) for table, column, _ in part.inputs)

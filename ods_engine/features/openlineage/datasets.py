"""The datasets of one node in a run, from the SQL that ran and the columns that the run saw."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

from openlineage.client.serde import Serde

from ods_engine.features.openlineage.facets import DatasetFacets, storable
from ods_engine.features.openlineage.naming import Naming
from ods_engine.features.openlineage.node_snapshots import NodeSnapshot
from ods_engine.features.openlineage.size_limit import Json
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.lineage.graph_builder import GraphBuilder
from ods_engine.lineage.warehouse_columns import WarehouseColumns
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.dialects import Rules, rules_for
from ods_engine.sql.columns.model import TableColumns
from ods_engine.sql.names import TableName, relation_key

#: (name, type), as the warehouse spells them.
_Columns = tuple[tuple[str, str | None], ...]


class _RunColumns(WarehouseColumns):
    """Only what this run saw. The files in the target folder may be another target's."""

    def __init__(
        self,
        listings: Mapping[TableName, _Columns],
        resolved: Mapping[TableName, TableName],
        rules: Rules,
    ) -> None:
        self._listings = listings
        self._resolved = resolved
        self._rules = rules

    def of(self, node_id: str, relation: TableName | None) -> TableColumns | None:
        listed = self._listings.get(self._resolved.get(relation, relation)) if relation else None
        return {self._rules.fold(name, quoted=True): kind for name, kind in listed or ()} or None


class RunDatasets:
    """Makes the input and output datasets of a run's events, as JSON."""

    def __init__(self, project: Project, naming: Naming, indirect_in_fields: bool) -> None:
        self._project = project
        self._naming = naming
        self._indirect_in_fields = indirect_in_fields
        self._rules = rules_for(project.dialect)
        #: Columns worked out from SQL, for relations that the warehouse didn't describe.
        self._derived: dict[TableName, _Columns] = {}

    def graph(self, node: Node, snapshot: NodeSnapshot) -> LineageGraph:
        """Builds the lineage of a node and its parents alone, whatever the size of the project."""
        project = self._project
        family = [*project.inlined_ancestry(node), node]
        family.sort(key=lambda each: project.depth[each.id])
        nodes = {each.id: each for each in family}
        part = replace(project, nodes=nodes)
        sql = {node.id: snapshot.sql} if snapshot.sql else {}
        columns = self._columns(snapshot)
        graph = GraphBuilder(part, project.dialect, sql, columns, (), analyse).build()
        named = {key: self._named(each, snapshot) for key, each in graph.datasets.items()}
        return replace(graph, datasets=named)

    def inputs(self, graph: LineageGraph, node: Node) -> list[Json]:
        """Returns the datasets that a node reads, with their schemas."""
        if node.id not in graph.datasets:
            return []
        return [storable(each) for each in self._facets(graph).inputs(node.id)]

    def bare_output(self, graph: LineageGraph, node: Node) -> list[Json]:
        """Returns a node's output by name only, for when it has not been built."""
        if node.id not in graph.datasets:
            return []
        return [self._naming.of(graph.datasets[node.id])._asdict()]

    def built_output(self, graph: LineageGraph, node: Node, snapshot: NodeSnapshot) -> list[Json]:
        """Returns a built node's output with its facets. The warehouse's columns win over the
        SQL's.
        """
        if node.id not in graph.datasets:
            return []
        dataset = graph.datasets[node.id]
        seen = snapshot.relations.get(node.relation or ())
        if seen and seen.columns:
            columns = {self._rules.fold(name, quoted=True): kind for name, kind in seen.columns}
            analysis = dataset.analysis
            if analysis is not None:
                stored = tuple(column for column in analysis.columns if column.name in columns)
                analysis = replace(analysis, columns=stored)
            dataset = replace(dataset, columns=columns, analysis=analysis)
            graph = replace(graph, datasets={**graph.datasets, node.id: dataset})
        elif node.relation and dataset.columns:
            self._derived[node.relation] = tuple(dataset.columns.items())
        return [storable(self._facets(graph).output(node.id))]

    def tested(self, node: Node, snapshot: NodeSnapshot) -> Json:
        """Returns a tested dataset with its schema."""
        columns = self._columns(snapshot).of(node.id, node.relation)
        dataset = Dataset(node.id, node.name, node.kind, node.relation, node, columns)
        graph = LineageGraph(self._project, self._project.dialect, {node.id: dataset})
        schema = self._facets(graph).schema(dataset)
        facets = {"schema": Serde.to_dict(schema)} if schema else {}
        return storable({**self._naming.of(dataset)._asdict(), "facets": facets})

    def _facets(self, graph: LineageGraph) -> DatasetFacets:
        return DatasetFacets(graph, self._naming, self._indirect_in_fields)

    def _columns(self, snapshot: NodeSnapshot) -> WarehouseColumns:
        listings: dict[TableName, _Columns] = {
            name: seen.columns for name, seen in snapshot.relations.items() if seen.columns
        }
        return _RunColumns(ChainMap(listings, self._derived), snapshot.resolved, self._rules)

    def _named(self, dataset: Dataset, snapshot: NodeSnapshot) -> Dataset:
        """A table that the SQL spells out gets the name that it has in every other event."""
        if dataset.node is not None or dataset.relation is None:
            return dataset
        relation = snapshot.resolved.get(dataset.relation, dataset.relation)
        owner = self._project.by_key.get(relation_key(relation))
        kind = "source" if owner and owner.kind == "source" else dataset.kind
        return replace(dataset, relation=relation, node=owner, kind=kind)

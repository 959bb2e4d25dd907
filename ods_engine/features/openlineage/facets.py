"""A node's datasets with their schema and columnLineage facets, for any kind of event.

openlineage-python is slow to import, so import this module only where it is needed.
"""

from collections import defaultdict
from collections.abc import Iterable

from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import DatasetFacet
from openlineage.client.generated.column_lineage_dataset import (
    ColumnLineageDatasetFacet,
    Fields,
    InputField,
    Transformation,
)
from openlineage.client.generated.schema_dataset import SchemaDatasetFacet, SchemaDatasetFacetFields
from openlineage.client.serde import Serde

from ods_engine.features.openlineage.naming import DatasetName, Naming
from ods_engine.features.openlineage.size_limit import Json
from ods_engine.lineage.graph import Dataset, Edge, LineageGraph
from ods_engine.lineage.physical import PhysicalLineage
from ods_engine.sql.columns.model import Kind
from ods_engine.version import __version__

PRODUCER = f"pkg:pypi/ods-engine@{__version__}"
#: Marquez can't store a longer column name, and fails the whole event over one.
_MAX_COLUMN_CHARS = 255


class DatasetFacets:
    """Makes OpenLineage datasets from a lineage graph.

    Marquez drops a column edge unless both of its columns are in that event's schemas.

    So inputs carry their schema too, and a schema has every column that any edge names.
    """

    def __init__(
        self, graph: LineageGraph, naming: Naming, indirect_in_fields: bool = False
    ) -> None:
        self._graph = graph
        self._naming = naming
        self._indirect_in_fields = indirect_in_fields
        self._physical = PhysicalLineage(graph)

    def inputs(self, node_id: str) -> list[InputDataset]:
        """Returns the physical datasets that a node reads, with their schemas."""
        parents = self._physical.parents(self._graph.datasets[node_id])
        return [
            InputDataset(*name, facets=self._schema_only(parent))
            for name, parent in {self._naming.of(parent): parent for parent in parents}.items()
        ]

    def output(self, node_id: str) -> OutputDataset:
        """Returns the dataset that a node writes, with its schema and column lineage."""
        dataset = self._graph.datasets[node_id]
        facets = self._schema_only(dataset)
        if lineage := self.column_lineage(dataset):
            facets["columnLineage"] = lineage
        return OutputDataset(*self._naming.of(dataset), facets=facets)

    def schema(self, dataset: Dataset) -> SchemaDatasetFacet | None:
        """Makes a dataset's `schema` facet, or None if no column is known."""
        types = dataset.columns or {}
        fields = [
            SchemaDatasetFacetFields(name=name, type=types.get(name))
            for name in self._graph.column_names(dataset)
        ]
        return SchemaDatasetFacet(fields=fields, producer=PRODUCER) if fields else None

    def column_lineage(self, dataset: Dataset) -> ColumnLineageDatasetFacet | None:
        """Makes a dataset's `columnLineage` facet. None for an opaque model, which isn't guessed
        at.
        """
        if not dataset.is_query or dataset.analysis is None:
            return None
        if dataset.is_opaque and not dataset.is_observed:
            return None
        edges: defaultdict[str | None, list[Edge]] = defaultdict(list)
        for edge in self._physical.edges_into(dataset):
            edges[edge.output].append(edge)
        shared = edges[None] if self._indirect_in_fields else []
        return ColumnLineageDatasetFacet(
            fields={
                column.name: Fields(self._input_fields([*edges[column.name], *shared]))
                for column in dataset.analysis.columns
            },
            dataset=self._input_fields(edges[None]),
            producer=PRODUCER,
        )

    def _schema_only(self, dataset: Dataset) -> dict[str, DatasetFacet]:
        schema = self.schema(dataset)
        return {"schema": schema} if schema else {}

    def _input_fields(self, edges: Iterable[Edge]) -> list[InputField]:
        kinds: defaultdict[tuple[DatasetName, str], dict[Kind, None]] = defaultdict(dict)
        for edge in edges:
            kinds[self._naming.of(self._graph.datasets[edge.source]), edge.column][edge.kind] = None
        return [
            InputField(*name, column, transformations=[_transformation(kind) for kind in used])
            for (name, column), used in kinds.items()
        ]


def _transformation(kind: Kind) -> Transformation:
    return Transformation(type="DIRECT" if kind.is_direct else "INDIRECT", subtype=kind.name)


def storable(dataset: InputDataset | OutputDataset | Json) -> Json:
    """Converts a dataset to JSON, without what Marquez can't keep."""
    document = Serde.to_dict(dataset)
    facets = document["facets"]
    if schema := facets.get("schema"):
        # Marquez tells fields apart by name and type, and a missing type never equals another.
        fields = ({"type": "unknown"} | each for each in schema["fields"])
        schema["fields"] = [each for each in fields if _fits(each["name"])]
    if lineage := facets.get("columnLineage"):
        lineage["fields"] = {name: each for name, each in lineage["fields"].items() if _fits(name)}
        for each in lineage["fields"].values():
            each["inputFields"] = [used for used in each["inputFields"] if _fits(used["field"])]
    return document


def _fits(column: str) -> bool:
    return len(column) <= _MAX_COLUMN_CHARS

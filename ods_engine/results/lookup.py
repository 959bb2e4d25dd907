"""Answers about one name or one node of the lineage graph."""

from ods_engine.results.base import Result
from ods_engine.results.lineage import Confidence, EdgeKind, LineageNode, RelationColumn


class SearchHit(Result):
    """A node or a column whose name matches a search."""

    node: str
    #: None when the node itself matches.
    column: str | None
    label: str
    #: `column`, or the node's kind.
    kind: str


class QueryOutput(Result):
    """One column that a query gives, with its inputs."""

    name: str
    inputs: list[tuple[RelationColumn, EdgeKind]]
    confidence: Confidence


class JoinKeys(Result):
    """Columns that a join compares, pair by pair."""

    left: list[RelationColumn]
    right: list[RelationColumn]


class QueryLineage(Result):
    """What the analysis of one model's query found."""

    outputs: list[QueryOutput]
    row_inputs: list[tuple[RelationColumn, EdgeKind]]
    join_keys: list[JoinKeys]
    relations_read: list[list[str]]
    #: Those that it reads with `select *`.
    wildcard_relations: list[list[str]]
    confidence: Confidence
    opaque: bool
    diagnostics: list[str]


class NodeLookup(Result):
    """One node of the graph, with the analysis of its query."""

    node: LineageNode
    #: None for a seed or a source.
    lineage: QueryLineage | None

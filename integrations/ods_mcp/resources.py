"""The resources, and how a URI names one of them and a page of it."""

from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from mcp import types
from pydantic import BaseModel

from ods_engine.features.agent import AgentAnswers
from ods_mcp.arguments import MAX_TEXT_CHARS, unknown

JSON = "application/json"
_NODE = "ods://node/"
_PAGING = " For the next page of a long one, add `?cursor=` and its `page.next_cursor` to the URI."


class Resource(NamedTuple):
    """One MCP resource, and how to get its content."""

    name: str
    description: str
    answer: Callable[[AgentAnswers], BaseModel]
    #: Other than JSON, it is only the result's diagram.
    mime_type: str = JSON


_FIXED = {
    "ods://project/summary": Resource(
        "project-summary", "Versions, counts of nodes and lineage coverage.", AgentAnswers.summary
    ),
    "ods://erd": Resource(
        "erd", "Tables, keys and relationships as a diagram.", AgentAnswers.erd, "text/vnd.mermaid"
    ),
    "ods://lineage/graph": Resource(
        "lineage-graph", "Every node, and every edge between columns.", AgentAnswers.lineage
    ),
}
RESOURCES = [
    types.Resource(
        uri=uri, name=each.name, description=each.description + _PAGING, mime_type=each.mime_type
    )
    for uri, each in _FIXED.items()
]
NODE_TEMPLATE = types.ResourceTemplate(
    uri_template=_NODE + "{id}",
    name="node",
    description="The column lineage of one node, by its name or dbt unique id." + _PAGING,
    mime_type=JSON,
)


def find_resource(uri: str) -> Resource:
    """Finds the resource of a URI, which has no cursor."""
    if uri in _FIXED:
        return _FIXED[uri]
    if not uri.startswith(_NODE) or len(uri) > MAX_TEXT_CHARS:
        raise unknown("resource", uri, [*_FIXED, NODE_TEMPLATE.uri_template])
    name = unquote(uri.removeprefix(_NODE))
    return Resource(name, "", lambda answers: answers.node(name))

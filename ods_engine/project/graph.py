"""A dbt project as a graph of nodes, with its macros."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..utils.errors import ErrorCode, OdsError
from ..utils.wording import near_matches
from .node import Node, loaded_at

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True)
class Macro:
    """One macro, with its source code."""

    id: str
    name: str
    package: str
    code: str
    #: Its path inside its package.
    file: str = field(default="", compare=False)


@dataclass(frozen=True)
class Project:
    """A parsed dbt project: its nodes, its macros, and ways to look them up."""

    name: str
    adapter: str
    dialect: str
    dbt_version: str
    invocation_id: str | None
    #: Every node, source, unit test and exposure, parents first.
    nodes: Mapping[str, Node]
    macros: Mapping[str, Macro]
    depth: Mapping[str, int] = field(repr=False, compare=False)
    semantic_models: tuple[Node, ...] = ()
    #: The manifest's entry for each group, by its name.
    groups: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """By node id, the ids of the nodes that depend on it directly."""
        return children_of(self.nodes)

    @cached_property
    def graph(self) -> "nx.DiGraph[str]":
        """The dependencies as a networkx graph, with edges from parent to child."""
        import networkx as nx  # Slow to import, and a run needs only `children`.

        return nx.DiGraph(self.children)

    def of_kind(self, *kinds: str) -> list[Node]:
        """The nodes of these resource types, parents first."""
        return [node for node in self.nodes.values() if node.kind in kinds]

    def in_order(self, ids: Iterable[str]) -> list[Node]:
        """The nodes with these ids, parents first. Unknown ids are ignored."""
        wanted = set(ids)
        return [node for node in self.nodes.values() if node.id in wanted]

    @cached_property
    def buildable(self) -> list[Node]:
        """The nodes that dbt creates something for, parents first."""
        return [node for node in self.nodes.values() if node.is_buildable]

    @cached_property
    def functions(self) -> list[Node]:
        """Its functions, parents first."""
        return self.of_kind("function")

    @cached_property
    def run_hooks(self) -> list[str]:
        """The code of each `on-run-start` and `on-run-end` hook."""
        return [node.code for node in self.of_kind("operation") if node.code.strip()]

    @property
    def has_run_hooks(self) -> bool:
        """Whether it has an `on-run-start` or `on-run-end` hook."""
        return bool(self.run_hooks)

    @cached_property
    def by_key(self) -> dict[str, Node]:
        """The node of each relation. A seed that is also a source counts as the seed."""
        owners = [*self.of_kind("source"), *self.buildable]
        return {node.key: node for node in owners if node.key}

    @cached_property
    def fqn_part_counts(self) -> Counter[str]:
        """How often each package, folder and name occurs in the nodes' fqns."""
        return Counter(part for node in self.nodes.values() for part in node.fqn)

    @cached_property
    def table_names(self) -> set[str]:
        """The last part of the name of every relation in the project."""
        return {node.relation[-1] for node in self.by_key.values() if node.relation}

    @cached_property
    def sources_by_key(self) -> dict[str, Node]:
        """The source of each relation. Of several, one that has a load time wins."""
        sources = sorted(self.of_kind("source"), key=lambda node: loaded_at(node) is not None)
        return {node.key: node for node in sources if node.key}

    def descendants(self, ids: Iterable[str]) -> set[str]:
        """The ids of every node downstream of these, at any distance."""
        found: set[str] = set()
        pending = list(ids)
        while pending:
            new = set(self.children.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found

    def real_parents(self, node: Node) -> list[Node]:
        """Its parents, with each ephemeral replaced by the ephemeral's own."""
        return [parent for parent in self.inlined_ancestry(node) if not parent.is_ephemeral]

    def inlined_ancestry(self, node: Node) -> list[Node]:
        """Its parents, and the parents of each ephemeral among them, in turn."""
        found: dict[str, Node] = {}
        pending = list(node.parents)
        while pending:
            parent = self.nodes.get(pending.pop())
            if parent is not None and parent.id not in found:
                found[parent.id] = parent
                if parent.is_ephemeral:
                    pending += parent.parents
        return sorted(found.values(), key=lambda parent: parent.id)

    def label(self, node: Node) -> str:
        """A name for people. A generic test is named by what it tests, without its arguments."""
        if node.kind == "source":
            return f"{node.source_name}.{node.name}"
        if node.kind == "model" and node.version is not None:
            return f"{node.name}.v{node.version}"
        generic = node.test_metadata
        if not generic:
            return node.name
        subject = self.nodes.get(node.attached_node or next(iter(node.parents), ""))
        place = [self.label(subject)] if subject else []
        column = node.column_name
        if isinstance(column, str) and column.strip('"`').replace(" ", "_").isidentifier():
            place.append(column.strip('"`'))
        return f"{generic.get('name')} on {'.'.join(place)}" if place else str(generic.get("name"))

    def identify(self, key: str) -> tuple[str, str]:
        """(id, label) of whatever an input's key stands for."""
        called = (each for each in self.functions if key == f"function:{each.function_name}")
        node = self.by_key.get(key) or next(called, None)
        return (node.id, self.label(node)) if node else (key, key.replace(":", " "))

    def find(self, name: str, among: Iterable[Node] | None = None) -> Node:
        """The one node with this id, name or label."""
        nodes = list(self.buildable if among is None else among)
        matches = [node for node in nodes if name in (node.id, self.label(node), node.public_id)]
        matches = matches or [node for node in nodes if node.name == name]
        if len(matches) == 1:
            return matches[0]
        if matches:
            ids = ", ".join(node.public_id for node in matches)
            raise OdsError(
                ErrorCode.UNKNOWN_NAME, f"`{name}` names several nodes: {ids}", "use one of the ids"
            )
        close = near_matches(name, [self.label(node) for node in nodes])
        raise OdsError(
            ErrorCode.UNKNOWN_NAME,
            f"the project has no node `{name}`",
            f"did you mean {', '.join(close)}?" if close else "`ods state plan` lists the nodes",
        )


def children_of(nodes: Mapping[str, Node]) -> dict[str, list[str]]:
    """By node id, the ids of its children among these nodes."""
    children: dict[str, list[str]] = {node_id: [] for node_id in nodes}
    for node in nodes.values():
        for parent in node.parents:
            children.get(parent, []).append(node.id)
    return children

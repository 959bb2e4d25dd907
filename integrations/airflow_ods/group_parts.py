"""Gathers steps into parts that different workers can build."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

import networkx as nx

from airflow_ods.layout import SplitBy
from ods_engine.toolkit import Node, Project

_JOIN = "__"


def split(
    project: Project, steps: "nx.DiGraph[str]", members: Mapping[str, list[str]], by: SplitBy
) -> tuple["nx.DiGraph[str]", dict[str, list[str]]]:
    """The graph of the parts, and the nodes of each. Parts that need each other are merged."""
    nodes = [project.nodes[key] for key in steps]
    sources = [node.id for node in nodes if node.kind == "source"]
    tests = [node.id for node in nodes if node.is_test]
    part = {n.id: _label(project, n, by) for n in nodes if n.kind != "source" and not n.is_test}
    part = _without_cycles(steps, part)
    for source in sources:
        readers = {part[reader] for reader in steps.succ[source] if reader in part}
        part[source] = readers.pop() if len(readers) == 1 else "source_tests"
    order = _quotient(steps, part)
    for test in tests:
        # It joins the part that comes last of those it reads, if one does.
        read = sorted({part[parent] for parent in steps.pred[test]})
        last = (p for p in read if all(nx.has_path(order, other, p) for other in read))
        part[test] = next(last, _JOIN.join([*read, "tests"]))
    part = _without_cycles(steps, part)
    gathered: dict[str, list[str]] = defaultdict(list)
    for key, name in part.items():
        gathered[name] += members[key]
    return _quotient(steps, part), gathered


def _label(project: Project, node: Node, by: SplitBy) -> str:
    if by == "group":
        return str(node.group or node.config.get("group") or "ungrouped")
    if by == "tag":
        return "-".join(sorted(set(node.tags))) or "untagged"
    if (package := node.package_name) != project.name:
        return str(package)
    folders = PurePosixPath(node.file).parts[:-1]
    return folders[:2][-1] if folders else project.name


def _quotient(steps: "nx.DiGraph[str]", part: Mapping[str, str]) -> "nx.DiGraph[str]":
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(part.values())
    graph.add_edges_from(
        (part[parent], part[child])
        for parent, child in steps.edges
        if parent in part and child in part and part[parent] != part[child]
    )
    return graph


def _without_cycles(steps: "nx.DiGraph[str]", part: dict[str, str]) -> dict[str, str]:
    # A merged name can equal another part's, which joins that part too and may close a new cycle.
    while not nx.is_directed_acyclic_graph(graph := _quotient(steps, part)):
        rings = nx.strongly_connected_components(graph)
        merged = {name: _JOIN.join(sorted(ring)) for ring in rings for name in ring}
        part = {key: merged[name] for key, name in part.items()}
    return part

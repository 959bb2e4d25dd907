"""Arranges a directed graph in layers, with few crossings. The same graph gets the same answer."""

import json
import logging
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx

log = logging.getLogger(__name__)

PATIENCE_SECS = 20
#: Up to so many edges, what fast-sugiyama is asked for. Its finer steps grow faster than the graph.
_EFFORTS: tuple[tuple[int, dict[str, Any]], ...] = (
    (300, {"ranking_type": "minimize", "transpose": True}),
    (2500, {"ranking_type": "minimize", "transpose": False}),
    (20_000, {"ranking_type": "up", "transpose": False}),
)
# In a process of its own: a panic in fast-sugiyama aborts the interpreter, and it holds the GIL.
_PROGRAM = """
import json, sys
sys.path[:], parts, options = json.load(sys.stdin)
from fast_sugiyama import from_edges
print(json.dumps([from_edges(edges, check_layout=False, **options)[0][0] for edges in parts]))
"""

#: By node: what orders its layer among the others, and itself within its layer.
_Ranks = dict[int, tuple[float, float]]


class NodePosition(NamedTuple):
    """Where one node is drawn."""

    #: Which connected part it is in. The largest is 0.
    part: int
    #: From 0 in each part. An edge goes to a later layer, unless it closes a loop.
    layer: int
    #: Its place in that layer of that part, from 0.
    order: int


def arrange(nodes: Iterable[str], edges: Iterable[tuple[str, str]]) -> dict[str, NodePosition]:
    """Gives each node its position.

    Loops, repeated edges and nodes without edges are fine. Edges to other nodes are ignored.
    """
    names = sorted(set(nodes))
    number = {name: index for index, name in enumerate(names)}
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(names)))
    known = {(number[one], number[other]) for one, other in edges if {one, other} <= number.keys()}
    graph.add_edges_from(sorted(known))
    _break_loops(graph)
    parts = sorted(map(sorted, nx.weakly_connected_components(graph)), key=lambda p: (-len(p), p))
    ranks = _by_sugiyama(graph, [part for part in parts if len(part) > 1]) or _plainly(graph)

    spots = {}
    for index, part in enumerate(parts):
        ranked = sorted((*ranks.get(node, (0, 0)), node) for node in part)
        layers = {level: at for at, level in enumerate(dict.fromkeys(each[0] for each in ranked))}
        filled: Counter[float] = Counter()
        for level, _, node in ranked:
            spots[names[node]] = NodePosition(index, layers[level], filled[level])
            filled[level] += 1
    return spots


def _break_loops(graph: "nx.DiGraph[int]") -> None:
    finished = {node: at for at, node in enumerate(nx.dfs_postorder_nodes(graph))}
    graph.remove_edges_from([(a, b) for a, b in graph.edges if finished[a] <= finished[b]])


def _by_sugiyama(graph: "nx.DiGraph[int]", parts: Sequence[Sequence[int]]) -> _Ranks | None:
    options = next((options for most, options in _EFFORTS if len(graph.edges) <= most), None)
    # A program that embeds Python can give itself as the executable.
    is_python = Path(sys.executable or "").name.lower().startswith(("python", "pypy"))
    if not parts or options is None or not is_python:
        return None
    # Each part goes alone, numbered from 0. Otherwise a bend in an edge can get a node's number.
    number = {node: index for part in parts for index, node in enumerate(part)}
    edges = [[(number[a], number[b]) for a, b in graph.edges(part)] for part in parts]
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _PROGRAM],
            input=json.dumps([[*map(str, sys.path)], edges, options]).encode(),
            capture_output=True,
            timeout=PATIENCE_SECS,
            check=True,
        )
        ranks: _Ranks = {
            part[index]: (-y, x)
            for part, points in zip(parts, json.loads(done.stdout), strict=True)
            for index, (x, y) in points
            if index < len(part)
        }
        if any(ranks[a][0] >= ranks[b][0] for a, b in graph.edges):
            raise ValueError("an edge runs backwards")
    except (OSError, ValueError, KeyError, subprocess.SubprocessError) as error:
        log.warning("the graph gets a plain layout: fast-sugiyama gave %s", type(error).__name__)
        return None
    return ranks


def _plainly(graph: "nx.DiGraph[int]") -> _Ranks:
    """Each node goes in the first layer that it can, near the middle of its parents."""
    ranks: _Ranks = {}

    def middle(node: int) -> tuple[float, int]:
        above = [ranks[parent][1] for parent in graph.pred[node]]
        return sum(above) / max(len(above), 1), node

    for layer, members in enumerate(nx.topological_generations(graph)):
        for order, node in enumerate(sorted(members, key=middle)):
            ranks[node] = (layer, (order + 0.5) / len(members))
    return ranks

"""Chooses the joins that connect some tables."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import permutations

import networkx as nx

from ods_engine.features.agent.tables import JoinableTable, JoinStep
from ods_engine.utils.errors import ErrorCode, OdsError

#: Two trusted joins beat one that the project merely makes, and a guess is the last resort.
_COSTS = {"declared": 10, "tested": 10, "joined": 25, "inferred": 100_000}
#: For repeating rows on a detour. Tables that both refer to a third are seldom related by it.
_DETOUR_COST = 40
#: Less than a detour through one table that repeats rows on the way in and on the way out.
_SHORTCUT_COST = 99
_MAX_SPARE_STEPS = 3


class NoRouteError(OdsError):
    """No known relationship connects the tables."""


def ways(start: JoinableTable, end: JoinableTable) -> list[JoinStep]:
    """Lists the direct joins from one table to another, the best first."""
    return sorted(
        (step for step in start.steps if step.end.dataset is end.dataset),
        key=lambda s: (_COSTS[s.basis], s.repeats_start, s.repeats_end, -len(s.evidence), s.pairs),
    )


def leading_to(table: JoinableTable, steps: Sequence[JoinStep]) -> list[JoinStep]:
    """The steps between the base and this table, last first."""
    path = []
    for step in reversed(steps):
        if step.end is table:
            path.append(step)
            table = step.start
    return path


def is_taken(step: JoinStep, steps: Sequence[JoinStep]) -> bool:
    """Whether one of `steps` has its conditions, in either direction."""
    ours = [s for s in steps if s.start is step.start]
    ours += (s.back for s in steps if s.end is step.start)
    return any(s.end.dataset is step.end.dataset and {*step.pairs} <= {*s.pairs} for s in ours)


def spare_paths(
    table: JoinableTable, base: JoinableTable, steps: Sequence[JoinStep]
) -> list[list[JoinStep]]:
    """The known ways from a plan's tables to `table` that it doesn't take, the best first.

    Each is one join, or a few look-ups through tables that the plan lacks.
    """
    joined = [base, *(step.end for step in steps)]
    held = {each.dataset.id for each in joined}
    paths = [[s] for start in joined for s in start.steps if not is_taken(s, steps)]
    found: list[list[JoinStep]] = []
    for _ in range(_MAX_SPARE_STEPS):
        found += (path for path in paths if path[-1].end.dataset is table.dataset)
        paths = [
            [*path, step]
            for path in paths
            if _is_lookup(path[-1]) and path[-1].end.dataset.id not in held
            for step in path[-1].end.steps
            if _is_lookup(step) and all(step.end is not each.end for each in path)
        ]
    return sorted(
        (path for path in found if not path[0].is_guess),
        key=lambda path: sum(_COSTS[step.basis] + step.repeats_start for step in path),
    )


def join_again(
    table: JoinableTable, base: JoinableTable, steps: Sequence[JoinStep]
) -> list[JoinStep]:
    """Gives the steps to one more occurrence of a table of the plan.

    Empty if there is no other way.
    """
    paths = spare_paths(table, base, steps)
    if not paths:
        return []
    held = sum(each.dataset is table.dataset for each in (base, *(step.end for step in steps)))
    *before, last = paths[0]
    return [*before, replace(last, end=table.again(held + 1))]


def has_keyless_detour(wanted: Sequence[JoinableTable], steps: Iterable[JoinStep]) -> bool:
    """Says whether the steps pass through another table on columns that are no key."""
    return any(s.cardinality == "unknown" and not {s.start, s.end} <= {*wanted} for s in steps)


def shortcuts(wanted: Sequence[JoinableTable]) -> list[JoinStep]:
    """Guesses, both ways, wherever one of these tables has all the columns of another's key."""
    found: list[JoinStep] = []
    for start, end in permutations(wanted, 2):
        keys = (key.columns for key in end.known_keys if [*map(str.lower, key.columns)] != ["id"])
        if key := next((key for key in keys if start.columns.keys() >= set(key)), None):
            pairs = tuple((name, name) for name in key)
            why = (f"`{start.name}` has the columns of the key of `{end.name}`",)
            step = JoinStep(start, end, pairs, "inferred", why, is_reference=True)
            found += (step, step.back)
    return found


def route(
    wanted: Sequence[JoinableTable],
    tables: Iterable[JoinableTable],
    guesses: Iterable[JoinStep] = (),
) -> list[JoinStep]:
    """Finds the cheapest joins that connect `wanted`, as a tree from the first.

    Each step starts at a table that is already joined.
    """
    graph = _graph(tables, wanted)
    for guess in guesses:
        if not graph.has_edge(guess.start, guess.end):
            graph.add_edge(guess.start, guess.end, step=guess, weight=_SHORTCUT_COST)
    joined, pending, steps = [wanted[0]], list(wanted[1:]), []
    while pending:
        costs, paths = nx.multi_source_dijkstra(graph, joined)
        assert isinstance(costs, dict) and isinstance(paths, dict)
        reached = [table for table in pending if table in costs]
        if not reached:
            raise _no_route(pending[0], joined)
        for start, end in nx.utils.pairwise(paths[min(reached, key=costs.__getitem__)]):
            steps.append(graph.edges[start, end]["step"])
            joined.append(end)
        pending = [table for table in pending if table not in joined]
    return steps


def _graph(
    tables: Iterable[JoinableTable], wanted: Collection[JoinableTable]
) -> "nx.DiGraph[JoinableTable]":
    graph: nx.DiGraph[JoinableTable] = nx.DiGraph()
    graph.add_nodes_from(wanted)
    for start in (table for table in tables if table.relation):
        for end in dict.fromkeys(step.end for step in start.steps):
            if end.relation and end is not start:
                step = ways(start, end)[0]
                is_detour = start not in wanted or end not in wanted
                repeating = _DETOUR_COST if is_detour else 1
                cost = _COSTS[step.basis] + step.repeats_start * repeating
                graph.add_edge(start, end, step=step, weight=cost)
    return graph


def _is_lookup(step: JoinStep) -> bool:
    is_known = step.is_reference and not step.is_guess
    return is_known and bool(step.end.relation) and not step.repeats_start


def _no_route(table: JoinableTable, joined: Sequence[JoinableTable]) -> OdsError:
    names = ", ".join(f"`{each.name}`" for each in joined)
    return NoRouteError(
        ErrorCode.STATE_INPUT,
        f"no known relationship leads from {names} to `{table.name}`",
        next((fault for each in (*joined, table) for fault in each.faults), None)
        or "add a `relationships` test, or choose other tables",
    )

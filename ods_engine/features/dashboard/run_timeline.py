"""When a run's nodes and tests were running."""

import heapq
from collections.abc import Iterable

from ods_engine.features.dashboard.journal import JournalRead
from ods_engine.features.dashboard.progress import progress
from ods_engine.features.dashboard.run_items import offset_ms
from ods_engine.results.dashboard.runs import RunNode, Span, TimelineBar

#: Gaps between tests are closed when they are a smaller part of the run than this.
_LEAST_GAP = 0.002


def bars(nodes: Iterable[RunNode], span_ms: int) -> list[TimelineBar]:
    """Makes a bar for each node that ran.

    Each goes in the first free lane, so there are as many as ever ran at once.
    """
    found: list[TimelineBar] = []
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    timed = ((node.start_offset_ms, node) for node in nodes if node.start_offset_ms is not None)
    for start, node in sorted(timed, key=lambda pair: pair[0]):
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lane = heapq.heappop(free) if free else len(busy)
        end = max(start, span_ms if node.end_offset_ms is None else node.end_offset_ms)
        heapq.heappush(busy, (end, lane))
        found.append(
            TimelineBar(
                node=node.node,
                name=node.name,
                kind=node.kind,
                built=node.status == "success",
                status=node.status,
                status_label=node.status_label,
                start_offset_ms=start,
                end_offset_ms=end,
                lane=lane,
            )
        )
    return found


def testing(reading: JournalRead, span_ms: int) -> list[Span]:
    """Gives the spans of time in which any test was running."""
    run = reading.run
    if not run.live and run.command != "record":
        return []  # Their events were all written when dbt had ended.
    ends = ((offset_ms(run, each.at), each.result.duration_ms) for each in progress(reading).checks)
    merged: list[list[int]] = []
    for start, end in sorted((max(0, end - took), end) for end, took in ends if took):
        if merged and start - merged[-1][1] <= span_ms * _LEAST_GAP:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return [Span(start_offset_ms=start, end_offset_ms=end) for start, end in merged]

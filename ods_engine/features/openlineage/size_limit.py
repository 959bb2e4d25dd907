"""Makes an event smaller by leaving out optional facets, the least useful first."""

import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

#: Every event has this run facet. It lists what was left out.
ODS_FACET = "ods_run"
#: (where, key, what users call it). Names and edges between datasets always stay.
_OPTIONAL = (
    ("job", "sql", "sql"),
    ("outputs", "columnLineage", "columnLineage"),
    ("inputs", "schema", "input schemas"),
    ("outputs", "schema", "output schema"),
    ("ods", "reused", "reused nodes"),
    ("inputs", "dataQualityAssertions", "dataQualityAssertions"),
    ("run", "test", "test"),
    ("ods", "reasons", "reasons"),
)


def encode(event: Json) -> str:
    """Serialises an event as the client does. It is ASCII, so its length is its size."""
    return json.dumps(event)


def shrink(event: Json) -> str | None:
    """Takes out the next optional part, and returns its name. None when there is no more."""
    for place, key, name in _OPTIONAL:
        removed = [facets.pop(key) for facets in _facet_maps(event, place) if key in facets]
        if removed:
            event["run"]["facets"][ODS_FACET].setdefault("omitted", []).append(name)
            return name
    return None


def fit(event: Json, max_bytes: int) -> list[str]:
    """Shrinks it until it fits or is bare. Returns the names of what went."""
    omitted = []
    while len(encode(event)) > max_bytes and (name := shrink(event)):
        omitted.append(name)
    return omitted


def _facet_maps(event: Json, place: str) -> Iterator[Json]:
    if place == "ods":
        yield event["run"]["facets"][ODS_FACET]
    elif place in ("job", "run"):
        yield event[place]["facets"]
    else:
        for dataset in event[place]:
            yield from (dataset.get(key, {}) for key in ("facets", "inputFacets"))

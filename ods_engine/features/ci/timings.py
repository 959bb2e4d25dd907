"""How long each node took when it last ran."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ods_engine.models.records import NodeRecord
from ods_engine.planning.node_plan import record_key
from ods_engine.project.artifacts import load_run_results
from ods_engine.project.graph import Project
from ods_engine.results.review import Estimate
from ods_engine.store.database import Database
from ods_engine.store.records import Records
from ods_engine.utils.errors import OdsError

_RECORDS_PER_QUERY = 400


def last_builds(database: Database, project: Project, target: str) -> dict[str, NodeRecord]:
    """By node id, its build in `target`, else that of its own relation, else its newest."""
    records = Records(database, "")
    nodes = {node.public_id: node for node in project.nodes.values()}
    places = [place for key, found in records.places().items() if key in nodes for place in found]
    ranked = []
    for start in range(0, len(places), _RECORDS_PER_QUERY):
        for (_, key), record in records.read_at(places[start:][:_RECORDS_PER_QUERY], "").items():
            node = nodes[record.node]
            is_there = record.place is not None and record.place.target == target
            ranked.append(((is_there, key == record_key(project, node), record.at), node, record))
    return {node.id: record for _, node, record in sorted(ranked, key=lambda each: each[0])}


def last_times(builds: Mapping[str, NodeRecord], target_dir: Path) -> dict[str, int]:
    """Milliseconds by id, from the store, else from the folder's run_results.json."""
    times = {}
    with suppress(OdsError):
        for key, result in load_run_results(target_dir / "run_results.json").results.items():
            # A node that was only compiled, or was reused, has no answer from the warehouse.
            if result.adapter_response and result.seconds and result.status != "error":
                times[key] = round(result.seconds * 1000)
    return times | {key: r.build_ms for key, r in builds.items() if r.build_ms is not None}


def estimate(times: Mapping[str, int], ids: Iterable[str]) -> Estimate:
    """Adds up the times of these nodes, and counts those that have none."""
    found = [times.get(key) for key in ids]
    timed = [each for each in found if each is not None]
    return Estimate(ms=sum(timed), timed=len(timed), untimed=len(found) - len(timed))

"""Work that a run is likely to need, done while dbt is still loading.

It guesses the target from the last run. The run takes only what proves to be for its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ods_engine.context.planner_settings import digest_key, new_fingerprinter
from ods_engine.planning.fingerprints import Fingerprinter
from ods_engine.planning.node_plan import record_key
from ods_engine.project.graph import Project
from ods_engine.runs.context import RunContext
from ods_engine.store.records import Records
from ods_engine.store.runs import Runs


@dataclass(frozen=True)
class Preloaded:
    records: Records | None = None
    fingerprinter: Fingerprinter | None = None


def head_start(context: RunContext, project: Project, is_over: Callable[[], bool]) -> Preloaded:
    database = context.database
    last = Runs(database).in_scope(context.settings.scope(project.name), 1) if database else []
    if database is None or not last or is_over():
        return Preloaded()
    nodes = [node for node in project.nodes.values() if node.is_buildable or node.is_test]
    keys = [record_key(project, node) for node in nodes]
    records = Records(database, last[0].location)
    records.load(keys)
    secret = digest_key(context.settings, database)
    fingerprinter = new_fingerprinter(context, project, secret, last[0].target_digest)
    for node, key in zip(nodes, keys, strict=True):
        if is_over():
            break
        # A seed's file is read only once this run has its turn in the warehouse.
        if node.kind != "seed":
            fingerprinter.describe(node, None, records.by_key.get(key))
    return Preloaded(records, fingerprinter)

"""Checks that a store's snapshots and runs agree with each other."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from ods_engine.results.history import StoreProblem
from ods_engine.store.runs import NodeSet, RunRow
from ods_engine.store.tables import node_sets, runs, snapshots


def disagreements(connection: sa.Connection) -> Iterator[StoreProblem]:
    """Yields each snapshot that contradicts its node list or its run, or is missing.

    An entry that can't be decoded is another problem, and is passed over here.
    """
    sizes, finished = {}, {}
    documents: Sequence[Any] = connection.execute(sa.select(node_sets)).all()
    for row in documents:
        with suppress(ValueError):
            sizes[row.digest] = len(NodeSet.model_validate_json(row.doc).root)
    # Runs are read before snapshots, so that one which ends meanwhile is not missed.
    for row in connection.execute(sa.select(runs.c.doc).order_by(runs.c.id)).all():
        with suppress(ValueError):
            run = RunRow.model_validate_json(row.doc)
            if run.totals is not None and not run.abandoned:
                finished[run.scope] = run.run_id
    is_orphan = snapshots.c.run_id.not_in(sa.select(runs.c.run_id)).label("is_orphan")
    taken: Sequence[Any] = connection.execute(sa.select(snapshots, is_orphan)).all()
    for row in taken:
        size = sizes.get(row.node_set, row.node_count)
        if size != row.node_count:
            message = (
                f"history lists {row.node_count} nodes for snapshot {row.id}, which has {size}"
            )
            yield StoreProblem(kind="inconsistent_snapshot", message=message)
        elif row.is_orphan:
            message = f"snapshot {row.id} belongs to a run that is missing"
            yield StoreProblem(kind="inconsistent_snapshot", message=message)
    with_snapshot = {row.run_id for row in taken}
    for scope, run_id in finished.items():
        if run_id not in with_snapshot:
            message = f"the newest snapshot of {scope}, from run {run_id}, is missing"
            yield StoreProblem(kind="dangling_head", message=message)

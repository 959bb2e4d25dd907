"""Static lineage as OpenLineage events, one for each model and snapshot."""

import uuid
from collections.abc import Iterator
from typing import NamedTuple

from openlineage.client.event_v2 import (
    InputDataset,
    Job,
    JobEvent,
    OutputDataset,
    Run,
    RunEvent,
    RunState,
)
from openlineage.client.generated.job_type_job import JobTypeJobFacet
from openlineage.client.serde import Serde

from ods_engine.features.openlineage.facets import PRODUCER, DatasetFacets, storable
from ods_engine.lineage.graph import LineageGraph


class ExportedEvent(NamedTuple):
    """One event as a line of JSON."""

    json: str
    has_column_lineage: bool


def events(
    graph: LineageGraph, facets: DatasetFacets, job_namespace: str, time: str, as_runs: bool
) -> Iterator[ExportedEvent]:
    """Yields an event for each model and snapshot.

    Parents come first, so that a backend has met each input before an edge refers to it.
    """
    for dataset in graph.queries:
        if dataset.is_ephemeral:
            continue
        job_type = JobTypeJobFacet("BATCH", "DBT", dataset.kind.upper(), producer=PRODUCER)
        job = Job(job_namespace, dataset.id, facets={"jobType": job_type})
        inputs = [InputDataset(**storable(each)) for each in facets.inputs(dataset.id)]
        output = OutputDataset(**storable(facets.output(dataset.id)))
        event: JobEvent | RunEvent
        if as_runs:
            # The same export gives the same runs, so loading it twice adds nothing.
            run_id = uuid.uuid5(uuid.NAMESPACE_URL, f"{job_namespace}/{dataset.id}/{time}")
            event = RunEvent(
                eventTime=time,
                producer=PRODUCER,
                eventType=RunState.COMPLETE,
                run=Run(str(run_id)),
                job=job,
                inputs=inputs,
                outputs=[output],
            )
        else:
            event = JobEvent(
                eventTime=time, producer=PRODUCER, job=job, inputs=inputs, outputs=[output]
            )
        yield ExportedEvent(Serde.to_json(event), "columnLineage" in (output.facets or {}))

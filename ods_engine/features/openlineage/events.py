"""Turns the events of a run into OpenLineage events. It neither stores nor sends them."""

import logging
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from openlineage.client.event_v2 import RunEvent as OpenLineageEvent
from openlineage.client.facet_v2 import (
    RunFacet,
    dataset_version_dataset,
    error_message_run,
    job_type_job,
    output_statistics_output_dataset,
    parent_run,
    processing_engine_run,
)
from openlineage.client.serde import Serde

from ods_engine.config.run_options import ParentRun
from ods_engine.features.openlineage.assertions import (
    TestAssertion,
    assertions_facet,
    tested_nodes,
    tests_facet,
)
from ods_engine.features.openlineage.datasets import RunDatasets
from ods_engine.features.openlineage.facets import PRODUCER
from ods_engine.features.openlineage.naming import NameCase, Naming, acceptable
from ods_engine.features.openlineage.node_snapshots import NodeSnapshot
from ods_engine.features.openlineage.size_limit import ODS_FACET, Json
from ods_engine.lineage.graph import LineageGraph
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.redaction import Redactor
from ods_engine.results.events import CheckFinished, NodeFinished, NodeStarted
from ods_engine.results.plan import PlanEntry
from ods_engine.version import __version__
from ods_engine.warehouses.registry import warehouse_for

_ENDINGS = {"success": "COMPLETE", "error": "FAIL"}
_TICK = timedelta(milliseconds=1)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunIdentity:
    """How a run, its jobs and its datasets are named in events."""

    run_id: str
    command: str
    started_at: datetime
    job_namespace: str = "ods"
    #: None names it after the project.
    job_name: str | None = None
    parent: ParentRun | None = None
    dataset_namespace: str | None = None
    #: None follows the warehouse.
    dataset_case: NameCase | None = None
    indirect_in_fields: bool = False


@dataclass
class _Begun:
    """A node whose START has gone out."""

    node: Node
    graph: LineageGraph
    inputs: list[Json]
    at: datetime


@dataclass
class _TestGroup:
    awaited: int = 0
    checks: list[TestAssertion] = field(default_factory=list)
    first_at: datetime | None = None


class Translator:
    """Makes the OpenLineage events of one run: a parent run, and a child for each node.

    Every event of a job has all its inputs and outputs: Marquez retires those left out.
    """

    def __init__(self, run: RunIdentity, redactor: Redactor) -> None:
        self._run = run
        self._redactor = redactor
        self._own: ParentRun | None = None
        self._about: Json = {"command": run.command}
        self._run_facets: Json = {}
        self._begun: dict[str, _Begun] = {}
        self._groups: defaultdict[str, _TestGroup] = defaultdict(_TestGroup)
        self._loose_checks: list[TestAssertion] = []
        self._reused: list[Json] = []
        self._statuses: Counter[str] = Counter()
        self._project: Project
        self._datasets: RunDatasets

    def open(
        self, project: Project, target: Mapping[str, str], scope: str, selected: Sequence[Node]
    ) -> Iterator[Json]:
        """Takes in the parsed project, and yields the START of the whole run."""
        run = self._run
        warehouse = warehouse_for(target.get("type", ""))
        namespace = acceptable(run.dataset_namespace or warehouse.dataset_namespace(target))
        case = run.dataset_case or warehouse.dataset_case
        self._project = project
        self._datasets = RunDatasets(project, Naming(namespace, case), run.indirect_in_fields)
        self._about["scope"] = scope
        self._run_facets["processing_engine"] = _facet(
            processing_engine_run.ProcessingEngineRunFacet, project.dbt_version, "dbt", __version__
        )
        for test in (node for node in selected if node.is_test):
            for node in tested_nodes(project, test):
                self._groups[node.id].awaited += 1
        yield self._start_run(project.name)

    def node_started(self, event: NodeStarted, snapshot: NodeSnapshot) -> Iterator[Json]:
        """Yields a node's START."""
        yield self._start_node(self._project.nodes[event.node], event.at, snapshot)

    def node_finished(self, event: NodeFinished, snapshot: NodeSnapshot) -> Iterator[Json]:
        """Yields a node's ending, after its START if that is still due. Reuse yields nothing."""
        node, stats = self._project.nodes[event.node], event.stats
        self._statuses[stats.status] += 1
        if stats.status == "reused":
            codes = (
                [reason.code.value for reason in event.decision.reasons] if event.decision else []
            )
            self._reused.append({"node": node.id, "reasons": codes})
        if node.id not in self._begun:
            if stats.status not in _ENDINGS:
                return
            # Plain dbt reports only at its end, and a node that doesn't compile never starts.
            at = max(stats.started_at or event.at, self._run.started_at)
            yield self._start_node(node, at, replace(snapshot, decision=event.decision))
        begun = self._begun[node.id]
        outputs = self._datasets.bare_output(begun.graph, node)
        facets = {ODS_FACET: self._decision(event.decision, status=stats.status)}
        if stats.status == "success":
            outputs = self._datasets.built_output(begun.graph, node, snapshot)
            for output in outputs:
                _describe_build(output, event)
        elif stats.status == "error":
            message = stats.error.message if stats.error else "dbt gave no message"
            facets["errorMessage"] = self._error(message, "Python" if node.is_python else "SQL")
        at = max(stats.finished_at or event.at, begun.at + _TICK)
        del self._begun[node.id]
        yield self._node_event(_ENDINGS.get(stats.status, "ABORT"), at, begun, outputs, facets)

    def check_finished(
        self, event: CheckFinished, snapshots: Mapping[str, NodeSnapshot]
    ) -> Iterator[Json]:
        """Takes in a test's result.

        A dataset's tests make one run, which goes out when the last of them has finished.
        """
        checked = TestAssertion(self._project.nodes[event.node], event.result)
        nodes = tested_nodes(self._project, checked.test)
        if not nodes:
            self._loose_checks.append(checked)
        for node in nodes:
            group = self._groups[node.id]
            group.awaited -= 1
            if event.result.status != "skipped":
                group.checks.append(checked)
                if not event.result.reused and group.first_at is None:
                    group.first_at = event.at - _TICK * ((event.result.duration_ms or 0) + 1)
            if group.awaited <= 0:
                yield from self._test_run(node, event.at, snapshots.get(node.id, NodeSnapshot()))

    def close(
        self, at: datetime, outcome: str, problem: str | None, project_name: str
    ) -> Iterator[Json]:
        """Yields an ABORT for each unfinished node, then the ending of the whole run.

        `project_name` serves a run that died before dbt had parsed anything.
        """
        if self._own is None:
            yield self._start_run(project_name)
        for begun in self._begun.values():
            outputs = self._datasets.bare_output(begun.graph, begun.node)
            facets = {ODS_FACET: self._decision(None, status="unknown")}
            yield self._node_event("ABORT", at, begun, outputs, facets)
        for node_id in list(self._groups):
            yield from self._test_run(self._project.nodes[node_id], at, NodeSnapshot())
        about = self._about | {"outcome": outcome, "nodes": dict(self._statuses)}
        facets = {ODS_FACET: _ods_facet(about | {"reused": self._reused})}
        if self._loose_checks:
            facets["test"] = tests_facet(self._loose_checks)
        if problem is not None:
            facets["errorMessage"] = self._error(problem, "SQL")
        state = "ABORT" if outcome == "cancelled" else "FAIL" if problem else "COMPLETE"
        yield self._run_event(state, at, facets)

    def node_run_id(self, job: str) -> str:
        """Derives the run id of a child job from the run's own."""
        return str(uuid.uuid5(uuid.UUID(self._run.run_id), job))

    def _start_run(self, project_name: str) -> Json:
        run = self._run
        self._own = ParentRun(
            namespace=acceptable(run.job_namespace),
            # The same for every command: Marquez files a node's job under its parent's name.
            job=run.job_name or f"ods-{project_name}",
            run_id=run.run_id,
            root=(run.parent.root or run.parent) if run.parent else None,
        )
        return self._run_event("START", run.started_at, {ODS_FACET: _ods_facet(self._about)})

    def _start_node(self, node: Node, at: datetime, snapshot: NodeSnapshot) -> Json:
        try:
            graph = self._datasets.graph(node, snapshot)
        except Exception:
            _log.debug("couldn't trace the columns of %s", node.id, exc_info=True)
            graph = self._datasets.graph(node, replace(snapshot, sql=None))
        begun = self._begun[node.id] = _Begun(node, graph, self._datasets.inputs(graph, node), at)
        outputs = self._datasets.bare_output(graph, node)
        facets = {ODS_FACET: self._decision(snapshot.decision)}
        return self._node_event("START", at, begun, outputs, facets)

    def _test_run(self, node: Node, at: datetime, snapshot: NodeSnapshot) -> Iterator[Json]:
        group = self._groups.pop(node.id)
        if group.first_at is None:
            return
        dataset = self._datasets.tested(node, snapshot)
        columns = [each["name"] for each in dataset["facets"].get("schema", {}).get("fields", ())]
        job, facets = f"{node.id}.test", {ODS_FACET: _ods_facet(self._about)}
        yield self._child_event("START", group.first_at, job, "TEST", facets, [dataset], [])
        # The spec makes it an input facet, and Marquez reads it among the dataset's own.
        found = {"dataQualityAssertions": assertions_facet(node, group.checks, columns)}
        dataset = dataset | {"facets": dataset["facets"] | found, "inputFacets": found}
        failed = [
            each.result.name for each in group.checks if each.result.status in ("fail", "error")
        ]
        if failed:
            facets = facets | {"errorMessage": self._error(f"failed: {', '.join(failed)}", "SQL")}
        state = "FAIL" if failed else "COMPLETE"
        yield self._child_event(state, at, job, "TEST", facets, [dataset], [])

    def _decision(self, decision: PlanEntry | None, **more: str) -> Json:
        about = self._about | more
        if decision is not None:
            about["action"] = decision.action.value
            about["reasons"] = [
                reason.model_dump(mode="json", exclude_none=True) for reason in decision.reasons
            ]
            about["changedComponents"] = decision.changed_components
        return _ods_facet(about)

    def _error(self, message: str, language: str) -> Json:
        masked = self._redactor.message(message)[:2000]
        return _facet(error_message_run.ErrorMessageRunFacet, masked, language)

    def _run_event(self, state: str, at: datetime, facets: Json) -> Json:
        assert self._own is not None
        if self._run.parent is not None:
            facets = facets | {"parent": Serde.to_dict(parent_facet(self._run.parent))}
        return self._event(state, at, self._run.run_id, self._own.job, "JOB", facets)

    def _node_event(
        self, state: str, at: datetime, begun: _Begun, outputs: list[Json], facets: Json
    ) -> Json:
        node = begun.node
        return self._child_event(
            state, at, node.id, node.kind.upper(), facets, begun.inputs, outputs
        )

    def _child_event(
        self,
        state: str,
        at: datetime,
        job: str,
        job_type: str,
        facets: Json,
        inputs: list[Json],
        outputs: list[Json],
    ) -> Json:
        assert self._own is not None
        facets = facets | {"parent": Serde.to_dict(parent_facet(self._own))}
        event = self._event(state, at, self.node_run_id(job), job, job_type, facets)
        return event | {"inputs": inputs, "outputs": outputs}

    def _event(
        self, state: str, at: datetime, run_id: str, job: str, job_type: str, facets: Json
    ) -> Json:
        assert self._own is not None
        job_facets = {"jobType": _facet(job_type_job.JobTypeJobFacet, "BATCH", "DBT", job_type)}
        return {
            "eventType": state,
            "eventTime": at.isoformat(),
            "producer": PRODUCER,
            "schemaURL": OpenLineageEvent._get_schema(),
            "run": {"runId": run_id, "facets": self._run_facets | facets},
            "job": {"namespace": self._own.namespace, "name": job, "facets": job_facets},
            "inputs": [],
            "outputs": [],
        }


def standby_for(start: Json) -> Json:
    """Makes the ABORT to send if the process is killed. It has the START's time."""
    message = "the ODS process ended before it could report a result"
    error = _facet(error_message_run.ErrorMessageRunFacet, message, "Python")
    return start | {
        "eventType": "ABORT",
        "eventTime": (datetime.fromisoformat(start["eventTime"]) + _TICK).isoformat(),
        "run": start["run"] | {"facets": start["run"]["facets"] | {"errorMessage": error}},
        "inputs": [{key: each[key] for key in ("namespace", "name")} for each in start["inputs"]],
    }


def _describe_build(output: Json, event: NodeFinished) -> None:
    if event.data_version:
        version = _facet(dataset_version_dataset.DatasetVersionDatasetFacet, event.data_version)
        output["facets"]["version"] = version
    if event.stats.rows_affected is not None:
        kind = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
        output["outputFacets"] = {"outputStatistics": _facet(kind, event.stats.rows_affected)}


def parent_facet(run: ParentRun) -> parent_run.ParentRunFacet:
    """Makes the `parent` facet that points at a run."""
    root = run.root or run
    return parent_run.ParentRunFacet(
        run=parent_run.Run(run.run_id),
        job=parent_run.Job(run.namespace, run.job),
        root=parent_run.Root(
            parent_run.RootRun(root.run_id), parent_run.RootJob(root.namespace, root.job)
        ),
        producer=PRODUCER,
    )


def _ods_facet(fields: Json) -> Json:
    return _facet(RunFacet) | fields


def _facet(kind: Any, *values: object) -> Json:
    return Serde.to_dict(kind(*values, producer=PRODUCER))

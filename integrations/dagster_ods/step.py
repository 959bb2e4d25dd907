"""One Dagster step as one run of the engine."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import dagster as dg

from dagster_ods.definition import DbtDefinition
from dagster_ods.internals import stopping_with_step, with_batched_lookups
from dagster_ods.metadata import PARTITION_KEY, failure_metadata
from dagster_ods.partitions import Partition, event_time
from dagster_ods.results import AssetEvent, Reporter
from dagster_ods.selection import nodes_to_run
from ods_engine import (
    CheckFinished,
    DbtOutput,
    FailureExplained,
    NodeFinished,
    Notice,
    OdsError,
    ParentRun,
    Run,
    RunOptions,
    RunOrigin,
)
from ods_engine.toolkit import Command, dbt_variable

#: On a run that an ODS sensor asked for.
SENSOR_TAG = "ods/sensor"
FORCE_TAG = "ods/force"
_FAILURES_SHOWN = 20

Starter = Callable[[str, Command, RunOptions], AbstractContextManager[tuple[Run, Path]]]


def run_step(
    context: dg.AssetExecutionContext,
    start: Starter,
    command: Command,
    given: RunOptions,
    dagster_url: str | None,
) -> Iterator[AssetEvent]:
    """Runs the step's selection and yields its results. An `OdsError` becomes a `Failure`."""
    try:
        events = _run_step(context, start, command, _linked(given, context, dagster_url))
        yield from with_batched_lookups(context, events)
    except OdsError as error:
        raise dg.Failure(str(error)) from None


def _run_step(
    context: dg.AssetExecutionContext, start: Starter, command: Command, given: RunOptions
) -> Iterator[AssetEvent]:
    definition = DbtDefinition(context.assets_def)
    indirect_selection = dbt_variable(os.environ, "DBT_INDIRECT_SELECTION")
    nodes = nodes_to_run(
        definition,
        context.selected_asset_keys,
        context.selected_asset_check_keys,
        indirect_selection=indirect_selection[1].lower() if indirect_selection else "eager",
        with_blocking_tests=SENSOR_TAG in context.run.tags,
    )
    partition = Partition(context, definition, nodes)
    is_forced = context.run.tags.get(FORCE_TAG, "").lower() == "true"
    options = replace(
        given, nodes=sorted(nodes), force=sorted(nodes) if is_forced else partition.must_build()
    )
    has_window = given.event_time_start or given.event_time_end
    if not has_window and command in ("build", "run") and (window := partition.microbatch_window()):
        first, last = map(event_time, window)
        options = replace(options, event_time_start=first, event_time_end=last)

    labels = {PARTITION_KEY: partition.label} if partition.label else {}
    reporter = Reporter(definition, nodes, context.instance, labels)
    name = f"{context.op_def.name}-{context.run.run_id[:7]}"
    with start(name, command, options) as (run, _), stopping_with_step(context, run):
        context.log.info(f"ODS run {run.run_id} decides on {len(nodes)} dbt nodes")
        for event in run:
            if isinstance(event, NodeFinished):
                yield from reporter.node(event)
            elif isinstance(event, CheckFinished):
                yield from reporter.check(event)
            elif isinstance(event, DbtOutput):
                sys.stdout.write(f"{event.line}\n")
            elif isinstance(event, FailureExplained):
                context.log.error(event.failure.text)
            elif isinstance(event, Notice):
                log = context.log.warning if event.level == "warning" else context.log.info
                log(event.message)
        report = run.result()
    yield from reporter.rest()

    context.log.info(f"ODS decided to build {report.build} and to reuse {report.reuse}")
    problem = report.problem
    if problem is None and builds_all(command, given):
        problem = _unanswered(definition, nodes - reporter.finished)
    # dbt assets are skippable, so a step that only left results out would be green.
    if problem is not None:
        shown = report.failures[:_FAILURES_SHOWN]
        metadata = {"ods/run_id": report.run_id, **failure_metadata(shown)}
        raise dg.Failure("\n".join([problem, *(each.summary for each in shown)]), metadata=metadata)


def builds_all(command: Command, options: RunOptions) -> bool:
    """Whether the command is a `build` that leaves nothing of its selection out."""
    is_narrowed = options.exclude or options.resource_types or options.exclude_resource_types
    return command == "build" and not is_narrowed


def _linked(
    options: RunOptions, context: dg.AssetExecutionContext, dagster_url: str | None
) -> RunOptions:
    run_id, job = context.run.run_id, context.job_name
    return replace(
        options,
        parent=ParentRun(namespace="dagster", job=job, run_id=run_id),
        origin=RunOrigin(
            system="dagster",
            job=job,
            run=run_id,
            task=str(context.op_execution_context.op_handle),
            attempt=context.retry_number + 1,
            url=f"{dagster_url.rstrip('/')}/runs/{run_id}" if dagster_url else None,
        ),
    )


def _unanswered(definition: DbtDefinition, node_ids: set[str]) -> str | None:
    project = definition.project
    listed = definition.specs.keys() | definition.checks.keys()
    nodes = [n for n in project.in_order(node_ids & listed) if n.is_buildable or n.is_test]
    if not nodes:
        return None
    return (
        f"dbt gave no result for {len(nodes)} of the selected assets and checks, such as "
        f"{project.label(nodes[0])}; run `dbt parse` and reload Dagster's definitions"
    )

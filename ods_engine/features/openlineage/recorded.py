"""The events of a run that plain dbt has already finished."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ods_engine.features.openlineage.configuration import find_backend
from ods_engine.features.openlineage.emitter import Emitter, RunDescription, fault
from ods_engine.features.openlineage.events import Translator
from ods_engine.features.openlineage.node_snapshots import NodeSnapshot
from ods_engine.features.openlineage.size_limit import Json
from ods_engine.project.graph import Project
from ods_engine.results.events import CheckFinished, NodeFinished
from ods_engine.store.runs import RunRow
from ods_engine.utils.errors import OdsError


def send_recorded(
    description: RunDescription,
    project: Project,
    place: Mapping[str, str],
    run: RunRow,
    results: Sequence[NodeFinished | CheckFinished],
) -> list[str]:
    """Sends the events of a run that was recorded from dbt's artifacts.

    `place` is the target, as far as it names the warehouse. Returns warnings; never raises.
    """
    settings = description.settings
    try:
        backend = find_backend(settings.env, settings.working_dir)
        if backend is None:
            return []
        if not place and not settings.values.openlineage.dataset_namespace:
            return [
                "no OpenLineage events are sent, because profiles.yml doesn't tell where dbt "
                "built; set openlineage.dataset_namespace"
            ]
        emitter = Emitter(description, backend, run.run_id, run.started_at, lambda: False)

        def translate(event: NodeFinished | CheckFinished, to: Translator) -> Iterator[Json]:
            if isinstance(event, CheckFinished):
                return to.check_finished(event, {})
            sql = emitter.sql_to_trace(to, event.node, project.nodes[event.node].compiled_code)
            return to.node_finished(event, NodeSnapshot(sql))

        nodes = [project.nodes[event.node] for event in results]
        emitter.submit(lambda to: to.open(project, place, run.scope, nodes))
        for event in results:
            emitter.submit(partial(translate, event))
        problem = "dbt reported a failure" if run.outcome == "failed" else None
        return emitter.finish(str(run.outcome), problem)
    except OdsError as error:
        return [f"no OpenLineage events are sent, because {error.message}"]
    except Exception as error:
        return [fault(error)]

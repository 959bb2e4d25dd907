"""Lists the features that attach to every run."""

from collections.abc import Collection

from ods_engine.features.drift.listener import note_drift
from ods_engine.features.failures.listener import FailureListener
from ods_engine.features.health.listener import HealthListener
from ods_engine.features.openlineage.listener import OpenLineageListener
from ods_engine.results.events import RunEvent
from ods_engine.results.run import RunReport
from ods_engine.runs.context import RunContext
from ods_engine.runs.listener import RunListener
from ods_engine.runs.scope import RunScope
from ods_engine.warehouses.probes import Connection


def run_listeners(context: RunContext) -> list[RunListener]:
    """Makes the listeners of one run, in the order in which they are called."""
    return [_Drift(), FailureListener(context), _Health(context), _OpenLineage(context)]


class _Drift(RunListener):
    def amend_report(
        self, report: RunReport, run_scope: RunScope, dbt_error: str | None
    ) -> RunReport:
        return report.model_copy(update={"drift": note_drift(run_scope)})


class _Health(RunListener):
    def __init__(self, context: RunContext) -> None:
        self._inner = HealthListener(context)
        self.queries_after_nodes = self._inner.counts_nulls

    def warehouse_probed(self, run_scope: RunScope, connection: Connection) -> Collection[str]:
        self._inner.look(run_scope, connection)
        return self._inner.held

    def nodes_finished(self) -> None:
        self._inner.count_nulls()

    def run_closed(self, result: RunReport | BaseException | None) -> list[str]:
        return self._inner.finish(result)


class _OpenLineage(RunListener):
    def __init__(self, context: RunContext) -> None:
        self._context, self._inner = context, OpenLineageListener(context.is_cancelled)

    def run_starting(self) -> None:
        context = self._context
        self._inner.start(context.invocation, context.run_id, context.started_at)

    def on_event(self, event: RunEvent) -> None:
        self._inner.run_recorder = self._context.run_recorder
        self._inner.observe(event)

    def node_compiled(self, node_id: str, sql: str | None) -> None:
        self._inner.compiled(node_id, sql)

    def run_closed(self, result: RunReport | BaseException | None) -> list[str]:
        return self._inner.finish(result)

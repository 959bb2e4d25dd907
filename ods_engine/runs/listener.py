"""The `RunListener` protocol, through which a feature attaches to a run.

A run knows nothing of OpenLineage, health checks, drift or failure explanations. Each of those is
a listener, which the run calls at the points below, in the order in which they are written here.
`features/listeners.py` lists them. To add one, subclass `RunListener`, override the methods that
you need, and add it to that list.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from ods_engine.results.events import RunEvent
    from ods_engine.results.run import RunReport
    from ods_engine.runs.context import RunContext
    from ods_engine.runs.scope import RunScope
    from ods_engine.utils.errors import OdsError
    from ods_engine.warehouses.probes import Connection


class RunListener(Protocol):
    """Follows one run. Every method does nothing by default, and none may raise.

    A listener is made for every run, so it imports nothing heavy until it has work to do.
    """

    #: Whether `nodes_finished` queries the warehouse, so that a run with no work keeps dbt alive.
    queries_after_nodes: bool = False

    def run_starting(self) -> None:
        """Called first, before the store is opened or dbt is asked anything."""
        return

    def on_event(self, event: RunEvent) -> None:
        """Receives each event before the caller does. dbt's output comes on another thread."""
        return

    def warehouse_probed(self, run_scope: RunScope, connection: Connection) -> Collection[str]:
        """Called once the sources are measured. Returns the ids of nodes that must not be built."""
        return ()

    def node_compiled(self, node_id: str, sql: str | None) -> None:
        """Receives the SQL that dbt runs for a node that builds."""
        return

    def nodes_finished(self) -> None:
        """Called after the last node, while the warehouse can still be queried."""
        return

    def amend_report(
        self, report: RunReport, run_scope: RunScope, dbt_error: str | None
    ) -> RunReport:
        """Returns the report with this listener's additions. `dbt_error` is what stopped dbt."""
        return report

    def amend_error(self, error: OdsError) -> OdsError:
        """Returns the error to raise for a run that ended without a report."""
        return error

    def run_closed(self, result: RunReport | BaseException | None) -> list[str]:
        """Called last, once the leases are released, so it may be slow. Returns warnings."""
        return []


#: Makes the listeners of one run.
ListenerFactory = Callable[["RunContext"], Sequence[RunListener]]

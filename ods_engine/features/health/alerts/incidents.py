"""Opens and ends incidents, and queues their alerts, in one transaction."""

import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from ods_engine.features.health.alerts.signals import BUILD, RUN, TEST, AlertSignal, placement
from ods_engine.planning.node_plan import record_key
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.base import RunOrigin
from ods_engine.store.alerts import Alert, AlertStore, Incident, Level
from ods_engine.utils.digests import digest


@dataclass(frozen=True)
class AlertContext:
    """The run or the health check that the signals come from."""

    scope: str
    location: str = ""
    project: Project | None = None
    run_id: str | None = None
    origin: RunOrigin | None = None
    #: Every health check was made on every node, so one that gave no signal no longer applies.
    judges_all: bool = False
    #: Of some record keys, those for which a later run has another result.
    superseded: Callable[[Collection[str]], Collection[str]] = lambda keys: ()

    @cached_property
    def nodes(self) -> dict[str | None, Node]:
        """The project's nodes, by public id."""
        return {n.public_id: n for n in self.project.nodes.values()} if self.project else {}


def update_incidents(
    store: AlertStore,
    context: AlertContext,
    signals: Iterable[AlertSignal],
    heard: Collection[Level],
) -> int:
    """Opens and closes incidents as the signals say, and queues their alerts.

    Only levels in `heard` have a route. Returns how many old alerts had to make room.
    """
    by_key = {_key(context, signal): signal for signal in signals}
    with store.database.writing() as connection:
        incidents = store.open_incidents(connection)
        by_key = _ended(context, incidents, by_key) | by_key
        changes = {
            key: change
            for key, signal in by_key.items()
            if (change := _change(context, signal, incidents.get(key), heard))
        }
        # Runs end in any order, and the later result for a node is the one that stands.
        results = (by_key[key] for key in changes if by_key[key].check in (BUILD, TEST))
        superseded = context.superseded([signal.key for signal in results if signal.key])
        queue = []
        for key, (alerts, announced) in changes.items():
            if by_key[key].check not in (BUILD, TEST) or by_key[key].key not in superseded:
                project, node = context.project, context.nodes.get(by_key[key].node)
                incident = Incident(
                    location=context.location,
                    placement=placement(project, node) if project and node else None,
                    announced=announced,
                )
                store.set_incident(connection, key, incident if announced else None)
                queue += alerts
        return store.queue(connection, sorted(queue, key=lambda alert: alert.status))


def firing(
    context: AlertContext, signal: AlertSignal, level: Level, first: Alert | None = None
) -> Alert:
    """Makes a firing alert. With `first`, it belongs to that alert's incident."""
    now = datetime.now(UTC)
    return Alert(
        id=str(uuid.uuid4()),
        incident=first.incident if first else str(uuid.uuid4()),
        status="firing",
        level=level,
        scope=context.scope,
        check=signal.check,
        node=signal.node,
        name=signal.name,
        summary=signal.summary,
        command=signal.command,
        run_id=context.run_id,
        origin=context.origin,
        opened_at=first.opened_at if first else now,
        at=now,
    )


def _key(context: AlertContext, signal: AlertSignal) -> str:
    # A run that can't start doesn't know its warehouse.
    return RUN if signal.key is None else digest(context.location, signal.key, signal.check)


def _change(
    context: AlertContext, signal: AlertSignal, incident: Incident | None, heard: Collection[Level]
) -> tuple[list[Alert], tuple[Alert, ...]] | None:
    """The alerts to send, and what then stands announced. None if nothing changes."""
    if signal.state == "unknown":
        return None
    before = incident.announced if incident else ()
    # A warning stands through an error, so that its route hears of the real recovery.
    standing = [alert for alert in before if signal.state in ("error", alert.level)]
    ending = {"status": "resolved", "command": None}
    alerts = [
        firing(context, signal, alert.level, alert).model_copy(update=ending)
        for alert in before
        if alert not in standing
    ]
    level = signal.state
    if level != "fine" and level in heard and all(alert.level != level for alert in standing):
        standing.append(firing(context, signal, level, before[0] if before else None))
        alerts.append(standing[-1])
    return (alerts, tuple(standing)) if alerts else None


def _has_moved(project: Project, node: Node, key: str, incident: Incident) -> bool:
    """Another key alone may be a colleague's schema, whose incident is not ours to end."""
    now = digest(incident.location, record_key(project, node), incident.announced[0].check)
    return now != key and incident.placement not in (None, placement(project, node))


def _ended(
    context: AlertContext, incidents: dict[str, Incident], signalled: Collection[str]
) -> dict[str, AlertSignal]:
    """Signals for incidents whose node or check is gone, which nothing else would end."""
    silent = {
        key: incident
        for key, incident in incidents.items()
        # A health check before the first run knows no warehouse.
        if key not in signalled and key != RUN and incident.location in (context.location, "")
    }
    project = context.project
    if project is None:
        return {}
    ended = {}
    for key, incident in silent.items():
        alert = incident.announced[0]
        node = context.nodes.get(alert.node)
        if node is None:
            summary = f"{alert.name} is no longer in the project"
        elif _has_moved(project, node, key, incident):
            summary = f"{alert.name} has moved to another relation"
        elif context.judges_all and alert.check not in (BUILD, TEST):
            summary = f"{alert.check} no longer applies to {alert.name}"
        else:
            continue
        ended[key] = AlertSignal(alert.check, "fine", summary, alert.name, node=alert.node)
    return ended

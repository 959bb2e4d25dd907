"""`ods health check`: every enabled check on every node, from the artifacts and the store."""

from collections import Counter
from contextlib import closing
from typing import get_args

from ods_engine.context.project_context import ProjectContext
from ods_engine.features.health.alerts.delivery import announce, has_routes
from ods_engine.features.health.alerts.incidents import AlertContext
from ods_engine.features.health.alerts.signals import finding_signals
from ods_engine.features.health.checks import ALL_KINDS, HealthContext
from ods_engine.features.health.findings import enabled_builtins, judge, node_health
from ods_engine.features.health.plugins import find_registered, run_registered
from ods_engine.features.health.selectors import matches
from ods_engine.features.health.settings import health_settings
from ods_engine.results.health import Badge, HealthReport, NodeHealth
from ods_engine.store.database import Database
from ods_engine.store.health_records import keep_record
from ods_engine.utils.errors import ErrorCode, OdsError


def check_health(loaded: ProjectContext, *, strict: bool, record: bool) -> HealthReport:
    """Makes every enabled check. With `record`, it stores the report and sends any alerts."""
    settings, project = loaded.settings, loaded.project
    health = health_settings(settings.config)
    checks, registered = enabled_builtins(health), find_registered(health)
    nodes = [n for n in project.of_kind(*ALL_KINDS) if n.is_buildable or n.kind == "source"]
    context = HealthContext(
        settings,
        health,
        project,
        sorted(nodes, key=lambda node: node.id),
        loaded.database,
        loaded.scope,
        loaded.location,
        loaded.warehouse_state.records,
        loaded.warehouse_state.freshness,
        loaded,
    )
    checks += run_registered(context, registered)
    findings = judge(context, checks)
    judged = [node_health(project, node, findings[node.id], health) for node in context.nodes]
    counts = Counter(node.health for node in judged)
    problem = _problem(judged, strict)
    report = HealthReport(
        scope=loaded.scope,
        state_db=settings.store.display,
        checked_at=context.now.replace(microsecond=0),
        strict=strict,
        recorded=settings.store.display if record and loaded.database else None,
        last_run_known=context.last_run is not None,
        checks=[each.summary for each in checks],
        counts={badge: counts[badge] for badge in get_args(Badge)},
        nodes=judged,
        failed=problem is not None,
        problem=problem,
        warnings=_idle_rules(context),
    )
    if report.recorded is None:
        return report
    with closing(Database(settings.store)) as database:
        _keep(database, report)
        if has_routes(settings):
            signals = finding_signals(context, checks, findings)
            # `--target dev` finds the runs that named no target, and must share their incidents.
            scope = loaded.last_run.scope if loaded.last_run else loaded.scope
            alert_context = AlertContext(scope, loaded.location, project, judges_all=True)
            warnings = [*report.warnings, *announce(settings, database, alert_context, signals)]
            report = report.model_copy(update={"warnings": warnings})
    return report


def _problem(nodes: list[NodeHealth], strict: bool) -> str | None:
    def count(status: str) -> int:
        grave = (status, "error")
        return sum(any((f.status, f.severity) == grave for f in node.findings) for node in nodes)

    counts = {"failed": count("fail"), "couldn't decide": count("unknown") if strict else 0}
    told = [f"{what} on {n} node{'s' * (n != 1)}" for what, n in counts.items() if n]
    return f"a check at severity error {' and '.join(told)}" if told else None


def _idle_rules(context: HealthContext) -> list[str]:
    """A misspelt name must not pass for a deadline that is met."""
    health, project = context.health, context.project
    selectors = {
        f"health.{section}.{name}": table.select
        for section in ("builtin", "registered", "deadlines", "null_rates")
        for name, table in (getattr(health, section) or {}).items()
    }
    return [
        f"`{key}.select` matches no node"
        for key, selector in selectors.items()
        if selector and not any(matches(selector, project, node) for node in context.nodes)
    ]


def _keep(database: Database, report: HealthReport) -> None:
    try:
        keep_record(database, report)
    except OdsError as error:
        raise OdsError(
            ErrorCode.HEALTH_UNRECORDED,
            f"couldn't keep the health record: {error.message}",
            "the earlier records are unchanged; --no-record checks without keeping one",
        ) from error

"""What is around every page: the project, its target, and which load is being served."""

from ods_engine.features.dashboard.view import View
from ods_engine.results.dashboard.shell import (
    ServingReport,
    Shell,
    ShellSection,
    ShellSnapshot,
    ShellTarget,
    Version,
)


def page_version(view: View, reload_error: str | None) -> Version:
    """Says which load is being served, so that open pages know when to reload."""
    return Version(
        generation=view.generation,
        stamp=view.stamp,
        source=view.local(view.settings.show(view.settings.target_dir)),
        last_error=reload_error,
    )


def page_shell(view: View, sections: list[ShellSection]) -> Shell:
    """Gives the project, target and newest snapshot for the header."""
    snapshots = view.runs.snapshots(view.scope, 1) if view.runs else []
    heads = (ShellSnapshot(id=each.id, recorded_at=each.created_at) for each in snapshots)
    newest = view.runs.in_scope(view.scope, 1) if view.runs else []
    target = newest[0].target if newest else None
    name = target.name if target else view.scope.rpartition("/")[2]
    return Shell(
        project=view.project.name,
        target=ShellTarget(name=name, kind=view.project.adapter, recorded=target is not None),
        snapshot=next(heads, None),
        sections=sections,
        mode="remote" if view.remote else "local",
    )


def serving_report(view: View, url: str, exposed: bool, watching: bool) -> ServingReport:
    """Makes the report that `ods serve` prints as it starts."""
    summary = view.lineage.loader.summary()
    return ServingReport(summary=summary, url=url, exposed=exposed, watching=watching)

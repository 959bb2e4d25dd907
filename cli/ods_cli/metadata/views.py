"""The reports of `ods metadata`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ods_cli.frame import Fields, Line, Raw, Styled, Table, Title, Tree, View
from ods_cli.state.views import words

if TYPE_CHECKING:
    from ods_engine.results import metadata as results
    from ods_engine.results.drift import SourceDrift

_ACTIONS = {
    "rebuild": Styled("rebuild", None),
    "full_refresh": Styled("FULL REFRESH", "warning"),
    "refused": Styled("REFUSED", "bad"),
}
_NEXT = "`ods metadata propagate --dry-run` shows what carrying them through would take."


def drift_view(drift: Sequence[SourceDrift], title: str = "Pending source changes") -> View:
    """A table of changed sources, with any likely renames below it."""
    rows = [(each.name, f"v{each.version}", Styled(each.summary, "warning")) for each in drift]
    yield Table(["source", "version", "change"], rows, title)
    for each in drift:
        for change in (change for change in each.changes if change.likely_renamed_to):
            rename = f"{change.column} may have been renamed to {change.likely_renamed_to}"
            yield Line(f"A guess: in {each.name}, {rename}.")


def connections_view(connections: Sequence[results.SourceConnection]) -> View:
    """The connections that can be refreshed, and how to name one."""
    yield Table(["connection", "kind"], [(each.name, each.kind) for each in connections])
    if connections:
        yield Line("Name one, as in `ods metadata refresh CONNECTION`, or pass --all.")
    else:
        yield Line("The project has no dbt source, and ods.toml no file location.")


def refresh_view(report: results.RefreshReport) -> View:
    """What a refresh found in each connection, and what is pending."""
    yield Title("Source metadata")
    for each in report.connections:
        yield Tree(Styled(f"{each.name} ({each.kind})", "strong"), [*map(Tree, _refreshed(each))])
    yield from _standing(report.pending, report.leftovers)
    yield Line("No declaration was touched.")


def _refreshed(report: results.ConnectionRefresh) -> list[Styled]:
    if report.problem:
        return [Styled(f"not inspected: {report.problem}", "bad")]
    counted = f"{report.inspected:,} of {words.count(report.tables, 'table')} inspected"
    if report.budget is not None:
        opened = report.inspected + len(report.not_inspected)
        counted = f"opened {opened:,} of {words.count(report.tables, 'file')}"
        counted += f" (the budget is {report.budget:,}; --probe N sets it)"
    lines = [Styled(counted, None)]
    lines += (
        Styled(f"{e.name} is at v{e.version}: {e.summary}", "warning") for e in report.new_versions
    )
    if report.first_captures:
        lines.append(Styled(f"first capture: {words.names(report.first_captures)}", None))
    if (compared := report.inspected - len(report.first_captures)) and not report.new_versions:
        lines.append(Styled(f"no change in the {compared:,} that were compared", "good"))
    if report.missing:
        lines.append(Styled(f"not in the warehouse: {words.names(report.missing)}", "warning"))
    lines += (Styled(f"not inspected: {text}", "bad") for text in _grouped(report.not_inspected))
    return lines + [
        Styled(f"by name only: {text}", "muted") for text in _grouped(report.not_opened)
    ]


def status_view(report: results.MetadataStatus) -> View:
    """What is tracked, and what is pending."""
    if not (report.connections or report.not_inspected):
        yield Line("No source is recorded yet. Run `ods metadata refresh --all`, or any build.")
        return
    yield Title(f"Source metadata in {words.path(report.state_db)}")
    yield Table(
        ["connection", "kind", "target", "tables", "name only", "versions", "last recorded"],
        [
            (
                c.name,
                c.kind,
                c.target,
                c.tables,
                c.name_only,
                c.versions,
                words.moment(c.recorded_at),
            )
            for c in report.connections
        ],
    )
    for text in _grouped(report.not_inspected):
        yield Line(Styled(f"Not inspected, so changes may be missing: {text}", "bad"))
    yield from _standing(report.pending, report.leftovers)
    if not report.pending:
        yield Line("No recorded change is pending.")


def _standing(pending: Sequence[SourceDrift], leftovers: Sequence[str]) -> View:
    yield from drift_view(pending)
    if pending:
        yield Line(_NEXT)
    if leftovers:
        heading = "Left behind by dbt, unless a run is using them. ODS never drops them."
        yield Tree(Styled(heading, "warning"), [Tree(name) for name in leftovers])


def plan_view(plan: results.PropagationReport) -> View:
    """The edits and builds that a propagation would make."""
    yield Title("Propagation plan")
    yield from drift_view(plan.changes, "Changed upstream")
    edits = [(edit.file, edit.name, _edit(edit)) for edit in plan.edits]
    yield Table(["file", "source", "edit"], edits, "Declarations")
    if any(edit.removed for edit in plan.edits):
        yield Line("A removed column takes its description and tests along; a backup keeps them.")
    models = [(m.name, _ACTIONS[m.action], "; ".join(m.reasons[:2])) for m in plan.models]
    yield Table(["model", "action", "why"], models, "Models")
    if refreshed := ", ".join(m.name for m in plan.models if m.action == "full_refresh"):
        warning = (
            f"FULL REFRESH replaces these tables, and the rows that only they hold: {refreshed}"
        )
        yield Line(Styled(warning, "warning"))
    if plan.refused:
        yield Line(Styled("Mend the refused models, then propagate again.", "bad"))
    yield Fields(
        {
            "declarations": None if plan.edits else "no edit",
            "rebuild": words.count(len(plan.rebuild), "model"),
            "incorporate": words.count(len(plan.incorporate), "source"),
        }
    )
    yield from _left_pending(plan)


def question(plan: results.PropagationReport) -> str:
    """The prompt that asks whether to carry a plan out. It stresses any full refresh."""
    count = words.count(len(plan.full_refresh), "incremental model")
    return f"Carry this out{f', and FULLY REFRESH {count}' if plan.full_refresh else ''}?"


def propagation_view(report: results.PropagationReport) -> View:
    """How a propagation ended. Where consent was asked for, the plan has been shown already."""
    if not report.changes:
        yield Line("No recorded change is pending.")
    elif report.outcome == "nothing_to_do":
        yield from plan_view(report)
        yield Line("There is nothing to carry out.")
    elif report.outcome == "planned":
        yield from plan_view(report)
        yield Line("This was a dry run; nothing was changed.")
    elif report.outcome == "declined":
        yield Line("Nothing was changed.")
    else:
        yield Title("Propagation result")
        for file, backup in report.backups.items():
            yield Line(f"Edited {file}; the backup is {backup}")
        stats = [node for run in report.runs if run.run_stats for node in run.run_stats.nodes]
        for node in (node for node in stats if node.stats.error):
            assert node.stats.error is not None
            yield Line(Styled(f"{node.name} failed: {words.error(node.stats.error)}", "bad"))
        taken = len(report.incorporate) if report.outcome == "succeeded" else 0
        yield Fields(
            {
                "rebuilt": words.count(sum(n.stats.status == "success" for n in stats), "model"),
                "refused": words.count(len(report.refused), "model") if report.refused else None,
                "incorporated": words.count(taken, "source"),
                "outcome": words.outcome(report.outcome),
            }
        )
        yield from _left_pending(report)


def generated_view(report: results.GeneratedSources) -> View:
    """The generated YAML, or where it was written."""
    notes = [f"Left out: {text}" for text in _grouped(report.skipped)]
    if report.yaml and not report.output_file:
        comments = "".join(f"# {' '.join(note.split())}\n" for note in notes)
        yield Raw(comments + report.yaml)
        return
    declared = f"Declared {words.count(len(report.tables), 'table')} in {report.output_file}"
    yield Line(declared if report.tables else "No table is left to declare.")
    yield from map(Line, notes)


def export_view(report: results.MetadataExportReport) -> View:
    """The files that an export wrote, and their row counts."""
    for file in report.files:
        yield Line(f"Wrote {file}")
    counts = {name: words.count(rows, "row") for name, rows in report.rows.items()}
    yield Fields(counts | {"scope": report.scope})


def _edit(edit: results.DeclarationEdit) -> Styled:
    parts = {"add": edit.added, "remove": edit.removed}
    parts["update the type of"] = edit.retyped
    text = "; ".join(f"{verb} {', '.join(names)}" for verb, names in parts.items() if names)
    return (
        Styled(f"BY HAND: {text} ({edit.manual})", "warning") if edit.manual else Styled(text, None)
    )


def _left_pending(report: results.PropagationReport) -> View:
    for text in _grouped(report.left_pending):
        yield Line(Styled(f"Left pending: {text}", "warning"))


def _grouped(notes: Sequence[results.TableNote | results.PendingSource]) -> list[str]:
    names = defaultdict(list)
    for note in notes:
        names[note.why].append(note.name)
    return [f"{words.names(group)} ({why})" for why, group in names.items()]

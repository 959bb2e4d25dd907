"""Chooses the nodes that `retry --failed` takes, out of a plan for the whole command."""

from collections.abc import Set
from dataclasses import dataclass

from ods_engine.project.graph import Project
from ods_engine.results.failures import Retried, Withheld
from ods_engine.results.plan import Action, Plan, PlanEntry, ReasonCode
from ods_engine.results.reasons import Trait, codes_with

#: These hold again as soon as a node has built, so they are no sign that it has changed since.
_RECURRING = codes_with(Trait.RECURS)


@dataclass(frozen=True)
class RetrySelection:
    """The nodes to run, and the account of them for the report."""

    #: dbt's ids, tests included.
    nodes: list[str]
    retried: Retried


def narrow(
    project: Project, plan: Plan, failures: Set[str], command_line: str, stamped: Set[str]
) -> RetrySelection:
    """Selects what failed, less the nodes whose parents need a build that this retry omits.

    `failures` holds what failed or was skipped, and the nodes whose tests failed. `stamped` holds
    the nodes that would be reused but for `run_started_at`.
    """
    #: Nodes that need building, but that this retry doesn't build.
    stale: dict[str, PlanEntry] = {}
    #: Nodes that any run would build. To wait for one would be to wait for ever.
    recurring: set[str] = set()
    taken, held_back, changed_since = [], [], []
    for entry in plan.entries:
        parent = next((stale[each] for each in _reads(entry) if each in stale), None)
        builds = entry.action is not Action.REUSE
        if entry.node not in failures:
            if builds:
                if not parent and (entry.node in stamped or _recurs(project, entry, recurring)):
                    recurring.add(entry.node)
                else:
                    stale[entry.node] = entry
                changed_since.append(Withheld(node=entry.node, reason=entry.reasons[0].message))
        elif builds and parent:
            stale[entry.node] = entry
            reason = f"it reads {parent.name}, which needs building but is not in this retry"
            held_back.append(Withheld(node=entry.node, reason=reason))
        else:
            taken.append(entry)
    ours = {entry.node for entry in taken}
    sources = {node.id for node in project.of_kind("source")}
    checks = [
        check
        for check in plan.checks
        if check.node in failures or not (ours | (sources & failures)).isdisjoint(check.depends_on)
        # A test of a node that is taken must still block that node's readers.
        if not ours.isdisjoint(check.depends_on) or stale.keys().isdisjoint(check.depends_on)
        if all(stale[each].before for each in check.depends_on if each in stale)
    ]
    tested = {each for check in checks for each in check.depends_on} & sources
    due = {each for c in plan.checks if c.action is Action.BUILD for each in c.depends_on} & sources
    ids = {node.public_id: node.id for node in project.nodes.values()}
    planned = {entry.node for entry in plan.entries}
    return RetrySelection(
        nodes=[ids[entry.node] for entry in (*taken, *checks) if entry.node in ids],
        retried=Retried(
            of=command_line,
            retried=[entry.node for entry in taken if entry.action is not Action.REUSE],
            reused=[entry.node for entry in taken if entry.action is Action.REUSE],
            held_back=held_back,
            changed_since=changed_since,
            not_planned=sorted(
                node for node in failures - planned - sources if not node.startswith("check-")
            ),
            source_tests=sorted(tested),
            source_tests_changed_since=sorted(due - tested),
        ),
    )


def _recurs(project: Project, entry: PlanEntry, recurring: Set[str]) -> bool:
    excused = {*_RECURRING, ReasonCode.DEFERRED}
    is_view = project.nodes[entry.node].materialized == "view"
    if is_view and not recurring.isdisjoint(entry.depends_on):
        # The plan foresees that it is dropped along with that parent.
        excused.add(ReasonCode.RELATION_MISSING)
    return all(
        reason.code in excused
        or reason.subject in recurring
        # With no subject, it is SQL that ODS can't follow.
        or (reason.code is ReasonCode.UNKNOWN_INPUT and reason.subject is None)
        for reason in entry.reasons
    )


def _reads(entry: PlanEntry) -> list[str]:
    """Its evidence also names what it reads through a view, or without a ref."""
    return [*entry.depends_on, *(each.subject for each in entry.evidence)]

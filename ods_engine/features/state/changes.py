"""Describes what differs between two states of one node."""

from collections.abc import Iterator

from ods_engine.models.records import Fingerprint, NodeRecord, Version
from ods_engine.planning.node_plan import NodePlan
from ods_engine.planning.warehouse_state import UNTRACKED, VOLATILE
from ods_engine.project.graph import Project
from ods_engine.results.history import Change


def changes_between(project: Project, before: NodeRecord, after: NodeRecord) -> list[Change]:
    """Lists the changes in code and inputs from one build of a node to a later one."""
    if after.status != "built":
        return []
    changes = list(_code_changes(before.fingerprint, after.fingerprint))
    for key, version in sorted(after.inputs.items()):
        earlier = before.inputs.get(key)
        if key not in (UNTRACKED, VOLATILE) and earlier and version.data != earlier.data:
            changes.append(_input_change(*project.identify(key), earlier, version))
    return changes


def pending_changes(node_plan: NodePlan, before: NodeRecord) -> list[Change]:
    """Lists the changes in a node's own code and in outside data since its last build."""
    facts = node_plan.facts
    changes = list(_code_changes(before.fingerprint, facts.code.fingerprint))
    # A view holds no data, so new data is no change to it.
    for key, version in () if facts.needs_only_shapes else sorted(facts.inputs.items()):
        earlier = before.inputs.get(key)
        if earlier is None or version.origin == "build" or version.data is None:
            continue
        is_newer = version.seen_at is not None and version.seen_at > before.at
        by_stamp = "sources.json" in (version.origin, earlier.origin)
        differs = (
            version.loaded_at != earlier.loaded_at if by_stamp else version.data != earlier.data
        )
        if is_newer and differs:
            changes.append(_input_change(*facts.identify(key), earlier, version))
    return changes


def _code_changes(before: Fingerprint | None, after: Fingerprint | None) -> Iterator[Change]:
    if before is None or after is None:
        return
    moved, undecided = after.compare(before)
    if moved:
        yield Change(
            kind="code",
            message=f"code changed: {', '.join(moved)}",
            changed=[n for n in moved if n in before.components and n in after.components],
            added=[name for name in moved if name not in before.components],
            removed=[name for name in moved if name not in after.components],
        )
    elif undecided:
        message = f"its code can't be compared without a compile: {', '.join(undecided)}"
        yield Change(kind="code_unknown", message=message, why=message)


def _input_change(subject: str, name: str, then: Version, now: Version) -> Change:
    before, after = then.data, now.data
    if now.origin == "build":
        message = f"{name} was rebuilt"
        return Change(kind="upstream", message=message, parent=subject, before=before, after=after)
    if then.loaded_at and now.loaded_at and then.loaded_at != now.loaded_at:
        before, after = then.loaded_at, now.loaded_at
    what = "moved" if now.origin == "clock" else "has new data"
    return Change(kind="data", message=f"{name} {what}", source=subject, before=before, after=after)

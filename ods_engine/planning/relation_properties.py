"""Tracks what a build gives a relation besides rows: grants, indexes, constraints, comments."""

import re
from collections.abc import Collection
from typing import Literal, get_args

from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.utils.digests import digest

#: A `rule` is a trigger or a row security policy.
PropertyKind = Literal["grant", "index", "constraint", "comment", "rule"]
_REF = re.compile(r"\bref\s*\(")
_GRANT = re.compile(r"grant|revoke", re.IGNORECASE)


def declared_kinds(node: Node) -> Collection[PropertyKind]:
    """Lists the kinds of property that a build sets. The rest are not dbt's to manage."""
    if node.hooks or not (node.writes_in_place or node.kind == "source"):
        return get_args(PropertyKind)
    config = node.config
    has_contract = (config.get("contract") or {}).get("enforced")
    declared: dict[PropertyKind, object] = {
        "grant": config.get("grants"),
        "index": config.get("indexes") or has_contract,
        "constraint": has_contract,
        "comment": any((config.get("persist_docs") or {}).values()),
    }
    return [kind for kind, value in declared.items() if value]


def sets_grants(node: Node) -> bool:
    """Says whether the node's config or hooks grant or revoke anything."""
    return bool(node.config.get("grants")) or any(map(_GRANT.search, node.hooks))


def altered_parents(project: Project, node: Node) -> list[Node]:
    """Lists the parents that its hooks may give an index or a grant. It builds when they do."""
    if not any(map(_REF.search, node.hooks)):
        return []
    parents = project.real_parents(node)
    return [parent for parent in parents if parent.is_buildable and not parent.writes_in_place]


def outside_hooks(project: Project, node: Node) -> str | None:
    """Digests the run hooks and children's hooks that may add to its relation, if any may."""
    children = (project.nodes[child] for child in sorted(project.children[node.id]))
    hooks = [child.hooks for child in children if node in altered_parents(project, child)]
    return digest(hooks, project.run_hooks) if hooks or project.run_hooks else None


def relation_property(kind: PropertyKind, keyed_digest: str) -> str:
    """Returns the form in which one property is stored: its kind and a digest."""
    return f"{kind}:{keyed_digest[:12]}"


def changed_kinds(node: Node, built: Collection[str], now: Collection[str]) -> list[str]:
    """Lists the kinds that lost a member since the build, or gained one that a build drops."""
    gained = _kinds({*now} - {*built})
    if node.writes_in_place:
        gained &= {"grant"} if node.config.get("grants") else set()
    return sorted(_kinds({*built} - {*now}) | gained)


def _kinds(relation_properties: Collection[str]) -> set[str]:
    return {each.partition(":")[0] for each in relation_properties}

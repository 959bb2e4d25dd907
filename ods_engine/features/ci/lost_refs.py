"""What the files alone show to be gone, when dbt can't parse them. dbt stops at its first error."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

from ods_engine.features.ci.file_locations import yaml_file
from ods_engine.features.ci.interfaces import removal_violations
from ods_engine.features.ci.project_folder import code_paths, mappings_in, text_of, yaml_of
from ods_engine.features.ci.rules import Rule, RuleViolation
from ods_engine.project.graph import Project
from ods_engine.project.node import Node

_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_REF = re.compile(
    r"""\bref\(\s*(?:['"][^'"]+['"]\s*,\s*)?['"]([^'"]+)['"]\s*"""
    r"""(?:,\s*v(?:ersion)?\s*=\s*['"]?([\w.]+)['"]?\s*)?\)"""
)


def lost_ref_violations(base: Project, folder: Path, now: datetime) -> Iterator[RuleViolation]:
    """Finds the removed models and seeds, and the files that still `ref` them."""
    own = [node for node in base.nodes.values() if node.package_name == base.name]
    stems = _stems(folder)
    targets = [node for node in own if node.kind in ("model", "seed") and stems]
    gone = {node.id: node for node in targets if _is_gone(node, folder, stems)}
    kept = {node.name for node in targets if node.id not in gone} | stems
    for old in gone.values():
        yield from removal_violations(old, base.label(old), "removed", now)
    for reader in (node for node in own if not node.is_test and node.id not in gone):
        lost = [gone[key] for key in reader.parents if key in gone]
        refs = _REF.findall(_COMMENT.sub("", text_of(folder / reader.file))) if lost else []
        for old in lost:
            is_pinned = (old.name, str(old.version)) in refs
            if is_pinned or ((old.name, "") in refs and old.name not in kept):
                message = f"{base.label(reader)} still refs {base.label(old)}, which is removed"
                yield RuleViolation(Rule.REMOVED_TABLE_READ, message, reader)


def _stems(folder: Path) -> set[str]:
    """Of the files that dbt would take for models and seeds."""
    found: set[str] = set()
    for path in code_paths(folder, "model", "seed") if yaml_of(folder / "dbt_project.yml") else ():
        with suppress(OSError, ValueError):
            files = path.rglob("*")
            found.update(each.stem for each in files if each.suffix in (".sql", ".py", ".csv"))
    return found


def _is_gone(node: Node, folder: Path, stems: set[str]) -> bool:
    version, listed = node.version, _listed_versions(node, folder)
    if listed:
        return version is not None and str(version) not in listed
    return stems.isdisjoint(
        {PurePosixPath(node.file).stem, node.name, f"{node.name}_v{version or 1}"}
    )


def _listed_versions(node: Node, folder: Path) -> set[str]:
    models = yaml_of(folder / yaml_file(node)).get("models") if yaml_file(node) else None
    entries = (each for each in mappings_in(models) if each.get("name") == node.name)
    return {str(each.get("v")) for entry in entries for each in mappings_in(entry.get("versions"))}

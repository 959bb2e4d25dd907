"""Brings the `columns:` lists of sources in line with their tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from ods_engine.config.settings import Settings
from ods_engine.features.drift.schema_diff import members
from ods_engine.features.drift.source_history import KnownSource
from ods_engine.features.drift.versions import pending_changes
from ods_engine.features.drift.yaml_editing import ColumnsEdit, TableKey, edited
from ods_engine.models.table_schemas import TableSchema
from ods_engine.project.graph import Project
from ods_engine.project.jinja_reach import has_jinja
from ods_engine.project.node import Node
from ods_engine.project.project_files import MAX_YAML_BYTES
from ods_engine.results.metadata import DeclarationEdit
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.utils.atomic_writes import write_user_file
from ods_engine.utils.errors import ErrorCode, OdsError


@dataclass
class SourceYaml:
    """The planned edits to the YAML files that declare sources."""

    edits: list[DeclarationEdit] = field(default_factory=list)
    #: Each file's bytes when the plan was made, and after the edits.
    files: dict[Path, tuple[bytes, bytes]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def check(self, settings: Settings) -> None:
        """Raises if any of the files has been edited since the plan was made."""
        for path, (before, _) in self.files.items():
            if not path.is_file() or path.read_bytes() != before:
                raise OdsError(
                    ErrorCode.STATE_CONFLICT,
                    f"`{settings.show(path)}` was edited after the plan; nothing was changed",
                    "run the command again",
                )

    def write(self, settings: Settings) -> dict[str, str]:
        """Backs up and rewrites each file. Returns the backups' paths, by file."""
        self.check(settings)
        backups, stamp = {}, datetime.now(UTC).strftime("%Y%m%d%H%M%S")
        for path, (before, after) in self.files.items():
            names = (Path(f"{path}.{stamp}{f'-{n}' if n else ''}.bak") for n in count())
            backup = next(name for name in names if not name.exists())
            write_user_file(backup, before, may_replace=False)
            write_user_file(path, after, may_replace=True)
            backups[settings.show(path)] = settings.show(backup)
        return backups


def plan_declarations(
    settings: Settings, project: Project, changed: Iterable[tuple[KnownSource, Node]]
) -> SourceYaml:
    """Plans the YAML edits for changed sources. One that isn't safe is left to the user."""
    plan = SourceYaml()
    by_file: defaultdict[Path, dict[TableKey, tuple[Node, ColumnsEdit]]] = defaultdict(dict)
    for known, source in changed:
        edit = wanted_edit(known, source.columns, project.dialect)
        if not (edit.add or edit.remove or edit.retype):
            continue
        if source.package_name == project.name:
            key = (source.source_name, source.name)
            by_file[settings.project_dir / source.file][key] = (source, edit)
        else:
            plan.warnings.append(f"a package declares {project.label(source)}, so it isn't edited")
    for path, wanted in by_file.items():
        # dbt renders a declaration's text, so a name from upstream must not be able to hold code.
        refused = {
            key: "dbt would read a new name or type as Jinja"
            for key, (_, edit) in wanted.items()
            if has_jinja(repr([[*e.values()] for e in (*edit.add, edit.retype)]))
        }
        try:
            if path.stat().st_size > MAX_YAML_BYTES:
                raise ValueError("too large")
            before = path.read_bytes()
            edits = {key: edit for key, (_, edit) in wanted.items() if key not in refused}
            text, unsafe = edited(before.decode(), edits)
            refused |= unsafe
            if text.encode() != before:
                plan.files[path] = (before, text.encode())
        except (OSError, ValueError):
            refused = dict.fromkeys(wanted, "the file can't be read as UTF-8 YAML of up to 10 MiB")
        plan.edits += (
            DeclarationEdit(
                source=source.id,
                name=project.label(source),
                file=settings.show(path),
                added=[str(entry["name"]) for entry in edit.add],
                removed=list(edit.remove),
                retyped=list(edit.retype),
                manual=refused.get(key),
            )
            for key, (source, edit) in wanted.items()
        )
    return plan


def wanted_edit(known: KnownSource, declared: Mapping[str, Any], dialect: str) -> ColumnsEdit:
    """Works out the edit to one source's `columns:` list.

    It covers only what changed upstream, since a list may leave columns out on purpose.
    """
    source = known.source
    if not (declared and source.base and source.latest and source.latest.shape):
        return ColumnsEdit()
    now = _types(source.latest.shape)
    earlier = {name for each in source.relied_on if each.shape for name in _types(each.shape)}
    actual = {name: _actual(name, [*now, *earlier]) for name in declared}
    typed = [str(each["data_type"]) for each in declared.values() if each.get("data_type")]
    # A file's types are not the words that the warehouse would use for them.
    typed = [] if source.is_file else typed

    def spelled(type_: str) -> str:
        type_ = declared_type(type_)
        is_lower = all(each.islower() for each in typed) and not re.search("['\"]", type_)
        return type_.lower() if is_lower else type_

    changes = pending_changes(source)
    lists_fields = {name.partition(".")[0] for name in actual.values() if name and "." in name}
    is_lower = all(name == name.lower() for name in declared)
    retyped = {
        name for c in changes if c.kind != "added" or c.within for name in (c.column, c.within)
    }
    return ColumnsEdit(
        add=[
            column_entry(c.column, spelled(now[c.column]) if typed else None, dialect, is_lower)
            for c in changes
            if c.kind == "added" and c.column and c.column not in actual.values()
            if c.within is None or c.within in lists_fields
        ],
        remove=[name for name, found in actual.items() if found and found not in now],
        retype={
            name: spelled(now[found])
            for name, found in actual.items()
            if typed and found in retyped and found in now
            if (old := declared[name].get("data_type"))
            and old.lower() != spelled(now[found]).lower()
        },
    )


def column_entry(
    name: str, type_: str | None, dialect: str, prefers_lower: bool
) -> dict[str, str | bool]:
    """Makes an entry of a `columns:` list, with `quote` where the name needs it."""
    is_plain = is_plain_name(name.replace(".", "_"), dialect)
    entry: dict[str, str | bool] = {"name": name.lower() if is_plain and prefers_lower else name}
    return entry | ({"data_type": type_} if type_ else {}) | ({} if is_plain else {"quote": True})


def is_plain_name(name: str, dialect: str) -> bool:
    """Tells whether a name means the same without quotes."""
    rules = rules_for(dialect)
    return name.isidentifier() and rules.fold(name, False) == rules.fold(name, True)


def declared_type(type_: str) -> str:
    """Returns a type as YAML declares it, without the labels that follow an enum's name."""
    return re.sub(r' \[".*"\]$', "", type_, flags=re.DOTALL)


def _types(shape: TableSchema) -> dict[str, str]:
    return {".".join(each.path): each.type for each in members(shape).values()} | dict(
        shape.columns
    )


def _actual(declared: str, names: Sequence[str]) -> str | None:
    bare = declared.strip('"`')
    if bare in names:
        return bare
    return next((name for name in names if name.lower() == bare.lower()), None)

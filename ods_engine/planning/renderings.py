"""A node's compiled code, and what that code reads in the warehouse."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from ods_engine.planning.fittings import fitted_parents
from ods_engine.planning.records import Analysis, Fingerprint, NodeRecord
from ods_engine.planning.templates import has_jinja
from ods_engine.project.graph import Node, Project
from ods_engine.sql.reads import Reads, query_reads
from ods_engine.sql.start_time import without_start_time
from ods_engine.sql.statements import Statement, hook_statements

_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")
_EXPRESSION = re.compile(r"\{\{.*?\}\}", re.DOTALL)


@dataclass(frozen=True)
class Rendering:
    """A node's code as dbt compiled it. Held in memory only."""

    sql: str | None = None
    #: Which side of `is_incremental()` `sql` is. `unknown` for SQL taken from artifacts.
    branch: Literal["full", "incremental", "unknown"] = "unknown"
    other_branch: str | None = None
    hooks: tuple[str, ...] | None = None
    #: Something that compiling it did, or tried, which makes it run every time.
    problem: str | None = None
    #: By component, its texts as they render with `run_started_at` held still.
    timeless: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: dbt's `run_started_at`, and the queries that its Jinja made. Only the worker knows them.
    started_at: str | None = None
    queries: Sequence[str] | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Rendering":
        hooks = fields.get("hooks")
        return cls(**fields | {"hooks": None if hooks is None else tuple(hooks)})

    @property
    def branches(self) -> tuple[str | None, str | None]:
        """The SQL of a full build, and that of an incremental run."""
        if self.branch == "incremental":
            return self.other_branch, self.sql
        return self.sql, self.other_branch

    def without_start_time(self, dialect: str) -> "Rendering":
        """The same, with `run_started_at` taken out of each branch where it is only a stamp."""
        if self.started_at is None:
            return self
        start = datetime.fromisoformat(self.started_at)
        sql, other = (
            s and without_start_time(s, start, dialect) for s in (self.sql, self.other_branch)
        )
        return replace(self, sql=sql, other_branch=other)


def standing_analysis(
    record: NodeRecord | None,
    fingerprint: Fingerprint,
    body: Iterable[str],
    hooks: Iterable[str],
) -> Analysis:
    """The parts of the record's analysis whose components are known to be unchanged."""
    if record is None or record.fingerprint is None:
        return Analysis()
    changed, undecided = fingerprint.compare(record.fingerprint)
    moved = {*changed, *undecided}
    return Analysis(
        query=None if moved & {"engine", *body} else record.analysis.query,
        hooks=None if moved & {"engine", "config", *hooks} else record.analysis.hooks,
        sent=record.analysis.sent,
        queried=record.analysis.queried,
        queried_tables=record.analysis.queried_tables,
    )


def reads_of_query(
    node: Node, rendering: Rendering, standing: Analysis, dialect: str, reads_command: bool
) -> tuple[Reads | None, Reads | None]:
    """What would be read now, and what a later run that finds the table in place would.

    `reads_command` says that its Jinja can tell `dbt compile` from `dbt build`.
    """
    if node.kind in ("seed", "unit_test"):
        return Reads(), Reads()
    if node.is_python:
        return Reads(data_shapes_columns=True), Reads(data_shapes_columns=True)
    if rendering.sql is None or (rendering.branch == "unknown" and reads_command):
        return standing.query, standing.query
    reads = query_reads(rendering.sql, dialect)
    if rendering.branch == "unknown":
        return reads, standing.query if node.has_branches or node.is_microbatch else reads
    if node.has_branches and rendering.branch == "full":
        other = rendering.other_branch
        return reads, None if other is None else query_reads(other, dialect)
    return reads, reads


def reads_of_hooks(
    node: Node, rendering: Rendering, standing: Analysis, project: Project
) -> tuple[Statement, ...] | None:
    dialect = project.dialect
    header = [str(node.config["sql_header"])] if node.config.get("sql_header") else []
    hooks = rendering.hooks
    if hooks is None and node.hooks:
        if standing.hooks is not None:
            return standing.hooks
        hooks = _plain_hooks(node, dialect)
        if hooks is None:
            return None
    parents = [p.relation for p in fitted_parents(project, node) if p.relation] if hooks else []
    texts = dict.fromkeys((*header, *(hooks or ())))
    return tuple(s for sql in texts for s in hook_statements(sql, dialect, node.relation, parents))


def _plain_hooks(node: Node, dialect: str) -> tuple[str, ...] | None:
    """Hooks that can be read without dbt: only `{{ this }}`, or a grant with values in it."""
    plain = []
    for hook in node.hooks:
        sql = _THIS.sub(lambda _: str(node.raw.get("relation_name")), hook)
        blanked = _EXPRESSION.sub("x", sql)
        if has_jinja(sql) and ("{%" in sql or hook_statements(blanked, dialect)):
            return None
        plain.append(blanked)
    return tuple(plain)

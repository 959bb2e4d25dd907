"""What a manifest's tests, constraints and configs say about keys and references."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ods_engine.features.erd.test_targets import Targets
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.erd import Basis
from ods_engine.sql.columns.dialects import rules_for

ENTITY_KINDS = ("model", "seed", "snapshot", "source")
ClaimKind = Literal["primary_key", "unique", "not_null", "reference"]

#: What each test says, and its argument that names the columns.
_TESTS: dict[str, tuple[ClaimKind, str]] = {
    "unique": ("unique", "column_name"),
    "not_null": ("not_null", "column_name"),
    "relationships": ("reference", "column_name"),
    "dbt_utils.relationships_where": ("reference", "column_name"),
    "dbt_utils.unique_combination_of_columns": ("unique", "combination_of_columns"),
    "dbt_expectations.expect_column_values_to_be_unique": ("unique", "column_name"),
    "dbt_expectations.expect_column_values_to_not_be_null": ("not_null", "column_name"),
    "dbt_expectations.expect_compound_columns_to_be_unique": ("unique", "column_list"),
}
#: A project may keep its own copy of a package's test.
_BY_BARE_NAME = {name.rpartition(".")[2]: meaning for name, meaning in _TESTS.items()}
_CONSTRAINTS: dict[str, ClaimKind] = {
    "primary_key": "primary_key",
    "unique": "unique",
    "not_null": "not_null",
    "foreign_key": "reference",
}
_ROW_FILTERS = ("where", "row_condition", "from_condition")
#: These never look at `unique_key`, or replace whole partitions by it.
_KEYLESS_STRATEGIES = ("append", "insert_overwrite", "microbatch")
_NAME = re.compile(r'([^\W\d][\w$]*)|"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\]')
_GROUPED_BY = re.compile(r"\bgroup by\s([^()]*?)\shaving count\(\*\) > 1", re.IGNORECASE)
_TABLE_AND_COLUMNS = re.compile(r"([^()]+)(?:\((.*?)\).*)?", re.DOTALL)


@dataclass(frozen=True)
class DeclaredKey:
    """One statement about a table's columns, by a test, a constraint or a config."""

    kind: ClaimKind
    node: str
    columns: tuple[str, ...]
    basis: Basis
    evidence: str
    to: str | None = None
    #: Empty when a foreign key leaves them to the target's primary key.
    to_columns: tuple[str, ...] = ()
    #: Its test covers only some rows.
    is_partial: bool = False
    #: Its test lets a build pass with rows that break it.
    is_lenient: bool = False
    #: From `unique_key`, which no warehouse enforces.
    is_config: bool = False

    @property
    def is_proof(self) -> bool:
        """Whether it holds for every row, in every build that passes."""
        return not (self.is_partial or self.is_lenient)


class DeclaredKeys:
    """Reads a project's statements into `all`, and why some were skipped into `diagnostics`."""

    def __init__(self, project: Project, dialect: str | None = None) -> None:
        self._rules = rules_for(project.dialect if dialect is None else dialect)
        self._project = project
        self._targets = Targets(project)
        self.all: list[DeclaredKey] = []
        self.diagnostics: list[str] = []
        for node in project.of_kind(*ENTITY_KINDS):
            self._read_constraints(node)
            self._read_unique_key(node)
        for test in sorted(project.of_kind("test"), key=lambda test: test.id):
            self._read_test(test)

    def declared_name(self, column: Mapping[str, Any]) -> str:
        """The name of an entry under `columns:`."""
        name = str(column.get("name"))
        if column.get("quote"):
            return self._rules.fold(name, quoted=True)
        return self._column(name) or self._rules.fold(name, quoted=True)

    def _column(self, text: object, quoted: bool = False) -> str | None:
        """None for an expression."""
        if quoted:
            return self._rules.fold(str(text), quoted=True)
        match = _NAME.fullmatch(text.strip()) if isinstance(text, str) else None
        if match is None:
            return None
        return self._rules.fold(match[match.lastindex or 0].replace('""', '"'), not match[1])

    def _columns(self, value: object, quoted: bool = False) -> tuple[str, ...] | None:
        if isinstance(value, str):
            value = [value] if self._column(value) else value.split(",")
        names = [self._column(each, quoted) for each in value] if isinstance(value, list) else []
        return tuple(filter(None, names)) if names and all(names) else None

    def _skip(self, evidence: str, why: str) -> None:
        self.diagnostics.append(f"{evidence}: {why}")

    def _read_constraints(self, node: Node) -> None:
        for column in node.columns.values():
            for constraint in column.get("constraints") or ():
                self._read_constraint(node, constraint, (self.declared_name(column),))
        for constraint in node.constraints:
            self._read_constraint(node, constraint, self._columns(constraint.get("columns")))

    def _read_constraint(
        self, node: Node, constraint: Mapping[str, Any], columns: tuple[str, ...] | None
    ) -> None:
        kind = _CONSTRAINTS.get(str(constraint.get("type")))
        if kind is None:
            return
        evidence = f"constraint {constraint['type']} on {self._project.label(node)}"
        if columns is None:
            self._skip(evidence, "it doesn't list plain columns")
        elif kind != "reference":
            self.all.append(DeclaredKey(kind, node.id, columns, "declared", evidence))
        else:
            table, listed = constraint.get("to"), constraint.get("to_columns")
            parts = _TABLE_AND_COLUMNS.fullmatch(_expression(constraint, self._targets, node))
            if not table and parts:
                table, listed = parts[1], parts[2]
            target = self._targets.find(str(table or "").strip(), node)
            to_columns = self._columns(listed) if listed else ()
            if target is None or to_columns is None:
                self._skip(evidence, "it refers to no single table and columns of this project")
            else:
                self.all.append(
                    DeclaredKey(kind, node.id, columns, "declared", evidence, target.id, to_columns)
                )

    def _read_unique_key(self, node: Node) -> None:
        given = node.config.get("unique_key")
        is_merged = node.materialized == "incremental" and (
            node.config.get("incremental_strategy") not in _KEYLESS_STRATEGIES
        )
        if not given or not (is_merged or node.kind == "snapshot"):
            return
        evidence = f"config unique_key on {self._project.label(node)}"
        columns = self._columns(given)
        if columns is None:
            self._skip(evidence, "it is an expression, so it gives no key")
            return
        if node.kind == "snapshot":
            # It holds a row for each version of a key.
            renamed = (node.config.get("snapshot_meta_column_names") or {}).get("dbt_valid_from")
            columns += self._columns(renamed or "dbt_valid_from") or ()
        self.all.append(
            DeclaredKey("primary_key", node.id, columns, "declared", evidence, is_config=True)
        )

    def _read_test(self, test: Node) -> None:
        generic = test.test_metadata
        name, namespace = str(generic.get("name")), generic.get("namespace")
        is_own = namespace in (None, "dbt", test.package_name)
        meaning = _BY_BARE_NAME.get(name) if is_own else _TESTS.get(f"{namespace}.{name}")
        if meaning is None:
            return
        kind, argument = meaning
        given = generic.get("kwargs") or {}
        arguments = {**given, **(given.get("arguments") or {})}
        subject = self._targets.subject(test, str(arguments.get("model")))
        columns = self._columns(arguments.get(argument), bool(arguments.get("quote_columns")))
        why = "it tests an expression, or no table of this project"
        if kind == "unique" and columns is None and "{{" in str(arguments.get(argument)):
            # The manifest has the arguments before Jinja, and the SQL after it.
            grouped = _GROUPED_BY.findall(test.compiled_code or "")
            columns = self._columns(grouped[-1]) if grouped else None
            why = why if grouped else "Jinja names its columns, and it isn't compiled"
        if subject is None or columns is None:
            self._skip(test.id, why)
            return
        target, to_columns = None, self._columns(arguments.get("field"))
        if kind == "reference":
            target = self._targets.referenced(test, subject, str(arguments.get("to")))
            if target is None or to_columns is None:
                self._skip(test.id, "it refers to no single table and column of this project")
                return
        is_partial = any(test.config.get(key) or arguments.get(key) for key in _ROW_FILTERS)
        is_lenient = _is_lenient(test.config)
        if is_partial:
            self._skip(test.id, "it checks only some rows, so it says nothing of the whole table")
        elif is_lenient and kind == "unique":
            self._skip(test.id, "duplicates don't make it fail, so it proves no key")
        to = target.id if target else None
        self.all.append(
            DeclaredKey(
                kind, subject.id, columns, "tested", test.id, to, to_columns or (), is_partial,
                is_lenient,
            )
        )  # fmt: skip


def _expression(constraint: Mapping[str, Any], targets: Targets, node: Node) -> str:
    """The older form of a foreign key, with a node's id in place of its Jinja."""

    def named(jinja: re.Match[str]) -> str:
        target = targets.find(jinja[0], node)
        return target.id if target else "?"

    text = re.sub(r"^\s*\{\{[^{}]*\}\}\s*\.", "", str(constraint.get("expression") or ""))
    return re.sub(r"\{\{[^{}]*\}\}", named, text)


def _is_lenient(config: Mapping[str, Any]) -> bool:
    threshold = "".join(str(config.get("error_if") or "!=0").split())
    only_warns = str(config.get("severity")).lower() == "warn"
    return only_warns or threshold not in ("!=0", "<>0", ">0", ">=1")

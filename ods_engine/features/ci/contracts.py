"""What an enforced contract promises, and the promises that a change takes back."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError

from ods_engine.features.ci.column_types import type_change
from ods_engine.features.ci.rules import Rule, RuleViolation, quoted
from ods_engine.lineage.graph import Dataset
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.parsing import UnreadableSqlError, parse
from ods_engine.warehouses.base import Warehouse

_HOLD_CONSTRAINTS = ("table", "incremental")
_REF_NAME = re.compile(r"""['"]([^'"]+)['"]\s*(?:\)|,\s*v)""")


class ContractConstraint(NamedTuple):
    """One constraint of a contract, in a form that compares equal however it is written."""

    type: str
    columns: tuple[str, ...]
    expression: str = ""


def is_enforced(node: Node) -> bool:
    """Whether the node has an enforced contract."""
    return bool((node.config.get("contract") or {}).get("enforced"))


def promised_columns(node: Node, dialect: str) -> dict[str, str]:
    """The type of each column of an enforced contract, by the name that the warehouse compares."""
    columns = node.columns.values() if is_enforced(node) else ()
    return {_name(each, dialect): str(each.get("data_type") or "") for each in columns}


def promised_constraints(node: Node, dialect: str) -> set[ContractConstraint]:
    """The constraints of an enforced contract, whether written on the model or on a column."""
    if not is_enforced(node):
        return set()
    found = set()
    for each, columns in _written_constraints(node, dialect):
        kind = str(each.get("type"))
        # A foreign key's table is in each target's own schema.
        text = "" if kind == "foreign_key" else _spelling(each.get("expression"), dialect)
        found.add(ContractConstraint(kind, () if kind == "check" else columns, text))
    return found


def foreign_keys(node: Node, project: Project, dialect: str) -> set[tuple[tuple[str, ...], Node]]:
    """The columns and the referenced node of each foreign key that says `to`."""
    return {
        (columns, project.nodes[key])
        for each, columns in (_written_constraints(node, dialect) if is_enforced(node) else ())
        if (key := referred(project, node.parents, each.get("to")))
    }


def referred(project: Project, candidates: Iterable[str], call: object) -> str | None:
    """The one among `candidates` that a `ref(...)`, a `source(...)` or its rendering means."""
    names, nodes = _REF_NAME.findall(str(call)), project.nodes
    found = [
        key
        for key in candidates
        if key in nodes and (nodes[key].name in names or nodes[key].relation_name == call)
    ]
    return found[0] if call and len(found) == 1 else None


def column_name(text: str, dialect: str, quoted: bool = False) -> str:
    """Folds a name from YAML or a config as the warehouse does. It may bring its own quotes."""
    if len(text) > 2 and text[0] == text[-1] and text[0] in '"`':
        text, quoted = text[1:-1], True
    return rules_for(dialect).fold(text, quoted)


def broken_promises(
    old: Node, new: Node, name: str, warehouse: Warehouse
) -> Iterator[RuleViolation]:
    """Finds what the old contract promised and the new one doesn't."""
    dialect = warehouse.dialect
    if not is_enforced(old):
        return
    if not is_enforced(new):
        yield RuleViolation(
            Rule.CONTRACT_DROPPED, f"{name} no longer enforces its contract", new, None, True
        )
        return
    were, are = promised_columns(old, dialect), promised_columns(new, dialect)
    for column, was in were.items():
        change = type_change(was, are[column], warehouse) if column in are else None
        if change is None:
            message = f"the contract of {name} no longer has `{column}`"
            yield RuleViolation(Rule.CONTRACT_COLUMN_REMOVED, message, new, column, True)
        elif change in ("narrowed", "retyped"):
            rule = Rule[f"CONTRACT_COLUMN_{change.upper()}"]
            message = f"{name}.{column} is {change} from {was} to {are[column]}"
            yield RuleViolation(rule, message, new, column, True)
    kept = _implied(promised_constraints(new, dialect))
    is_unheld = old.materialized in _HOLD_CONSTRAINTS and new.materialized in ("view", "ephemeral")
    for each in sorted(promised_constraints(old, dialect)):
        if (each not in kept or is_unheld) and not (were.keys() - are.keys()) & {*each.columns}:
            place = f" on {', '.join(each.columns)}" if each.columns else ""
            why = f", as a {new.materialized} can't hold one" if each in kept else ""
            message = f"{name} loses a {each.type} constraint{place}{why}"
            yield RuleViolation(
                Rule.CONSTRAINT_DROPPED, message, new, next(iter(each.columns), None), True
            )


def mismatches(dataset: Dataset, warehouse: Warehouse) -> Iterator[RuleViolation]:
    """Finds columns that only one of a model's query and its contract has.

    The dataset's columns must be certain.
    """
    node = dataset.node
    if node is None or node.kind != "model" or not is_enforced(node):
        return
    promised = {
        name.partition(".")[0] if warehouse.types.lists_struct_fields else name
        for name in promised_columns(node, warehouse.dialect)
    }
    selected = set(dataset.columns or ())
    for names, words in (
        (promised - selected, "no longer selects {}, which its contract has"),
        (selected - promised, "selects {}, which its contract lacks"),
    ):
        if names:
            message = f"{dataset.name} {words.format(quoted(sorted(names)))}"
            yield RuleViolation(Rule.CONTRACT_MISMATCH, message, node, min(names))


def _written_constraints(
    node: Node, dialect: str
) -> Iterator[tuple[Mapping[str, Any], tuple[str, ...]]]:
    for each in node.constraints:
        yield each, tuple(sorted(column_name(name, dialect) for name in each.get("columns") or ()))
    for column in node.columns.values():
        yield from ((each, (_name(column, dialect),)) for each in column.get("constraints") or ())


def _spelling(expression: object, dialect: str) -> str:
    """The same however it is formatted."""
    text = str(expression or "")
    with suppress(UnreadableSqlError, SqlglotError):
        for query in parse(f"select {text}", dialect) if text else ():
            if isinstance(query, exp.Select) and len(query.selects) == 1:
                condition = query.selects[0]
                if not isinstance(condition, exp.Alias):
                    return condition.unnest().sql(dialect, normalize=True, comments=False)
    return "".join(text.split())


def _name(column: Mapping[str, Any], dialect: str) -> str:
    return column_name(str(column.get("name")), dialect, bool(column.get("quote")))


def _implied(constraints: set[ContractConstraint]) -> set[ContractConstraint]:
    found = set(constraints)
    for key in (each for each in constraints if each.type == "primary_key"):
        found.add(ContractConstraint("unique", key.columns))
        found.update(ContractConstraint("not_null", (name,)) for name in key.columns)
    return found

"""Finds keys and references that can't be true as written. It reports only what is certain."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from ods_engine.features.erd.declared_keys import DeclaredKey
from ods_engine.features.erd.keys import by_node
from ods_engine.lineage.graph import Dataset, LineageGraph
from ods_engine.results.erd import Contradiction, ContradictionKind, Diagram
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.columns.model import UNNAMED, Kind, TableColumns
from ods_engine.warehouses.registry import warehouse_for

_FAMILIES = {
    "number": r"u?(tiny|small|big|huge)?int(eger|\d+)?|(big)?(numeric|decimal)|number|float\d*"
    r"|double|real",
    "text": r"n?(var)?char(acter)?|text|string|bpchar",
    "time": r"date(time\d?)?|timestamp\w*",
    "boolean": r"bool(ean)?",
    "uuid": r"uuid",
}
_Column = tuple[str, str]


def find_contradictions(
    graph: LineageGraph,
    diagram: Diagram,
    keys: Sequence[DeclaredKey],
    references: Sequence[DeclaredKey],
) -> list[Contradiction]:
    """Lists missing columns, mismatched references and rival keys."""
    checker = _Checker(graph, diagram, references)
    found = [
        *checker.missing_columns([*keys, *references]),
        *(each for claim in references for each in checker.unlike_sides(claim)),
        *checker.rival_targets(),
        *checker.rival_primary_keys(keys),
    ]
    return sorted(found, key=lambda each: (each.entity, each.columns, each.kind))


class _Checker:
    def __init__(
        self, graph: LineageGraph, diagram: Diagram, references: Sequence[DeclaredKey]
    ) -> None:
        self._graph = graph
        self._entities = {entity.id: entity for entity in diagram.entities}
        self._references = by_node(references)

    def missing_columns(self, claims: Sequence[DeclaredKey]) -> Iterator[Contradiction]:
        mentions: defaultdict[_Column, set[str]] = defaultdict(set)
        for claim in claims:
            for entity, columns in ((claim.node, claim.columns), (claim.to, claim.to_columns)):
                for column in columns:
                    mentions[str(entity), column].add(claim.evidence)
        unlisted = rules_for(self._graph.dialect).pseudo_columns
        for (entity, column), evidence in mentions.items():
            known = _certain_columns(self._graph.datasets[entity])
            if known and column not in known and column not in unlisted:
                close = [name for name in known if name.lower() == column.lower()]
                close = close or difflib.get_close_matches(column, known, 1)
                yield Contradiction(
                    kind="missing_column",
                    entity=entity,
                    columns=[column],
                    message=f"{self._entities[entity].name} has no column `{column}`",
                    fix=f"did you mean `{close[0]}`?"
                    if close
                    else "add the column, or remove what names it",
                    evidence=sorted(evidence),
                )

    def unlike_sides(self, claim: DeclaredKey) -> Iterator[Contradiction]:
        ours, theirs = self._shown(claim.node, claim.columns), self._target(claim)
        if claim.to_columns and len(claim.columns) != len(claim.to_columns):
            message = f"{ours} references {theirs}, which is another number of columns"
            yield _about("unequal_sides", [claim], message, "list as many columns on each side")
            return
        type_rules = warehouse_for(self._graph.dialect).types
        for column, other in zip(claim.columns, claim.to_columns, strict=False):
            types = self._type(claim.node, column), self._type(str(claim.to), other)
            families = {_family(each) for each in types}
            is_strict = claim.basis == "declared" or type_rules.compares_strictly
            converts = not is_strict and families & {"text", "boolean"}
            if len(families) == 2 and None not in families and not converts:
                message = f"{ours} references {theirs}, but {types[0]} can't match {types[1]}"
                fix = "cast one side, or reference another column"
                yield _about("incompatible_types", [claim], message, fix)

    def rival_targets(self) -> Iterator[Contradiction]:
        for claims in self._references.values():
            whole = [c for c in claims if not c.is_partial and len(c.to_columns) == len(c.columns)]
            declared, tested = ([c for c in whole if c.basis == b] for b in ("declared", "tested"))
            for test in tested:
                rivals = [each for each in declared if each.columns == test.columns]
                if rivals and not any(self._may_agree(test, each) for each in rivals):
                    message = (
                        f"{self._shown(test.node, test.columns)} is declared to reference "
                        f"{self._target(rivals[0])}, but tested against {self._target(test)}"
                    )
                    fix = "point the constraint and the test at the same column"
                    yield _about("rival_targets", [rivals[0], test], message, fix)

    def rival_primary_keys(self, keys: Sequence[DeclaredKey]) -> Iterator[Contradiction]:
        declared = (claim for claim in keys if claim.kind == "primary_key" and not claim.is_config)
        for entity, claims in by_node(declared).items():
            for one, other in combinations(claims, 2):
                if set(one.columns) != set(other.columns):
                    both = " and ".join(self._shown(entity, each.columns) for each in (one, other))
                    fix = "keep one, or list all the columns in one model-level constraint"
                    message = f"{both} are both declared as the primary key"
                    yield _about("rival_primary_keys", [one, other], message, fix)
                    break

    def _may_agree(self, one: DeclaredKey, other: DeclaredKey) -> bool:
        ours, theirs = self._kin(one), self._kin(other)
        is_unknown = any(self._graph.datasets[table].is_opaque for table, _ in ours | theirs)
        return is_unknown or bool(ours & theirs)

    def _kin(self, claim: DeclaredKey) -> set[_Column]:
        """Its target, and each column that the target is copied from or references, in turn."""
        found: set[_Column] = set()
        pending = {(str(claim.to), claim.to_columns[0])}
        while pending:
            table, column = pending.pop()
            found.add((table, column))
            edges = self._graph.edges_into(self._graph.datasets[table])
            pending |= {e[:2] for e in edges if e.output == column and e.kind is Kind.IDENTITY}
            onward = (c for c in self._references.get(table, ()) if c.columns == (column,))
            pending |= {(str(c.to), name) for c in onward for name in c.to_columns}
            pending -= found
        return found

    def _type(self, entity: str, name: str) -> str | None:
        return next((c.data_type for c in self._entities[entity].columns if c.name == name), None)

    def _shown(self, entity: str, columns: Sequence[str]) -> str:
        return f"{self._entities[entity].name} ({', '.join(columns)})"

    def _target(self, claim: DeclaredKey) -> str:
        return self._shown(str(claim.to), claim.to_columns)


def _about(
    kind: ContradictionKind, claims: list[DeclaredKey], message: str, fix: str
) -> Contradiction:
    return Contradiction(
        kind=kind,
        entity=claims[0].node,
        columns=list(claims[0].columns),
        message=message,
        fix=fix,
        evidence=sorted({claim.evidence for claim in claims}),
    )


def _certain_columns(dataset: Dataset) -> TableColumns | None:
    """A model's catalog entry may be older than its SQL, so only the SQL counts."""
    if dataset.node is None or any("alter" in hook.lower() for hook in dataset.node.hooks):
        return None
    if not dataset.is_query:
        return dataset.columns
    selected = dataset.outputs
    is_named = selected and not any(column.name.startswith(UNNAMED) for column in selected)
    return dataset.columns if is_named else None


def _family(data_type: str | None) -> str | None:
    first_word = re.match(r"\w+(?=[^\[<]*$)", (data_type or "").lower())
    word = first_word[0] if first_word else ""
    return next((name for name, words in _FAMILIES.items() if re.fullmatch(words, word)), None)

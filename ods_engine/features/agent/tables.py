"""Tables and the ways between them, as someone who writes a query needs them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ods_engine.features.erd.entity_graph import EntityGraph
from ods_engine.lineage.graph import Dataset
from ods_engine.results.agent import Cardinality, Grain
from ods_engine.results.erd import EntityColumn


class JoinKey(NamedTuple):
    """Columns on which a table is unique, and what says so."""

    columns: tuple[str, ...]
    basis: str
    #: It rests on a `unique_key` config alone, which dbt never checks.
    is_unchecked: bool = False


@dataclass(eq=False)
class JoinableTable:
    """A table with its columns, its keys and the joins that start at it."""

    dataset: Dataset
    kind: str
    description: str | None
    #: None also for a file or a URL, which can hold a token.
    relation: str | None
    columns: dict[str, EntityColumn]
    #: The first is its grain.
    keys: list[JoinKey]
    steps: list[JoinStep] = field(default_factory=list, repr=False)
    #: Where its tests and constraints contradict the project.
    faults: list[str] = field(default_factory=list)
    #: Above 1 for a table that a query joins again.
    occurrence: int = 1

    @property
    def name(self) -> str:
        """Its name, numbered from the second time that a query joins it."""
        return self.dataset.name + (f"_{self.occurrence}" if self.occurrence > 1 else "")

    def again(self, occurrence: int) -> JoinableTable:
        """Gives a copy, for a query that joins it once more."""
        twin = replace(self, occurrence=occurrence)
        twin.steps = [replace(step, start=twin) for step in self.steps]
        return twin

    @property
    def known_keys(self) -> list[JoinKey]:
        """Its keys, without those guessed from names."""
        return [key for key in self.keys if key.basis != "inferred"]

    def is_unique_on(self, columns: Iterable[str]) -> bool:
        """Says whether the columns hold a known key.

        A guessed key never counts: it would silence a warning.
        """
        given = set(columns)
        return any(given.issuperset(key.columns) for key in self.known_keys)

    def is_only_assumed_unique_on(self, columns: Iterable[str]) -> bool:
        """Says whether only a `unique_key` config makes it unique on the columns."""
        given = set(columns)
        keys = [key for key in self.known_keys if given.issuperset(key.columns)]
        return bool(keys) and all(key.is_unchecked for key in keys)

    @property
    def grain(self) -> Grain:
        """What one of its rows stands for."""
        if not self.keys:
            statement = "unknown: no key is tested or declared, so rows may repeat"
            return Grain(columns=[], basis=None, statement=statement)
        columns, basis, _ = (self.known_keys or self.keys)[0]
        statement = f"one row per {' and '.join(columns)}"
        if basis == "inferred":
            statement = f"perhaps {statement}, going by names alone"
        return Grain(columns=list(columns), basis=basis, statement=statement)

    def about(self) -> dict[str, Any]:
        """The fields of `TableAbout`."""
        return {
            "entity": self.name,
            "id": self.dataset.id,
            "kind": self.kind,
            "description": self.description,
            "relation": self.relation,
            "grain": self.grain,
        }


@dataclass(frozen=True, eq=False)
class JoinStep:
    """A relationship, followed in one of its two directions."""

    start: JoinableTable
    end: JoinableTable
    #: (a column of `start`, the column of `end` that it equals)
    pairs: tuple[tuple[str, str], ...]
    basis: str
    evidence: tuple[str, ...]
    #: Whether `start` is the side that refers to the other.
    is_reference: bool

    @property
    def back(self) -> JoinStep:
        """The same relationship in the other direction."""
        pairs = tuple((theirs, ours) for ours, theirs in self.pairs)
        is_reference = not self.is_reference
        return replace(self, start=self.end, end=self.start, pairs=pairs, is_reference=is_reference)

    @property
    def is_guess(self) -> bool:
        """Whether it is guessed from names."""
        return self.basis == "inferred"

    @property
    def is_stated(self) -> bool:
        """Whether a constraint or a test states it."""
        return self.basis in ("declared", "tested")

    @property
    def start_columns(self) -> list[str]:
        """The columns of `start` that it joins on."""
        return [ours for ours, _ in self.pairs]

    @property
    def end_columns(self) -> list[str]:
        """The columns of `end` that it joins on."""
        return [theirs for _, theirs in self.pairs]

    @property
    def repeats_start(self) -> bool:
        """Whether a row of `start` may match several of `end`."""
        return not self.end.is_unique_on(self.end_columns)

    @property
    def repeats_end(self) -> bool:
        """Whether a row of `end` may match several of `start`."""
        return not self.start.is_unique_on(self.start_columns)

    @property
    def cardinality(self) -> Cardinality:
        """How many rows match on each side, as far as keys prove it."""
        if self.repeats_start:
            return "unknown" if self.repeats_end else "one-to-many"
        return "many-to-one" if self.repeats_end else "one-to-one"

    def about(self) -> dict[str, Any]:
        """The fields of `JoinAbout`."""
        return {
            "entity": self.end.dataset.name,
            "cardinality": self.cardinality,
            "basis": self.basis,
            "evidence": list(self.evidence),
            "repeats_rows": self.repeats_start,
        }


def tables_of(erd: EntityGraph) -> dict[str, JoinableTable]:
    """Makes a joinable table of each entity, by id.

    A column that a test names and its table lacks is left out, with all that needs it.
    """
    missing = {(c.entity, c.columns[0]) for c in erd.contradictions if c.kind == "missing_column"}
    checked = {
        (claim.node, frozenset(claim.columns))
        for claim in erd.claims.all
        if claim.kind in ("primary_key", "unique") and claim.is_proof and not claim.is_config
    }

    def exist(entity: str, columns: Iterable[str]) -> bool:
        return missing.isdisjoint((entity, name) for name in columns)

    tables = {
        entity.id: JoinableTable(
            erd.graph.datasets[entity.id],
            entity.kind,
            entity.description,
            entity.relation,
            {c.name: c for c in entity.columns if exist(entity.id, [c.name])},
            [
                JoinKey(tuple(k.columns), k.basis, (entity.id, frozenset(k.columns)) not in checked)
                for k in filter(None, (entity.primary_key, *entity.unique_keys))
                if exist(entity.id, k.columns)
            ],
        )
        for entity in erd.diagram.entities
    }
    for each in erd.contradictions:
        tables[each.entity].faults.append(f"{each.message}; `ods erd validate` says more")
    for link in erd.diagram.relationships:
        if not (exist(link.source, link.from_columns) and exist(link.to, link.to_columns)):
            continue
        pairs = tuple(zip(link.from_columns, link.to_columns, strict=True))
        source, target = tables[link.source], tables[link.to]
        evidence = tuple(link.evidence)
        connect(JoinStep(source, target, pairs, link.basis, evidence, is_reference=True))
    return tables


def connect(step: JoinStep) -> None:
    """Adds a step to both of its tables."""
    step.start.steps.append(step)
    step.end.steps.append(step.back)

"""A project's entities and relationships, from its lineage graph. It reads and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ods_engine.features.erd.contradictions import find_contradictions
from ods_engine.features.erd.declared_keys import ENTITY_KINDS, DeclaredKey, DeclaredKeys
from ods_engine.features.erd.keys import KeysByName, TableKeys, by_node, guess_key
from ods_engine.features.erd.missing_tests import GapFinder
from ods_engine.features.erd.relationships import Relationships
from ods_engine.lineage.graph import LineageGraph
from ods_engine.lineage.joins import read_joins
from ods_engine.project.node import Node
from ods_engine.results.erd import (
    Contradiction,
    Diagram,
    Entity,
    EntityColumn,
    Gap,
    Key,
    Relationship,
)
from ods_engine.sql.columns.model import UNNAMED
from ods_engine.utils.errors import ErrorCode, ExitStatus, OdsError
from ods_engine.utils.wording import listed


class EntityGraph:
    """Works out the diagram from tests, constraints and joins; with `infer`, from names too."""

    def __init__(self, graph: LineageGraph, infer: bool = False) -> None:
        self.graph = graph
        self.claims = DeclaredKeys(graph.project, graph.dialect)
        stated = by_node(self.claims.all)
        named = {*stated, *(claim.to for claim in self.claims.all)}
        self._nodes = {
            node.id: node
            for node in sorted(graph.project.of_kind(*ENTITY_KINDS), key=lambda node: node.id)
            if not node.is_ephemeral or node.id in named
        }
        self._keys = {key: TableKeys(stated[key]) for key in self._nodes}
        self._references = [self._completed(c) for c in self.claims.all if c.kind == "reference"]
        self._columns = {key: self._known_columns(node) for key, node in self._nodes.items()}
        for claim in self.claims.all:
            self._mention(claim.node, claim.columns)
        self._diagnostics = list(self.claims.diagnostics)
        self._guessed_keys: dict[str, Key] = {}
        relations = self._relations()
        if infer:
            self._guess(relations)
        #: Every entity and relationship.
        self.diagram = self._diagram(relations.finished())

    def find(self, name: str) -> Entity:
        """Finds an entity by its name or id. Raises for a dataset that is none."""
        dataset = self.graph.find(name)
        for entity in self.diagram.entities:
            if entity.id == dataset.id:
                return entity
        raise OdsError(
            ErrorCode.UNKNOWN_NAME,
            f"`{name}` is not in the diagram: it is outside the project, or ephemeral with no key",
            "name a model that is built, a seed, a snapshot or a source",
        )

    def scoped(self, select: Sequence[str] = (), depth: int = 1, all: bool = False) -> Diagram:
        """What is within `depth` relationships of `select`; without it, all that is related."""
        if depth < 0:
            message, hint = "the depth can't be negative", "use 0 or more"
            raise OdsError(ErrorCode.UNKNOWN_NAME, message, hint, ExitStatus.USAGE)
        whole = self.diagram
        neighbours: defaultdict[str, set[str]] = defaultdict(set)
        for each in whole.relationships:
            neighbours[each.source].add(each.to)
            neighbours[each.to].add(each.source)
        names = [select] if isinstance(select, str) else select
        newest = {self.find(name).id for name in names}
        kept = set(newest or (self._nodes if all else neighbours))
        for _ in range(min(depth, len(self._nodes))):
            newest = {other for key in newest for other in neighbours[key]} - kept
            kept |= newest
        return Diagram(
            entities=[entity for entity in whole.entities if entity.id in kept],
            relationships=[r for r in whole.relationships if kept.issuperset((r.source, r.to))],
            diagnostics=whole.diagnostics,
        )

    @cached_property
    def contradictions(self) -> list[Contradiction]:
        """The keys and references that can't be true."""
        keys = [claim for claim in self.claims.all if claim.kind != "reference"]
        return find_contradictions(self.graph, self.diagram, keys, self._references)

    @cached_property
    def gaps(self) -> list[Gap]:
        """The keys and relationships that no test proves."""
        return GapFinder(self.graph, self.diagram, self.claims, self._keys).find(
            self.contradictions
        )

    def _completed(self, claim: DeclaredKey) -> DeclaredKey:
        primary = self._keys[str(claim.to)].primary
        if claim.to_columns or primary is None:
            return claim
        return replace(claim, to_columns=tuple(primary.columns))

    def _known_columns(self, node: Node) -> dict[str, EntityColumn]:
        declared = {self.claims.declared_name(column): column for column in node.columns.values()}
        types = self.graph.datasets[node.id].columns or dict.fromkeys(declared)
        return {
            name: EntityColumn(
                name=name,
                data_type=data_type or declared.get(name, {}).get("data_type"),
                description=declared.get(name, {}).get("description") or None,
            )
            for name, data_type in types.items()
            if not name.startswith(UNNAMED)
        }

    def _mention(self, entity: str, columns: Sequence[str]) -> None:
        for name in columns:
            if name not in self._columns[entity]:
                self._columns[entity][name] = EntityColumn(name=name)

    def _relations(self) -> Relationships:
        relations = Relationships(self._keys)
        for claim in sorted(self._references, key=lambda claim: claim.basis != "declared"):
            if not claim.to_columns:
                why = "it names no columns, and the table it refers to has no primary key"
                self._diagnostics.append(f"{claim.evidence}: {why}")
            elif len(claim.columns) == len(claim.to_columns) and not claim.is_partial:
                relations.add_claim(claim)
        joins = read_joins(self.graph, self._nodes)
        self._diagnostics += joins.diagnostics
        # A join of grouped rows can back up a relationship that another join has shown.
        for model, join in sorted(joins.found, key=lambda found: found[1].is_regrouped):
            relations.add_join(model, join)
        return relations

    def _guess(self, relations: Relationships) -> None:
        owners: list[tuple[Node, str]] = []
        for key, node in self._nodes.items():
            # A snapshot repeats its id for each version.
            may_guess = self._keys[key].primary is None and node.kind != "snapshot"
            if may_guess and (column := guess_key(node, self._columns[key])):
                evidence = [f"naming: `{column}` looks like the key"]
                self._guessed_keys[key] = Key(columns=[column], basis="inferred", evidence=evidence)
            if (primary := self._primary_key(key)) and len(primary.columns) == 1:
                owners.append((node, primary.columns[0]))
        by_name = KeysByName(owners)
        taken = {(node.id, column) for node, column in owners}
        taken |= {(r.source, r.from_columns[0]) for r in relations.finished() if _is_plain(r)}
        ambiguous: dict[str, list[str]] = {}
        for key, columns in self._columns.items():
            for column in (name for name in columns if (key, name) not in taken):
                meant = [each for each in by_name.meant_by(column) if each[0] != key]
                if len(meant) == 1:
                    evidence_of_name = f"naming: `{column}` matches the key of `{meant[0][0]}`"
                    relations.add_guess(key, column, *meant[0], evidence_of_name)
                elif meant:
                    ambiguous[column] = [self.graph.datasets[table].name for table, _ in meant]
        self._diagnostics += (
            f"naming: `{column}` could refer to {listed(names, 4)}, so none is guessed"
            for column, names in sorted(ambiguous.items())
        )

    def _primary_key(self, entity: str) -> Key | None:
        return self._keys[entity].primary or self._guessed_keys.get(entity)

    def _diagram(self, relationships: list[Relationship]) -> Diagram:
        foreign: defaultdict[str, set[str]] = defaultdict(set)
        for each in relationships:
            self._mention(each.source, each.from_columns)
            self._mention(each.to, each.to_columns)
            foreign[each.source].update(each.from_columns if each.directed else ())
        labels = Counter(self.graph.datasets[key].name for key in self._nodes)
        entities = []
        for key, node in self._nodes.items():
            label = self.graph.datasets[key].name
            entities.append(self._entity(node, label if labels[label] == 1 else key, foreign[key]))
        diagnostics = sorted(set(self._diagnostics))
        return Diagram(entities=entities, relationships=relationships, diagnostics=diagnostics)

    def _entity(self, node: Node, name: str, foreign: set[str]) -> Entity:
        keys, primary = self._keys[node.id], self._primary_key(node.id)
        columns = []
        for column in self._columns[node.id].values():
            roles = {
                "primary_key": primary is not None and column.name in primary.columns,
                "foreign_key": column.name in foreign,
                "not_null": column.name in keys.not_null,
            }
            columns.append(column.model_copy(update=roles) if any(roles.values()) else column)
        stored_as = node.materialized if node.materialized in ("view", "ephemeral") else "table"
        return Entity(
            id=node.id,
            name=name,
            kind=stored_as if node.kind == "model" else node.kind,
            description=node.description or None,
            relation=node.relation_name if node.relation else None,
            columns=columns,
            primary_key=primary,
            unique_keys=[key for key in keys.all if key is not primary],
        )


def _is_plain(relationship: Relationship) -> bool:
    return relationship.directed and len(relationship.from_columns) == 1

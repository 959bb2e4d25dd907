"""The tests that would prove what is so far only joined, guessed or assumed."""

from collections.abc import Iterator, Mapping, Sequence

from ods_engine.features.erd.declared_keys import DeclaredKeys
from ods_engine.features.erd.keys import TableKeys
from ods_engine.features.erd.snippets import Snippets
from ods_engine.lineage.graph import LineageGraph
from ods_engine.results.erd import Contradiction, Diagram, Entity, Gap, GapKind, Relationship


def _is_stated(relationship: Relationship) -> bool:
    return relationship.basis in ("declared", "tested")


class GapFinder:
    """Finds the keys and relationships of a diagram that no test proves."""

    def __init__(
        self,
        graph: LineageGraph,
        diagram: Diagram,
        claims: DeclaredKeys,
        keys: Mapping[str, TableKeys],
    ) -> None:
        self._snippets = Snippets(graph, claims)
        self._diagram = diagram
        self._keys = keys
        self._names = {entity.id: entity.name for entity in diagram.entities}
        # dbt refuses a second test of the same name, so these are to be changed, not added.
        self._weak = {(c.kind, c.node, c.columns, c.to) for c in claims.all if not c.is_proof}
        #: By entity and referrer. `relationships` takes a composite key one column at a time.
        self._referenced: dict[str, dict[str, tuple[str, ...]]] = {}
        for each in filter(_is_stated, diagram.relationships):
            known = self._referenced.setdefault(each.to, {})
            known[each.source] = (*dict.fromkeys([*known.get(each.source, ()), *each.to_columns]),)

    def find(self, contradictions: Sequence[Contradiction]) -> list[Gap]:
        """Lists them, with YAML for a test where one would do."""
        gaps = [self._of_relationship(r) for r in self._diagram.relationships if not _is_stated(r)]
        gaps += (gap for entity in self._diagram.entities for gap in self._of_entity(entity))
        missing = {(c.entity, *c.columns) for c in contradictions if c.kind == "missing_column"}
        return [gap for gap in gaps if (gap.entity, *gap.columns) not in missing]

    def _of_relationship(self, link: Relationship) -> Gap:
        ours = self._shown(link.source, link.from_columns)
        theirs = self._shown(link.to, link.to_columns)
        kind: GapKind = "untested_relationship"
        known = f"{ours} is joined to {theirs}"
        if link.basis == "inferred":
            known = f"{ours} is named like {theirs}"
        yaml = None
        if not link.directed:
            kind = "unknown_direction"
            why = "neither is a key" if link.cardinality == "unknown" else "both are keys"
            known += f", but {why}, so which references which is unknown"
        elif len(link.from_columns) > 1:
            known += "; `relationships` tests one column, so this takes a constraint or a SQL test"
        elif ("reference", link.source, tuple(link.from_columns), link.to) in self._weak:
            known += ", and its test checks only some rows"
        else:
            known += ", and no test says so"
            yaml = self._snippets.relationship(
                link.source, link.from_columns[0], link.to, link.to_columns[0]
            )
        return self._gap(kind, link.source, link.from_columns, known, yaml, link)

    def _of_entity(self, entity: Entity) -> Iterator[Gap]:
        keys = self._keys[entity.id]
        assumed = {
            columns: f"is referenced by {self._names[source]}"
            for source, columns in self._referenced.get(entity.id, {}).items()
            if not keys.covered_by(columns)
            and not any(set(columns) < set(key.columns) for key in keys.all)
        }
        primary = entity.primary_key
        if primary is not None and primary.basis == "inferred":
            assumed.setdefault(tuple(primary.columns), "is named like a key")
        for columns, why in assumed.items():
            yield self._untested_key(entity.id, columns, why)
        if not assumed and not keys.all and entity.kind in ("table", "view"):
            yield self._gap("no_key", entity.id, [], f"{entity.name} has no key")

    def _untested_key(self, entity: str, columns: tuple[str, ...], why: str) -> Gap:
        keys = self._keys[entity]
        lacking = ["unique"] if not keys.covered_by(columns) else []
        lacking += ["not_null"] if not keys.not_null.issuperset(columns) else []
        message = f"{self._shown(entity, columns)} {why}, and isn't proven {' or '.join(lacking)}"
        new = [test for test in lacking if (test, entity, columns, None) not in self._weak]
        if new != lacking:
            message += "; a test that it has only warns, or checks only some rows"
        yaml = self._snippets.tests(entity, columns[0], new) if new and not columns[1:] else None
        return self._gap("untested_key", entity, columns, message, yaml)

    def _gap(
        self,
        kind: GapKind,
        entity: str,
        columns: Sequence[str],
        message: str,
        yaml: str | None = None,
        relationship: Relationship | None = None,
    ) -> Gap:
        return Gap(
            kind=kind,
            entity=entity,
            columns=list(columns),
            message=message,
            relationship=relationship,
            file=self._snippets.file(entity) if yaml else None,
            yaml=yaml,
        )

    def _shown(self, entity: str, columns: Sequence[str]) -> str:
        return f"{self._names[entity]} ({', '.join(columns)})"

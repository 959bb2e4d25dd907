"""The ERD page: entities, their keys, and the relationships between them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import networkx as nx

from ods_engine.features.dashboard.graph_layout import arrange
from ods_engine.features.dashboard.view import BadQueryError, View
from ods_engine.features.erd.entity_graph import EntityGraph
from ods_engine.results.dashboard.erd import (
    ErdPage,
    KnownRelationship,
    MissingTest,
    Place,
    RelationshipTest,
)
from ods_engine.results.erd import Contradiction, Diagram, Entity, Gap, Key, Relationship

#: No one can read more, and browsers pan them slowly.
MAX_DRAWN = 80
_Evidenced = TypeVar("_Evidenced", Key, Relationship, Contradiction)


@dataclass(frozen=True)
class ErdQuery:
    """The parameters of the ERD page."""

    #: Names, with spaces or commas between them.
    select: str = ""
    depth: int = 1
    #: Also the entities without a relationship.
    all: bool = False
    inferred: bool = True


def erd_page(view: View, query: ErdQuery) -> ErdPage:
    """Makes the diagram around the selected entities, with the tests that it lacks."""
    if query.depth < 0:
        raise BadQueryError("`depth` can't be negative")
    return view.cached_for_project(("erd", query), lambda: _page(view, query))


def entity_graph(view: View, infer: bool) -> EntityGraph:
    """Gives the project's entities and relationships, worked out once for each load."""
    return view.cached_for_project(("entities", infer), lambda: EntityGraph(view.graph, infer))


def _page(view: View, query: ErdQuery) -> ErdPage:
    whole = entity_graph(view, query.inferred)
    names = list(dict.fromkeys(re.findall(r"[^\s,]+", query.select)))
    matches = {name: _named(view, whole.diagram.entities, name) for name in names}
    chosen = [found[0] for found in matches.values() if len(found) == 1]
    scoped = Diagram(entities=[], relationships=[])
    if chosen or not names:
        scoped = whole.scoped(chosen, query.depth, query.all)
    labels = {entity.id: entity.name for entity in scoped.entities}
    gaps = {_identity(gap.relationship): gap for gap in whole.gaps if gap.relationship}
    missing: list[MissingTest] = []
    numbers: list[int | None] = []
    for each in scoped.relationships:
        if gap := gaps.get(_identity(each)):
            missing.append(
                MissingTest(
                    number=len(missing) + 1,
                    kind=gap.kind,
                    source=labels[each.source],
                    to=labels[each.to],
                    basis=each.basis,
                    message=gap.message,
                    suggestion=_suggestion(view, each, gap),
                )
            )
        numbers.append(len(missing) if gap else None)
    drawn = _nearest(scoped, chosen)
    spots = arrange(drawn, [(each.to, each.source) for each in scoped.relationships])
    return ErdPage(
        select=names,
        depth=query.depth,
        all=query.all,
        inferred=query.inferred,
        unknown=[name for name, found in matches.items() if not found],
        ambiguous=[name for name, found in matches.items() if found[1:]],
        erd=_public_diagram(view, scoped),
        numbers=numbers,
        proven=[each.cardinality != "unknown" for each in scoped.relationships],
        missing=missing,
        known=[
            KnownRelationship(
                source=f"{labels[each.source]}.{', '.join(each.from_columns)}",
                to=labels[each.to],
                basis=each.basis,
            )
            for each in scoped.relationships
            if each.basis in ("declared", "tested")
        ],
        contradictions=[_public(view, c) for c in whole.contradictions if c.entity in labels],
        total_entities=len(whole.diagram.entities),
        places=[Place(entity=entity, **spot._asdict()) for entity, spot in spots.items()],
        focus=next(iter(drawn), None),
    )


def _suggestion(view: View, link: Relationship, gap: Gap) -> RelationshipTest | None:
    if gap.yaml is None:
        return None
    return RelationshipTest(**dict(link), add_under=view.local(gap.file), snippet=gap.yaml)


def _named(view: View, entities: Sequence[Entity], name: str) -> list[str]:
    nodes, wanted = view.project.nodes, name.casefold()
    exact = [each.id for each in entities if name in (each.id, each.name)]
    labelled = [each.id for each in entities if each.name.casefold() == wanted]
    bare = [each.id for each in entities if nodes[each.id].name.casefold() == wanted]
    return exact or labelled or bare


def _identity(link: Relationship) -> tuple[str, ...]:
    return (link.source, *link.from_columns, link.to, *link.to_columns)


def _nearest(diagram: Diagram, chosen: Sequence[str]) -> list[str]:
    """Outwards from the chosen entities, and then from the most related of the rest."""
    graph: nx.Graph[str] = nx.Graph()
    graph.add_nodes_from(entity.id for entity in diagram.entities)
    graph.add_edges_from((each.source, each.to) for each in diagram.relationships)
    degrees = dict(graph.degree)

    def most_related(ids: Sequence[str]) -> list[str]:
        return sorted(ids, key=lambda entity: (-degrees[entity], entity))

    found = dict.fromkeys(chosen)
    for start in (chosen, *([entity] for entity in most_related(list(graph)))):
        if start is chosen or start[0] not in found:
            for layer in nx.bfs_layers(graph, list(start)):
                found |= dict.fromkeys(most_related(layer))
    return list(found)[:MAX_DRAWN]


def _public_diagram(view: View, diagram: Diagram) -> Diagram:
    def entity(each: Entity) -> Entity:
        keys = {
            "primary_key": each.primary_key and _public(view, each.primary_key),
            "unique_keys": [_public(view, key) for key in each.unique_keys],
        }
        return each.model_copy(update=keys)

    return Diagram(
        entities=list(map(entity, diagram.entities)),
        relationships=[_public(view, each) for each in diagram.relationships],
        diagnostics=[_public_text(view, each) for each in diagram.diagnostics],
    )


def _public(view: View, claim: _Evidenced) -> _Evidenced:
    return claim.model_copy(update={"evidence": [_public_text(view, e) for e in claim.evidence]})


def _public_text(view: View, text: str) -> str:
    """A text can begin with a test's id, which holds the test's arguments."""
    start, colon, rest = text.partition(": ")
    test = view.project.nodes.get(start)
    if test is None or not test.is_test:
        return text
    return f"{view.project.label(test)} ({test.public_id}){colon}{rest}"

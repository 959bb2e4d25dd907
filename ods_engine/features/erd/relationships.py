"""Merges the evidence for each relationship, and says as much of its cardinality as keys prove."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ods_engine.features.erd.declared_keys import DeclaredKey
from ods_engine.features.erd.keys import TableKeys
from ods_engine.results.erd import Basis, Cardinality, End, Relationship
from ods_engine.sql.joins import Join

_Pairs = tuple[tuple[str, str], ...]


@dataclass
class _Link:
    source: str
    to: str
    pairs: _Pairs
    basis: Basis
    directed: bool = True
    #: A constraint or a strict test says that every value has a match.
    is_enforced: bool = False
    evidence: set[str] = field(default_factory=set)


class Relationships:
    """Collects a project's relationships. Give it the strongest evidence first."""

    def __init__(self, keys: Mapping[str, TableKeys]) -> None:
        self._keys = keys
        self._links: dict[tuple[str, str], list[_Link]] = {}

    def add_claim(self, claim: DeclaredKey) -> None:
        """Adds a reference that a constraint or a test states."""
        pairs = tuple(zip(claim.columns, claim.to_columns, strict=True))
        to = str(claim.to)
        link = self._known(claim.node, to, pairs) or self._new(claim.node, to, pairs, claim.basis)
        link.is_enforced |= claim.is_proof
        link.evidence.add(claim.evidence)

    def add_join(self, model: str, join: Join) -> None:
        """Adds a join that a model makes, as evidence for a known relationship or as a new one."""
        flipped = tuple(sorted((right, left) for left, right in join.pairs))
        ways = sorted([(join.left, join.right, join.pairs), (join.right, join.left, flipped)])
        link = next(filter(None, (self._known(*way, narrower=True) for way in ways)), None)
        if link is None:
            onto_keys = [way for way in ways if self._keys[way[1]].covered_by(_side(way[2], 1))]
            if join.is_regrouped and not onto_keys:
                return
            link = self._new(*(onto_keys or ways)[0], "joined")
            # Between two keys, either side may be the one that has every value.
            link.directed = len(onto_keys) == 1
        link.evidence.add(f"joined in {model}")

    def add_guess(self, source: str, column: str, to: str, key: str, evidence: str) -> None:
        """Adds a reference that names suggest, unless its reverse is known."""
        pairs = ((column, key),)
        if not self._known(to, source, ((key, column),)):
            self._new(source, to, pairs, "inferred").evidence.add(evidence)

    def finished(self) -> list[Relationship]:
        """Gives every relationship with its cardinality, sorted."""
        found = (self._relationship(link) for links in self._links.values() for link in links)
        return sorted(found, key=lambda r: (r.source, r.from_columns, r.to, r.to_columns))

    def _new(self, source: str, to: str, pairs: _Pairs, basis: Basis) -> _Link:
        link = _Link(source, to, pairs, basis)
        self._links.setdefault((source, to), []).append(link)
        return link

    def _known(self, source: str, to: str, pairs: _Pairs, narrower: bool = False) -> _Link | None:
        """With `narrower`, also a stated reference to a key that `pairs` only add conditions to."""
        for link in self._links.get((source, to), ()):
            if set(link.pairs) == set(pairs):
                return link
            is_part = narrower and link.basis != "joined" and set(link.pairs) < set(pairs)
            if is_part and self._keys[to].covered_by(_side(link.pairs, 1)):
                return link
        return None

    def _relationship(self, link: _Link) -> Relationship:
        ours, theirs = _side(link.pairs, 0), _side(link.pairs, 1)
        source = self._keys[link.source]
        optional = not (link.is_enforced and source.not_null.issuperset(ours))
        cardinality: Cardinality = "unknown"
        from_end: End = "unknown"
        to_end: End = "unknown"
        if link.basis != "inferred" and self._keys[link.to].covered_by(theirs):
            is_single = source.covered_by(ours)
            cardinality = "one_to_one" if is_single else "many_to_one"
            from_end = "zero_or_one" if is_single else "many"
            to_end = "zero_or_one" if optional else "exactly_one"
        return Relationship(
            source=link.source,
            from_columns=ours,
            to=link.to,
            to_columns=theirs,
            cardinality=cardinality,
            optional=optional,
            basis=link.basis,
            evidence=sorted(link.evidence),
            from_end=from_end,
            to_end=to_end,
            directed=link.directed,
        )


def _side(pairs: Iterable[tuple[str, str]], place: int) -> list[str]:
    return [pair[place] for pair in pairs]

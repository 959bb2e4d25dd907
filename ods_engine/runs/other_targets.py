"""What the store knows of a node's builds in other targets. They are only ever read."""

from collections.abc import Iterable
from functools import cached_property

from ods_engine.digests import digest
from ods_engine.planning.assessment import Donor, record_key
from ods_engine.planning.world import World
from ods_engine.project.graph import Node
from ods_engine.results.base import Target
from ods_engine.sql.names import parse_table_name
from ods_engine.store.records import Records
from ods_engine.warehouses.observer import Observer


class OtherTargets:
    def __init__(
        self, world: World, records: Records | None, observer: Observer, target: Target
    ) -> None:
        self._world = world
        self._records = records
        self._observer = observer
        self._location = target.location_digest
        self.server = digest(target.kind, target.location)

    def has_any(self, node: Node) -> bool:
        return bool(self._places_of(node))

    def with_code(self, node: Node, portable: str) -> Iterable[Donor]:
        # Only DuckDB's versions are of the data itself; others mean nothing on another server.
        is_anywhere = self._world.project.adapter == "duckdb"
        return [
            donor
            for donor in self._read(node, holding=portable)
            if donor.record.portable == portable
            if is_anywhere or (donor.record.place and donor.record.place.server == self.server)
        ]

    def in_target(self, node: Node, target: str) -> Donor | None:
        """Its newest build in the target of that name, on this server."""
        for donor in self._read(node, holding=self.server):
            place = donor.record.place
            if place and place.target == target and donor.relation:
                return donor
        return None

    def is_intact(self, donor: Donor, *, look_again: bool = False) -> bool:
        if donor.relation is None:
            return donor.record.check is not None
        if look_again or donor.key not in self._world.observations:
            self._observer.probe([donor.relation])
        seen = self._world.observations[donor.key]
        return seen.kind == "table" and seen.is_proven and seen.identity == donor.record.identity

    @cached_property
    def _places(self) -> dict[str, list[tuple[str, str]]]:
        return self._records.places() if self._records else {}

    def _places_of(self, node: Node) -> list[tuple[str, str]]:
        places = self._places.get(node.public_id, [])
        if node.is_test:
            own = (self._location, record_key(self._world.project, node))
            return [place for place in places if place != own]
        # Through this connection, the same name means this target's own relation.
        return [place for place in places if place[1] != node.key]

    def _read(self, node: Node, holding: str) -> list[Donor]:
        """Newest first."""
        places = self._places_of(node)
        if self._records is None or not places:
            return []
        dialect = self._world.project.dialect
        donors = []
        for (location, key), record in self._records.read_at(places, holding).items():
            name = record.place and record.place.relation_name
            relation = parse_table_name(name, dialect) if name else None
            if record.node == node.public_id and (relation or node.is_test):
                donors.append(Donor(location, key, record, relation))
        return sorted(donors, key=lambda donor: donor.record.at, reverse=True)

"""The last look at the warehouse, kept in dbt's target folder for the offline commands."""

from contextlib import suppress
from pathlib import Path

from ods_engine.hidden_names import HiddenNames
from ods_engine.planning.observations import Observation, Session
from ods_engine.planning.records import Stored
from ods_engine.planning.world import World
from ods_engine.project.parses import save_cache

FILE_NAME = "ods-sighting.json"


class Sighting(Stored):
    """Only a cache: no run that builds ever reads it."""

    location: str = ""
    session: Session = Session()
    #: By relation key.
    observations: dict[str, Observation] = {}


def load_sighting(target_dir: Path) -> Sighting:
    try:
        return Sighting.model_validate_json((target_dir / FILE_NAME).read_bytes())
    except (OSError, ValueError):
        return Sighting()


def recall_stand_ins(target_dir: Path, names: HiddenNames) -> None:
    """Keeps hidden what the last look hid."""
    with suppress(OSError):
        names.remember((target_dir / FILE_NAME).read_text("utf-8", "replace"))


def save_sighting(target_dir: Path, location: str, world: World) -> None:
    earlier = load_sighting(target_dir)
    kept = earlier.observations if earlier.location == location else {}
    answered = {key: seen for key, seen in world.observations.items() if seen.kind != "failed"}
    sighting = Sighting(location=location, session=world.session, observations=kept | answered)
    save_cache(target_dir / FILE_NAME, sighting.model_dump_json(exclude_defaults=True).encode())

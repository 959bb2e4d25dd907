"""Works out today's date in the time zones that a node's SQL and hooks use."""

from collections.abc import Collection
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from ods_engine.models.observations import WarehouseSession
from ods_engine.sql.clock import SESSION_ZONE, ZonePath
from ods_engine.utils.digests import digest


def date_version(
    session: WarehouseSession, paths: Collection[ZonePath], set_zones: Collection[str]
) -> str | None:
    """Returns a version that changes when any of those dates does, or None if one is unknown.

    `set_zones` are the zones that the node gives its session.
    """
    ways = [(path, session.timezone) for path in sorted(paths)]
    ways += [(path, zone) for zone in sorted(set_zones) for path in (SESSION_ZONE, *sorted(paths))]
    if not ways or session.date is None:
        return session.date
    try:
        return digest(session.date, [_date(session.epoch, path, zone) for path, zone in ways])
    except (LookupError, ValueError, OSError):
        return None


def _date(epoch: int | None, path: ZonePath, session_zone: str | None) -> str:
    if epoch is None:
        raise LookupError("the warehouse's time")
    moment = datetime.fromtimestamp(epoch, UTC)
    for step, name in enumerate(path):
        zone = _zone(name or session_zone or "")
        moment = moment.replace(tzinfo=zone) if step % 2 else moment.astimezone(zone)
    return moment.date().isoformat()


def _zone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "GMT"):
        return UTC
    # Warehouses read abbreviations and offsets each in a way of its own.
    if "/" not in name:
        raise LookupError(name)
    return ZoneInfo(name)

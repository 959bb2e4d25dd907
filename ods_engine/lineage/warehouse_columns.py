"""Column lists that come from outside the SQL: dbt's catalog, the last probe and seed headers."""

import csv
import hashlib
import io
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ods_engine.project.catalog import KnownColumns, read_catalog
from ods_engine.project.node import Node
from ods_engine.sql.columns.dialects import Rules
from ods_engine.sql.columns.model import TableColumns
from ods_engine.sql.names import TableName, relation_key
from ods_engine.warehouses.registry import warehouse_for

#: The files of the target folder that list columns: dbt's catalog, and the last probe.
LISTINGS = ("catalog.json", "ods-sighting.json")
#: dbt records no checksum of a larger seed.
MAX_HASHED_SEED_BYTES = 1 << 20


def _probed_columns(target_dir: Path) -> dict[str, KnownColumns]:
    """By relation key."""
    from ods_engine.context.observation_cache import load_observation_cache  # Slow to import.

    return {
        key: KnownColumns(observation.seen_at, observation.columns)
        for key, observation in load_observation_cache(target_dir).observations.items()
        if observation.columns
    }


class WarehouseColumns:
    """Each relation's columns, as the target folder last recorded them."""

    def __init__(self, target_dir: Path, rules: Rules) -> None:
        catalog, probed = (target_dir / name for name in LISTINGS)
        self._catalog = read_catalog(catalog)
        self._probed = _probed_columns(target_dir) if probed.exists() else {}
        self._rules = rules

    def of(self, node_id: str, relation: TableName | None) -> TableColumns | None:
        """The newer of what the catalog and the probe saw."""
        listings = [self._catalog.get(node_id), self._probed.get(relation_key(relation or ()))]
        newest = max(filter(None, listings), key=lambda listing: listing.seen_at, default=None)
        if newest is None:
            return None
        return {self._rules.fold(name, quoted=True): kind for name, kind in newest.columns}


def seed_paths(seed: Node, folders: Iterable[Path]) -> list[Path]:
    """Lists the paths at which a seed's file may be."""
    root, relative = seed.root_path, str(seed.manifest_entry.get("original_file_path"))
    roots = [*([Path(str(root))] if root else []), *folders]
    return [folder / relative for folder in dict.fromkeys(roots)]


def seed_header(seed: Node, folders: Iterable[Path], rules: Rules) -> list[str] | None:
    """Reads a seed's column names from its file.

    None unless the file is the one that dbt parsed.
    """
    for path in seed_paths(seed, folders):
        with suppress(OSError, ValueError, TypeError, csv.Error, StopIteration):
            if not path.is_file() or path.stat().st_size > MAX_HASHED_SEED_BYTES:
                continue
            text = path.read_bytes().decode()
            if seed.checksum.get("checksum") not in _checksums(text):
                continue
            lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
            header = next(csv.reader(lines, delimiter=seed.config.get("delimiter") or ","))
            if (quoted := seed.config.get("quote_columns")) is None:
                quoted = warehouse_for(rules.name).quotes_seed_columns
            names = [rules.fold(name if quoted else name.strip(), bool(quoted)) for name in header]
            # dbt makes up names for blank and repeated headings.
            return names if all(names) and len(set(names)) == len(names) else None
    return None


def _checksums(text: str) -> set[str]:
    """Versions of dbt differ in whether they strip the text and read CRLF as LF."""
    texts = {text, text.replace("\r\n", "\n")}
    return {hashlib.sha256(t.encode()).hexdigest() for each in texts for t in (each, each.strip())}

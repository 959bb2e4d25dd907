"""Digests each column of a seed's file, so that an edit spares the other columns' readers."""

import csv
import hashlib

from ods_engine.project.node import Node
from ods_engine.project.project_files import ProjectSettings, seed_digest, seed_path

#: A larger seed has one version for all of its columns.
MAX_SPLIT_BYTES = 20 << 20


def seed_columns(
    seed: Node, file_digest: str, settings: ProjectSettings | None
) -> list[tuple[str, str]] | None:
    """Each heading with `rows:digest` of its cells in order. None if the file has changed since."""
    path = seed_path(seed, settings)
    try:
        if path.stat().st_size > MAX_SPLIT_BYTES:
            return None
        with path.open(encoding="utf-8-sig") as file:
            delimiter = seed.config.get("delimiter") or ","
            header, *rows = csv.reader(file, delimiter=delimiter, strict=True)
            columns = list(zip(header, *rows, strict=True))
    except (OSError, ValueError, TypeError, csv.Error):
        return None
    if seed_digest(seed, settings) != file_digest:
        return None
    return [
        (name, f"{len(cells)}:{hashlib.sha256(repr(cells).encode()).hexdigest()}")
        for name, *cells in columns
    ]

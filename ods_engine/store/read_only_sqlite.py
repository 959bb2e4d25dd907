"""Reads a SQLite store without making or changing any file.

A plain read-only connection makes `-wal` and `-shm` files, and can't remove them again.
"""

from pathlib import Path

from ods_engine.utils.errors import ErrorCode, OdsError


def traceless_query(path: Path) -> str:
    """Returns the query string of a SQLite URI that opens `path` without writing anything.

    For the connection's URI.

    With no log to read it takes no lock, and a run that starts then can write under it. So the
    reader must check afterwards that the file is as it was.
    """
    log, index = (Path(f"{path.resolve()}-{ending}") for ending in ("wal", "shm"))
    try:
        is_empty = log.stat().st_size == 0
    except OSError:
        is_empty = True
    if is_empty:
        return "mode=ro&immutable=1"
    # Only a log that has lost its index needs a new one.
    return "mode=ro&readonly_shm=1" if index.exists() else "mode=ro"


def outdated(store: str) -> OdsError:
    """Makes the error for a store that needs a migration, which a reader may not do."""
    return OdsError(
        ErrorCode.STORE_UNAVAILABLE,
        f"an older ODS wrote `{store}`, and a read-only server doesn't migrate it",
        "run `ods state history` once, which does",
    )

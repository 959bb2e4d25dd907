"""Writes files whole, so that no reader sees a part, and keeps them from other users."""

import os
from contextlib import suppress
from pathlib import Path

OWNER_ONLY = 0o600
OWNER_ONLY_FOLDER = 0o700


def restrict_to_owner(path: Path) -> None:
    """Takes away the access of other users. A file that is missing or theirs is left alone."""
    with suppress(OSError):
        if path.is_file() and (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def replace_file(path: Path, *pieces: bytes, mode: int = 0o666, durable: bool = False) -> None:
    """`durable` holds that through a power cut too, which a cache doesn't need."""
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        draft.touch(mode, exist_ok=False)
        with draft.open("wb") as file:
            file.writelines(pieces)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

"""A target folder of its own for each run of dbt, which starts from an earlier run's parse."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ods_engine.toolkit import OWNER_ONLY, PARSE_FILES, digest, replace_file, restrict_to_owner


@contextmanager
def target_folder(base: Path, name: str, variant: object, *, keep: bool) -> Iterator[Path]:
    """Yields a new target folder that starts with the last parse of the same `variant`.

    Runs of one variant share their parse; dbt discards one made with other settings.
    """
    folder = base / f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:100]}-{uuid.uuid4().hex[:7]}"
    # A parse holds absolute paths, so a project that was moved doesn't take its old one.
    shared = {name: base / f"ods-{digest(str(base), variant)[:12]}-{name}" for name in PARSE_FILES}
    for file, path in shared.items():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            earlier = path if path.is_file() else base / file
            replace_file(folder / file, earlier.read_bytes(), mode=OWNER_ONLY)
    try:
        yield folder
        for file, path in shared.items():
            with suppress(OSError):
                restrict_to_owner(folder / file)
                (folder / file).replace(path)
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)

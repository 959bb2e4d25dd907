"""Writes files so that a crash leaves each one whole."""

import os
import shutil
import uuid
from pathlib import Path

from ods_engine.utils.errors import ErrorCode, OdsError


def write_whole(path: Path, content: bytes, *, may_replace: bool) -> None:
    """A link is followed, and a file that is replaced keeps its mode."""
    real = Path(os.path.realpath(path))
    # dbt parses no file with such a name, should a kill leave it behind.
    draft = real.parent / f".ods-{uuid.uuid4().hex}"
    try:
        if real.exists() and not (may_replace and real.is_file()):
            raise FileExistsError(0, "it already exists")
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OdsError(
            ErrorCode.EXPORT_UNWRITABLE,
            f"can't write `{path}`: {error.strerror}",
            "name a new file, in a folder that can be written",
        ) from error

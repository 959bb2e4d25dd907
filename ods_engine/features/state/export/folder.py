"""Writes the folder so that a dbt that starts meanwhile never reads half a file."""

import os
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from ods_engine.dbt.invocation import usage_error
from ods_engine.features.state.export.upstream import MANIFEST
from ods_engine.utils.atomic_writes import OWNER_ONLY, replace_file
from ods_engine.utils.errors import ErrorCode, OdsError

LOCK = ".ods-export.lock"
_LOCK_WAIT_SECS = 10


def check_destination(folder: Path, upstream: Path, target_dir: Path) -> None:
    """Refuses a folder whose manifest is the upstream one or dbt's own."""
    for name, other in (("the upstream folder", upstream), ("dbt's target folder", target_dir)):
        # Its manifest can be a link into the destination.
        if any(_is_same(folder, each) for each in (other, _real(other / MANIFEST).parent)):
            raise usage_error(
                f"--dbt-state names {name}, whose manifest.json it would replace",
                "give it a folder of its own, such as .ods/dbt-state",
            )


def write_folder(
    folder: Path, files: Mapping[str, bytes], wait_secs: float = _LOCK_WAIT_SECS
) -> None:
    """Replaces the files in their order, and touches no other."""
    replaced: list[str] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK, timeout=wait_secs):
            for name, content in files.items():
                # The manifest is dbt's, and for whoever defers to it. The rest is from the store.
                mode = 0o666 if name == MANIFEST else OWNER_ONLY
                replace_file(folder / name, content, mode=mode, durable=True)
                replaced.append(name)
    except Timeout:
        raise OdsError(
            ErrorCode.EXPORT_UNWRITABLE,
            f"another export is writing to `{folder}`; nothing was replaced",
            "run the export again when that one has ended",
        ) from None
    except OSError as error:
        done = f"{' and '.join(replaced)} was already" if replaced else "nothing was"
        raise OdsError(
            ErrorCode.EXPORT_UNWRITABLE,
            f"can't write to `{folder}`: {error.strerror}; {done} replaced",
            "fix that problem, then run the export again to repair the folder",
        ) from error


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return _real(one) == _real(other)


def _real(path: Path) -> Path:
    """Unlike `resolve`, it puts up with a loop of links."""
    return Path(os.path.realpath(path))

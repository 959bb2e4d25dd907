"""Resolves paths as users type them."""

import os
from pathlib import Path


def typed_path(base: Path, typed: str | os.PathLike[str]) -> Path:
    """Resolves a typed path: `~` is the home folder, and a relative path starts at `base`."""
    # Path.expanduser raises for `~name` when there is no such user.
    return base / os.path.expanduser(typed)  # noqa: PTH111

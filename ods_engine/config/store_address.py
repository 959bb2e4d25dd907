"""The address of the state store, read from a path or a URL."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.paths import typed_path

if TYPE_CHECKING:
    from sqlalchemy import URL


@dataclass(frozen=True)
class Address:
    """Where the state store is: a SQLite file or a PostgreSQL database."""

    #: Safe to show: it has no password.
    display: str
    path: Path | None = None
    url: "URL | None" = field(default=None, repr=False)
    #: It is only read: never migrated, and with no side file made.
    traceless: bool = False

    @classmethod
    def parse(cls, text: str, base_dir: Path) -> "Address":
        """Reads a PostgreSQL URL, or a path that is relative to `base_dir`."""
        if "://" not in text:
            return cls(display=text, path=typed_path(base_dir, text))
        import sqlalchemy as sa  # Slow to import, and dbt should be starting by then.

        try:
            url = sa.make_url(text)
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or url.drivername.partition("+")[0] not in ("postgres", "postgresql"):
            raise OdsError(
                ErrorCode.STATE_INPUT,
                "the state database is neither a file path nor a PostgreSQL URL",
                "use a path, or postgresql://user@host:port/database",
            )
        # An unescaped @ in a password leaves part of it in the host.
        host = (url.host or "").rpartition("@")[2]
        display = f"postgresql://{host}{f':{url.port}' if url.port else ''}/{url.database or ''}"
        return cls(display=display, url=url.set(drivername="postgresql+psycopg"))

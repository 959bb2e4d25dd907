"""File locations: folders and buckets, which have no catalog."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ods_engine.config import SecretRef
from ods_engine.config.display import REMOVED, URL_USER
from ods_engine.config.settings import Settings
from ods_engine.features.drift.file_schemas import FORMATS, UnreadableFileError, read_shape
from ods_engine.features.drift.versions import ObservedSchema
from ods_engine.models.table_schemas import (
    UNKNOWN_TYPE,
    FieldPath,
    SourceGroup,
    TableSchema,
    TrackedSource,
)
from ods_engine.utils.digests import digest

MAX_FILES = 100_000
_BACK = "it is back, but beyond the budget; raise --probe"
_INSTALL = "pip install 'ods-engine[files]'"


@dataclass(frozen=True)
class Location:
    """A folder or bucket from `[metadata.locations]`."""

    name: str
    #: A URL, or an absolute path.
    url: str
    #: As it is configured, without the parts that can hold a credential.
    shown: str
    #: For fsspec, by key path. A value can be a `SecretRef`.
    options: Mapping[tuple[str, ...], Any] = field(repr=False)

    @property
    def kind(self) -> str:
        """The URL's protocol, or `folder`."""
        return self.url.partition("://")[0] if "://" in self.url else "folder"

    def space(self, project: str) -> SourceGroup:
        """Makes the group under which its files are tracked."""
        return SourceGroup(
            id=digest(project, "location", self.name, self.shown),
            project=project,
            kind=self.kind,
            name=self.name,
            is_location=True,
            recorded_at=datetime.now(UTC),
        )


class UnlistableError(Exception):
    """A location can't be listed. The message holds no secret."""


def configured_locations(settings: Settings) -> dict[str, Location]:
    """Reads the file locations from the settings, by name."""
    everything = settings.config.under("metadata.locations")
    found = {}
    for setting in (each for each in everything if each.path[3:] == ("url",)):
        name, text = setting.path[2], str(setting.value)
        is_url = "://" in text
        found[name] = Location(
            name,
            text if is_url else str((setting.base_dir or settings.working_dir) / _home(text)),
            (URL_USER.sub("", text).partition("?")[0] if is_url else text).rstrip("/"),
            {s.path[4:]: s.value for s in everything if s.path[2:4] == (name, "options")},
        )
    return found


def inspect_location(
    location: Location, known: Mapping[str, TrackedSource], budget: int, env: Mapping[str, str]
) -> list[ObservedSchema]:
    """Lists a location, and reads the schemas of its first `budget` files in path order."""
    options, secrets = _resolved(location, env)
    seen_at = datetime.now(UTC)
    try:
        filesystem, paths = _list(location, options)
    except Exception as error:  # Each filesystem has errors of its own.
        raise UnlistableError(
            f"`{location.shown}` can't be listed: {_why(error, secrets)}"
        ) from None
    observations = {}
    for name in sorted(paths):
        subject = TrackedSource(
            id=f"file.{location.name}.{name}",
            connection=location.name,
            table=name,
            relation=f"{location.shown}/{name}",
            seen_at=seen_at,
        )
        observations[subject.id] = ObservedSchema(subject)
        if (format := format_of(name)) and budget > 0:
            budget -= 1
            try:
                with filesystem.open(paths[name], "rb", block_size=1 << 16) as file:
                    shape = _with_known_types(read_shape(file, format), known.get(subject.id))
                observations[subject.id] = ObservedSchema(subject, shape)
            except Exception as error:
                observations[subject.id] = ObservedSchema(subject, problem=_why(error, secrets))
        elif (earlier := known.get(subject.id)) and earlier.latest and not earlier.latest.shape:
            # By name only, it would go on looking dropped with nothing to say otherwise.
            observations[subject.id] = ObservedSchema(subject, problem=_BACK)
    blank = {"latest": None, "base": None, "problem": None, "seen_at": seen_at}
    gone = (each for each in known.values() if each.latest and each.id not in observations)
    return [
        *observations.values(),
        *(ObservedSchema(g.model_copy(update=blank), is_gone=True) for g in gone),
    ]


def format_of(name: str) -> str | None:
    """Returns a file's format by its extension, or None if ODS doesn't read it."""
    ending = name.rpartition(".")[2].lower()
    return ending if "." in name and ending in FORMATS else None


def _home(text: str) -> Path:
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _list(location: Location, options: dict[str, Any]) -> tuple[Any, dict[str, str]]:
    """The filesystem, and each file's path in it by its path in the location."""
    import fsspec

    filesystem, root = fsspec.core.url_to_fs(location.url, skip_instance_cache=True, **options)
    if not filesystem.isdir(root):
        # It hides why, and a refusal must not look like an empty folder.
        filesystem.ls(root)
        raise UnreadableFileError("it is not a folder")
    strict = {"on_error": "raise"} if location.kind in ("folder", "file") else {}
    listed = filesystem.find(root, detail=True, **strict)
    if len(listed) > MAX_FILES:
        raise UnreadableFileError(f"it holds more than {MAX_FILES:,} files; name a folder in it")
    paths = {
        path[len(root) :].lstrip("/").encode(errors="replace").decode(): path
        for path, info in listed.items()
        if info.get("type") == "file" and not path.endswith("/")
    }
    return filesystem, {name: path for name, path in paths.items() if "/." not in f"/{name}"}


def _resolved(location: Location, env: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    options: dict[str, Any] = {}
    query = location.url.partition("?")[2]
    users = (part for found in URL_USER.findall(location.url) for part in found)
    values = (pair.partition("=")[2] for pair in query.split("&"))
    # A short value, as in `v=2`, would blot out the rest of a message.
    secrets = [query, *(user.split(":", 1)[-1] for user in users)]
    secrets += (value for value in values if len(value) >= 8)
    for (*parents, key), value in location.options.items():
        table = options
        for parent in parents:
            table = table.setdefault(parent, {})
        table[key] = value.resolve(env) if isinstance(value, SecretRef) else value
        secrets += [table[key]] if isinstance(value, SecretRef) else []
    return options, secrets


def _why(error: Exception, secrets: list[str]) -> str:
    if isinstance(error, ImportError):
        return f"{error}; {_INSTALL}" if error.name else str(error)
    if isinstance(error, FileNotFoundError):
        return "it doesn't exist"
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    forms = {f for s in secrets if s for f in (s, repr(s)[1:-1], quote(s, safe=""), unquote(s))}
    for secret in sorted(forms, key=len, reverse=True):
        text = text.replace(secret, REMOVED)
    return text.partition("\n")[0][:300]


def _with_known_types(shape: TableSchema, earlier: TrackedSource | None) -> TableSchema:
    """A JSON key that is null throughout the sample, or an empty array, shows nothing of itself."""
    before = earlier.latest.shape if earlier and earlier.latest else None
    if before is None:
        return shape
    old, new = ({(name,): t for name, t in s.columns} | dict(s.fields) for s in (before, shape))
    parents = {path[:-1] for path in new}
    blank = {p for p, type_ in new.items() if type_ in (UNKNOWN_TYPE, "array") and p not in parents}
    kept: dict[FieldPath, str] = {
        path: type_
        for path, type_ in old.items()
        if (path in blank and new[path] == UNKNOWN_TYPE)
        or any(path[:end] in blank for end in range(1, len(path)))
    }
    merged = new | kept
    return shape.model_copy(
        update={
            "columns": tuple((name, merged[name,]) for name, _ in shape.columns),
            "fields": tuple(sorted(item for item in merged.items() if len(item[0]) > 1)),
        }
    )

"""Reads where OpenLineage events go, from `OPENLINEAGE_*` variables or `openlineage.yml`.

The client would read the process's own, which an orchestrator shares between projects. And this
must be answered without importing it, since most runs have no backend.
"""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ods_engine.project.project_files import read_yaml_file
from ods_engine.utils.digests import digest
from ods_engine.utils.errors import ErrorCode, OdsError

_PREFIX = "OPENLINEAGE__"
_FILE_NAME = "openlineage.yml"
#: The queue does the retrying, and needs to see each answer's status.
_NO_RETRIES = {"total": 0, "connect": 0, "read": False, "status_forcelist": []}


@dataclass(frozen=True)
class Backend:
    """The configuration of the place that events go to."""

    #: As `OpenLineageConfig.from_dict` takes it. It can hold credentials.
    config: Mapping[str, Any] = field(repr=False)

    @property
    def display(self) -> str:
        """Its address, without credentials."""
        return _display(self.config["transport"])

    @property
    def key(self) -> str:
        """Identifies it in the queue. It stays the same when a credential or a timeout changes."""
        return digest(self.display)


def find_backend(env: Mapping[str, str], working_dir: Path) -> Backend | None:
    """Reads the configured backend. None when OpenLineage is disabled or has no transport."""
    # The client obeys the process's variable too, and would discard what it was given.
    switches = (each.get("OPENLINEAGE_DISABLED", "") for each in (env, os.environ))
    if any(switch.strip().lower() == "true" for switch in switches):
        return None
    config = _merged(_from_variables(env), _from_file(env, working_dir))
    transport = config.get("transport") or {}
    if not isinstance(transport, dict):
        raise unusable("`transport` is not a mapping")
    simple = _simple_transport(env)
    if not transport.get("type"):
        if transport.get("url") and not simple:
            raise unusable("`transport` has a `url` but no `type`, such as http")
        transport = simple
    elif transport["type"] == "async_http":
        transport = simple | transport
    elif transport["type"] == "composite" and simple:
        members = transport.get("transports") or {}
        if isinstance(members, dict):
            transport = transport | {"transports": {"default_http": simple} | members}
    if not transport or transport["type"] == "noop":
        return None
    return Backend(config | {"transport": _for_the_queue(transport)})


def unusable(why: str) -> OdsError:
    """Makes the error for a configuration that can't be used."""
    return OdsError(
        ErrorCode.CONFIG_INVALID,
        f"the OpenLineage configuration can't be used: {why}",
        f"check OPENLINEAGE_URL, the {_PREFIX} variables and {_FILE_NAME}",
    )


def _from_file(env: Mapping[str, str], working_dir: Path) -> Mapping[str, Any]:
    named = env.get("OPENLINEAGE_CONFIG")
    home = env.get("HOME") or env.get("USERPROFILE")
    if named and not (working_dir / named).is_file():
        raise unusable("OPENLINEAGE_CONFIG names no file")
    paths = [working_dir / (named or _FILE_NAME)]
    paths += [Path(home, ".openlineage", _FILE_NAME)] if home else []
    for path in paths:
        with suppress(PermissionError):
            if path.is_file():
                try:
                    return read_yaml_file(path)
                except OSError as error:
                    raise unusable(f"`{path}` can't be read") from error
                except ValueError as error:
                    raise unusable(f"`{path}` can't be read ({error})") from error
    return {}


def _from_variables(env: Mapping[str, str]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    # A variable that sets a whole section sorts before those for its keys, and replaces them.
    for name in sorted((name for name in env if name.startswith(_PREFIX)), reverse=True):
        *sections, key = name.removeprefix(_PREFIX).lower().split("__")
        table = config
        for section in sections:
            if not isinstance(table.get(section), dict):
                table[section] = {}
            table = table[section]
        table[key] = _decoded(env[name])
    return config


def _decoded(text: str) -> Any:
    """JSON if it is, except for a number that would lose its spelling, such as the key `1e5`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, float) and re.search("[eE]", text) else value


def _merged(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for key, value in upper.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both else value
    return merged


def _simple_transport(env: Mapping[str, str]) -> dict[str, Any]:
    if not (url := env.get("OPENLINEAGE_URL", "").strip()):
        return {}
    transport: dict[str, Any] = {"type": "http", "url": url}
    if "OPENLINEAGE_ENDPOINT" in env:
        transport["endpoint"] = env["OPENLINEAGE_ENDPOINT"]
    if key := env.get("OPENLINEAGE_API_KEY"):
        transport["auth"] = {"type": "api_key", "apiKey": key}
    return transport


def _for_the_queue(transport: Any) -> Any:
    if not isinstance(transport, dict):
        return transport
    members = transport.get("transports")
    if transport.get("type") == "composite" and isinstance(members, dict):
        return transport | {"transports": {k: _for_the_queue(v) for k, v in members.items()}}
    if transport.get("type") == "composite" and isinstance(members, list):
        return transport | {"transports": [_for_the_queue(member) for member in members]}
    if str(transport.get("type")).lower() not in ("http", "async_http"):
        return transport
    url = str(transport.get("url") or "").strip()
    if not re.match(r"(?i)https?://[^/]", url):
        raise unusable("its URL doesn't start with http:// or https://")
    if "endpoint" not in transport and not url.endswith("/"):
        # Joining the endpoint would otherwise replace the last part of the URL's path.
        url += "/"
    if isinstance(timeout := transport.get("timeout"), str):
        try:
            transport = transport | {"timeout": float(timeout)}
        except ValueError:
            raise unusable("`timeout` is not a number of seconds") from None
    # `async_http` reports success before it has sent anything, which would empty the queue.
    return transport | {"type": "http", "url": url, "retry": _NO_RETRIES}


def _display(transport: Any) -> str:
    if not isinstance(transport, dict):
        return "?"
    kind, members = str(transport.get("type")), transport.get("transports")
    if kind == "composite" and isinstance(members, dict | list):
        return " and ".join(
            map(_display, members.values() if isinstance(members, dict) else members)
        )
    if kind == "http":
        # A path can hold a token too, but backends behind one host differ by nothing else.
        return re.split(r"[?#]", re.sub(r"//.*@", "//", transport["url"]))[0].rstrip("/")
    place = transport.get("topic") or transport.get("log_file_path")
    return f"{kind}:{place}" if place else kind

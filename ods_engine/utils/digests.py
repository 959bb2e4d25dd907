"""Hashes of JSON-like values."""

import hashlib
import hmac
import json
from collections.abc import Iterable, Mapping

#: Starts the keyed digest that stands in for a column's name, or a part of its type.
STAND_IN = "ods_hidden_"


def digest(*values: object) -> str:
    """Hashes values that hold no secret."""
    return hashlib.sha256(_encode(values)).hexdigest()[:32]


def keyed_digest(key: bytes, *values: object) -> str:
    """Hashes with a key, so that a var or compiled SQL in the values can't be guessed back."""
    return hmac.digest(key, _encode(values), "sha256").hex()


def has_stand_in(columns: Iterable[tuple[str, str | None]]) -> bool:
    """Whether any of these (name, type) pairs is not as the warehouse spells it."""
    return any(STAND_IN in name or STAND_IN in (type_ or "") for name, type_ in columns)


def _encode(values: object) -> bytes:
    try:
        return json.dumps(values, sort_keys=True, default=str).encode()
    except TypeError:  # YAML allows keys that JSON can't sort or spell.
        return repr(values).encode()


def in_order(value: object) -> object:
    """Makes the order of a mapping's keys count in a digest, as it does in a Jinja loop."""
    if isinstance(value, Mapping):
        return {"items": [(str(key), in_order(item)) for key, item in value.items()]}
    return [in_order(item) for item in value] if isinstance(value, list | tuple) else value

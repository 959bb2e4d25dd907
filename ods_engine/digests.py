"""Hashes of JSON-like values."""

import hashlib
import hmac
import json


def digest(*values: object) -> str:
    """For values that hold no secret."""
    return hashlib.sha256(_encode(values)).hexdigest()[:32]


def keyed_digest(key: bytes, *values: object) -> str:
    """For anything that can hold a var or compiled SQL, so that it can't be guessed back."""
    return hmac.digest(key, _encode(values), "sha256").hex()


def _encode(values: object) -> bytes:
    try:
        return json.dumps(values, sort_keys=True, default=str).encode()
    except TypeError:  # YAML allows keys that JSON can't sort or spell.
        return repr(values).encode()

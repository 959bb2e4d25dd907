"""Secret references, and the rule that configuration never holds a credential."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ods_engine.config.effective import KeyPath, SettingSource, dotted
from ods_engine.utils.errors import ErrorCode, OdsError

_HINT = 'put the value in an environment variable, and write { secret = "env:NAME" }'
_CREDENTIAL_KEY = re.compile(
    r"(?:token|password|passwd|passphrase|secret|credentials?|connectionstring"
    r"|(?:api|access|account|private|secret|digest)key|dsn|webhook)$"
)
# `host:5432/` is a port; anything else between a colon and an at sign is a password.
_URL_WITH_PASSWORD = re.compile(
    r"\s*[a-z][a-z0-9+.-]*://(?:[^/:\[]*:(?!\d+/).+@|.*[?&](?:ssl)?password=)", re.IGNORECASE
)


@dataclass(frozen=True)
class SecretRef:
    """Names the environment variable that holds a secret. It never holds the value."""

    variable: str

    @property
    def reference(self) -> str:
        """The reference as it is written, such as `env:NAME`."""
        return f"env:{self.variable}"

    def resolve(self, env: Mapping[str, str]) -> str:
        """Reads the secret from the environment. Raises if the variable is unset or empty."""
        if value := env.get(self.variable):
            return value
        raise OdsError(
            ErrorCode.CONFIG_INVALID,
            f"the configuration refers to {self}, but {self.variable} is unset or empty",
            f"set the environment variable {self.variable}",
        )

    def __str__(self) -> str:
        return f"secret({self.reference})"


def read_secrets(
    value: Any, source: SettingSource, path: KeyPath = (), secret: bool = False
) -> Any:
    """Turn each reference in a TOML value into a `SecretRef`, and refuse plaintext credentials.

    `secret` says that a key on the way here names a credential.
    """
    if isinstance(value, list):
        return [read_secrets(item, source, path, secret) for item in value]
    if isinstance(value, dict):
        if path and "secret" in value and not isinstance(value["secret"], dict):
            return _read_reference(value, source, path)
        # A provider's name is the user's own label, such as `vault_token`.
        labels = path == ("providers",)
        return {
            key: read_secrets(
                item, source, (*path, key), secret or (not labels and _names_credential(key))
            )
            for key, item in value.items()
        }
    if secret:
        raise _refusal(path, source, "is a credential written as plaintext")
    if isinstance(value, str) and _URL_WITH_PASSWORD.match(value):
        raise _refusal(path, source, "is a URL that holds a password")
    return value


def _names_credential(key: str) -> bool:
    return _CREDENTIAL_KEY.search(re.sub(r"[\W_]", "", key.lower())) is not None


def _read_reference(table: dict[str, Any], source: SettingSource, path: KeyPath) -> SecretRef:
    reference = table["secret"]
    if len(table) == 1 and isinstance(reference, str):
        match = re.fullmatch(r"env:([A-Za-z_][A-Za-z0-9_]*)", reference)
        if match:
            return SecretRef(match[1])
    raise _refusal(path, source, "has a `secret` that is not a valid secret reference")


def _refusal(path: KeyPath, source: SettingSource, problem: str) -> OdsError:
    return OdsError(
        ErrorCode.PLAINTEXT_SECRET, f"`{dotted(path)}` (from {source}) {problem}", _HINT
    )

"""ODS's configuration: files, profiles, `ODS__` variables and flags, with secret references.

`load_config` merges those layers into a `Config`, which remembers where each value came from.
`settings.resolve_settings` adds the caller's arguments and dbt's own variables, and gives the
`Settings` that the rest of the engine takes. Read a key through `settings.values`, whose types and
defaults are in `schema`.
"""

from ods_engine.config.display import shown_value
from ods_engine.config.effective import Config, ConfigFile, Flag, Profile, Setting, SettingSource
from ods_engine.config.loading import load_config
from ods_engine.config.secrets import SecretRef

__all__ = [
    "Config",
    "ConfigFile",
    "Flag",
    "Profile",
    "SecretRef",
    "Setting",
    "SettingSource",
    "load_config",
    "shown_value",
]

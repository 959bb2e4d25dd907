"""Layered settings: files, profiles, `ODS__` variables and flags, with secret references."""

from ods_engine.config.display import shown_value
from ods_engine.config.effective import Config, ConfigFile, Flag, Profile, Setting, Source
from ods_engine.config.loading import load_config
from ods_engine.config.secrets import SecretRef

__all__ = [
    "Config",
    "ConfigFile",
    "Flag",
    "Profile",
    "SecretRef",
    "Setting",
    "Source",
    "load_config",
    "shown_value",
]

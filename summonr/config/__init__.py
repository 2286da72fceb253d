"""The user's settings: `config.toml`, the built-in limits and the home folder."""

from summonr.config.config import Config
from summonr.config.edit import edit_config
from summonr.config.files import replace_file
from summonr.config.limits import Limits
from summonr.config.validate import coerce, expect, instance, read_toml, suggest, validate

__all__ = [
    "Config",
    "Limits",
    "coerce",
    "edit_config",
    "expect",
    "instance",
    "read_toml",
    "replace_file",
    "suggest",
    "validate",
]

"""The user's settings, as every command loads them."""

from summonr import Config
from summonr_cli.output import note


def load_config(*, trust: bool = True) -> Config:
    """`Config.load`, after moving any plaintext key into the credential store."""
    config = Config.load(trust=trust)
    if any("api_key" in table for table in config.endpoint.values()):
        from summonr.endpoint.auth import move_plaintext_keys  # Too slow to load for a listing.

        if moved := move_plaintext_keys(config):
            note("\n".join(moved))
            return Config.load(trust=trust)
    return config

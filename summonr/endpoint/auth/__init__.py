"""Keys, sign-ins and the user's own endpoints: what `summonr login` and `logout` do."""

from typing import TYPE_CHECKING

from summonr.endpoint.auth.table import Auth
from summonr.lazy import lazy_names

if TYPE_CHECKING:
    from summonr.endpoint.auth.keys import log_out, login_methods, save_key
    from summonr.endpoint.auth.own import add_endpoint, draft_endpoint, remove_endpoint
    from summonr.endpoint.auth.plaintext import move_plaintext_keys
    from summonr.endpoint.auth.subscription import asign_in, sign_in
    from summonr.endpoint.credentials import NO_KEY_NEEDED, key_source

__all__ = [
    "NO_KEY_NEEDED",
    "Auth",
    "add_endpoint",
    "asign_in",
    "draft_endpoint",
    "key_source",
    "log_out",
    "login_methods",
    "move_plaintext_keys",
    "remove_endpoint",
    "save_key",
    "sign_in",
]

# Loaded on first use: every run imports this package, and few sign in.
_MODULES = {
    "keys": ("NO_KEY_NEEDED", "key_source", "log_out", "login_methods", "save_key"),
    "own": ("add_endpoint", "draft_endpoint", "remove_endpoint"),
    "plaintext": ("move_plaintext_keys",),
    "subscription": ("asign_in", "sign_in"),
}

if not TYPE_CHECKING:
    __getattr__ = lazy_names(__name__, _MODULES)

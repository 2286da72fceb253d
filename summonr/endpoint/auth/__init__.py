"""Keys and sign-ins: what `summonr login` and `summonr logout` do."""

from summonr.endpoint.auth.table import Auth

__all__ = ["Auth"]

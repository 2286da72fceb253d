"""Reads a JWT's claims. They only fill headers for the token's own server, so none is verified."""

import base64
import functools

import msgspec

from summonr.errors import AuthError


@functools.lru_cache(maxsize=64)
def claim(token: str, path: str) -> str:
    try:
        claims = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError, msgspec.DecodeError):
        claims = None
    value = _find(claims, path)
    if isinstance(value, str | int) and (text := str(value)).isascii() and text.isprintable():
        return text
    raise AuthError(f"The token has no usable claim '{path}'. Check auth.claim_headers.")


def _find(claims: object, path: str) -> object:
    """Names are often URLs, so a dot is a step only after a name that exists."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    outer = max((name for name in claims if path.startswith(f"{name}.")), key=len, default=None)
    return None if outer is None else _find(claims[outer], path[len(outer) + 1 :])

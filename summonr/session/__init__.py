"""Sessions: an append-only journal, and the views of it."""

from summonr.session.session import Session
from summonr.session.state import Turn

__all__ = ["Session", "Turn"]

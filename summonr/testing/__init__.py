"""A model that follows a script, so that tests of an agent need no key and no network."""

from summonr.testing.model import ScriptedModel
from summonr.testing.request import ScriptedRequest
from summonr.testing.script import Entry, call, fail, raw, reply

__all__ = ["Entry", "ScriptedModel", "ScriptedRequest", "call", "fail", "raw", "reply"]

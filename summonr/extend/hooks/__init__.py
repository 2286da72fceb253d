"""The user's commands and functions, run at fixed points of a session."""

from summonr.extend.hooks.table import Hook, Hooks

__all__ = ["Hook", "Hooks"]

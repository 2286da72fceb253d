"""The user's commands and functions, run at fixed points of a session.

At each event, `runner` goes through the `table`. `matching` picks the hooks, `calling` runs one,
and its answer becomes a `verdict`. `claude` and `transcript` speak Claude Code's dialect.
"""

from summonr.extend.hooks.table import Hook, Hooks

__all__ = ["Hook", "Hooks"]

"""Skills, commands, hooks, servers, plugins and child agents. Each loads only when it is there."""

from typing import TYPE_CHECKING

from summonr.extend.loading import load
from summonr.extend.modules import Module, module_states, narrowed, set_module
from summonr.lazy import lazy_names

if TYPE_CHECKING:
    from summonr.extend.approvals import approve_bin, approve_setup
    from summonr.extend.hooks import Hook, Hooks
    from summonr.extend.mentions import Mentions
    from summonr.extend.skills.definitions import ChildAgent, Command, Skill

_MODULES = {
    "approvals": ["approve_bin", "approve_setup"],
    "skills.definitions": ["ChildAgent", "Command", "Skill"],
    "hooks": ["Hook", "Hooks"],
    "mentions": ["Mentions"],
}

__all__ = [
    "ChildAgent",
    "Command",
    "Hook",
    "Hooks",
    "Mentions",
    "Module",
    "Skill",
    "approve_bin",
    "approve_setup",
    "load",
    "module_states",
    "narrowed",
    "set_module",
]

if not TYPE_CHECKING:
    __getattr__ = lazy_names(__name__, _MODULES)

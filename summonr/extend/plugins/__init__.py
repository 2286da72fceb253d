"""Plugins: folders in Claude Code's layout, installed in the home or given to one agent."""

from summonr.extend.plugins.plugin import Plugin
from summonr.extend.plugins.store import Listed, install, installed, list_plugins, uninstall

__all__ = ["Listed", "Plugin", "install", "installed", "list_plugins", "uninstall"]

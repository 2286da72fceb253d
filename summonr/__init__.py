"""A coding agent that you import. Start with `Agent`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from summonr.agent import Agent
    from summonr.budget import Budget
    from summonr.config import Config
    from summonr.endpoint import Endpoint
    from summonr.errors import (
        AuthError,
        ConfigError,
        OutputError,
        ProviderError,
        SessionError,
        SummonrError,
        ToolError,
        WorkspaceError,
    )
    from summonr.messages import Image, Message, Usage
    from summonr.policy import Decision, Policy
    from summonr.ports import Extension, Question
    from summonr.result import Approval, Check, Result
    from summonr.session import Session
    from summonr.tools.context import ToolContext
    from summonr.tools.tool import Tool, ToolOutput, tool
    from summonr.undo import Undone
    from summonr.work.goal import Goal
    from summonr.work.report import report_format
    from summonr.work.steps import Steps
    from summonr.work.workflow import Workflow
    from summonr.workspace.worktrees import WorktreeInfo, list_worktrees, prune_worktrees

__version__ = "0.1.0"

# Each name loads its module on first use, so that a program pays only for what it touches.
_MODULES = {
    "agent": ["Agent"],
    "budget": ["Budget"],
    "config": ["Config"],
    "endpoint": ["Endpoint"],
    "errors": [
        "AuthError",
        "ConfigError",
        "OutputError",
        "ProviderError",
        "SessionError",
        "SummonrError",
        "ToolError",
        "WorkspaceError",
    ],
    "messages": ["Image", "Message", "Usage"],
    "policy": ["Decision", "Policy"],
    "ports": ["Extension", "Question"],
    "result": ["Approval", "Check", "Result"],
    "session": ["Session"],
    "tools.context": ["ToolContext"],
    "tools.tool": ["Tool", "ToolOutput", "tool"],
    "undo": ["Undone"],
    "work.goal": ["Goal"],
    "work.report": ["report_format"],
    "work.steps": ["Steps"],
    "work.workflow": ["Workflow"],
    "workspace.worktrees": ["WorktreeInfo", "list_worktrees", "prune_worktrees"],
}

__all__ = [
    "Agent",
    "Approval",
    "AuthError",
    "Budget",
    "Check",
    "Config",
    "ConfigError",
    "Decision",
    "Endpoint",
    "Extension",
    "Goal",
    "Image",
    "Message",
    "OutputError",
    "Policy",
    "ProviderError",
    "Question",
    "Result",
    "Session",
    "SessionError",
    "Steps",
    "SummonrError",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolOutput",
    "Undone",
    "Usage",
    "Workflow",
    "WorkspaceError",
    "WorktreeInfo",
    "list_worktrees",
    "prune_worktrees",
    "report_format",
    "tool",
]

if not TYPE_CHECKING:  # A type checker should still flag a name that does not exist.

    def __getattr__(name: str) -> object:
        if name in ("events", "testing"):
            return importlib.import_module(f"summonr.{name}")
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"summonr.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'summonr' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*__all__, "events", "testing"]

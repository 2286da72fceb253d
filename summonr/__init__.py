"""A coding agent that you import. Start with `Agent`."""

import sys
from typing import TYPE_CHECKING, Any

from summonr.lazy import lazy_names

if TYPE_CHECKING:
    from summonr.agent import Agent
    from summonr.budget import Budget
    from summonr.config import Config
    from summonr.decisions import (
        Classification,
        Risk,
        aclassify,
        arank_changes,
        classify,
        rank_changes,
    )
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
    from summonr.extend.hooks import Hook, Hooks
    from summonr.extend.lsp import LanguageServer
    from summonr.extend.mcp import McpServer
    from summonr.extend.mentions import Mentions
    from summonr.extend.plugins import Plugin
    from summonr.extend.skills.definitions import ChildAgent, Command, Skill
    from summonr.extras import require_extra
    from summonr.fleet.job import Job
    from summonr.fleet.many import arun_many, run_many
    from summonr.fleet.outcome import JobResult
    from summonr.messages import Image, Message, Usage
    from summonr.policy import Decision, Policy
    from summonr.ports import Call, Extension, Offer, Question, Ruling
    from summonr.result import Approval, Check, Result
    from summonr.session import Session
    from summonr.team import Lane, LaneResult, Plan, Team, TeamResult
    from summonr.tools.context import ToolContext
    from summonr.tools.tool import Tool, ToolOutput, tool
    from summonr.tracing import Tracer
    from summonr.undo import Undone
    from summonr.work.goal import Goal
    from summonr.work.report import report_format
    from summonr.work.shell_command import ShellCommand
    from summonr.work.steps import Steps
    from summonr.work.workflow import Workflow
    from summonr.workspace.worktrees import WorktreeInfo, list_worktrees, prune_worktrees

__version__ = "0.1.0"

_MODULES = {
    "agent": ["Agent"],
    "budget": ["Budget"],
    "config": ["Config"],
    "decisions": [
        "Classification",
        "Risk",
        "aclassify",
        "arank_changes",
        "classify",
        "rank_changes",
    ],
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
    "extend.skills.definitions": ["ChildAgent", "Command", "Skill"],
    "extend.hooks": ["Hook", "Hooks"],
    "extend.lsp": ["LanguageServer"],
    "extend.mcp": ["McpServer"],
    "extend.mentions": ["Mentions"],
    "extend.plugins": ["Plugin"],
    "extras": ["require_extra"],
    "fleet.job": ["Job"],
    "fleet.many": ["arun_many", "run_many"],
    "fleet.outcome": ["JobResult"],
    "messages": ["Image", "Message", "Usage"],
    "policy": ["Decision", "Policy"],
    "ports": ["Call", "Extension", "Offer", "Question", "Ruling"],
    "result": ["Approval", "Check", "Result"],
    "session": ["Session"],
    "team": ["Lane", "LaneResult", "Plan", "Team", "TeamResult"],
    "tools.context": ["ToolContext"],
    "tools.tool": ["Tool", "ToolOutput", "tool"],
    "tracing": ["Tracer"],
    "undo": ["Undone"],
    "work.goal": ["Goal"],
    "work.report": ["report_format"],
    "work.shell_command": ["ShellCommand"],
    "work.steps": ["Steps"],
    "work.workflow": ["Workflow"],
    "workspace.worktrees": ["WorktreeInfo", "list_worktrees", "prune_worktrees"],
}

__all__ = [
    "Agent",
    "Approval",
    "AuthError",
    "Budget",
    "Call",
    "Check",
    "ChildAgent",
    "Classification",
    "Command",
    "Config",
    "ConfigError",
    "Decision",
    "Endpoint",
    "Extension",
    "Goal",
    "Hook",
    "Hooks",
    "Image",
    "Job",
    "JobResult",
    "Lane",
    "LaneResult",
    "LanguageServer",
    "McpServer",
    "Mentions",
    "Message",
    "Offer",
    "OutputError",
    "Plan",
    "Plugin",
    "Policy",
    "ProviderError",
    "Question",
    "Result",
    "Risk",
    "Ruling",
    "Session",
    "SessionError",
    "ShellCommand",
    "Skill",
    "Steps",
    "SummonrError",
    "Team",
    "TeamResult",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolOutput",
    "Tracer",
    "Undone",
    "Usage",
    "Workflow",
    "WorkspaceError",
    "WorktreeInfo",
    "aclassify",
    "arank_changes",
    "arun_many",
    "classify",
    "list_worktrees",
    "prune_worktrees",
    "rank_changes",
    "report_format",
    "require_extra",
    "run_many",
    "tool",
]

if not TYPE_CHECKING:  # A type checker should still flag a name that does not exist.
    __getattr__ = lazy_names(__name__, _MODULES)
    __dir__ = __all__.copy


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext summonr` adds the `%%summonr` cell magic."""
    from summonr.notebook.magic import register

    register(shell)


if "ipykernel" in sys.modules:
    from summonr.notebook import add_displays

    add_displays()

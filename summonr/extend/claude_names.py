"""What Claude Code calls summonr's events and tools. Its hooks and agent files use those names."""

from fnmatch import fnmatchcase

EVENTS = {
    "pre_tool": "PreToolUse",
    "post_tool": "PostToolUse",
    "compact": "PreCompact",
    "stop": "Stop",
    "session_start": "SessionStart",
    "user_prompt": "UserPromptSubmit",
    "session_end": "SessionEnd",
}
_NAMES = {
    "run_command": ("Bash",),
    "read": ("Read",),
    "edit": ("Edit",),
    "write": ("Write",),
    "apply_patch": ("Edit", "Write"),
    "search": ("Grep", "Glob"),
    "skill": ("Skill",),
    "task": ("Agent", "Task"),
    "lsp": ("LSP",),
}
OTHER_TOOLS = {
    *("MultiEdit", "NotebookEdit", "NotebookRead", "LS", "WebFetch", "WebSearch"),
    *("PowerShell", "Monitor", "BashOutput", "KillShell", "AskUserQuestion"),
    *("TodoWrite", "TaskCreate", "TaskUpdate", "EnterPlanMode", "ExitPlanMode"),
}
"""Tools of Claude Code that hooks often name, and that no call here is shown as."""


def claude_names(tool: str) -> tuple[str, ...]:
    """The usual name comes first."""
    return _NAMES.get(tool) or (f"mcp__{tool}" if "__" in tool else tool,)


def covers(pattern: str, name: str) -> bool:
    """Whether a rule or a list names a tool: outright, with `*`, or by its server alone."""
    return fnmatchcase(name, pattern) or name.startswith(f"{pattern}__")


def with_own_servers(text: str, plugin: str) -> str:
    """Claude Code calls a plugin's server `plugin_PLUGIN_SERVER`. Here it is `PLUGIN-SERVER`."""
    name = plugin.replace(".", "_")
    return text.replace(f"mcp__plugin_{name}_", f"mcp__{name}-")

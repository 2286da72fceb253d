"""What Claude Code calls summonr's tools. Its hooks and agent files use those names."""

_NAMES = {
    "run_command": ("Bash",),
    "read": ("Read",),
    "edit": ("Edit", "MultiEdit"),
    "write": ("Write",),
    "apply_patch": ("Edit", "MultiEdit", "Write"),
    "search": ("Grep", "Glob"),
    "skill": ("Skill",),
    "task": ("Agent", "Task"),
    "lsp": ("LSP",),
}


def claude_names(tool: str) -> tuple[str, ...]:
    """The usual name comes first."""
    return _NAMES.get(tool) or (f"mcp__{tool}" if "__" in tool else tool,)

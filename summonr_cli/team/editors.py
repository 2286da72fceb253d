"""`team init`: tells an editor about the MCP server, and adds its /summon-agents shortcut."""

import json
import os
import stat
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from summonr import ConfigError
from summonr.config import replace_file
from summonr.team import SERVER
from summonr_cli.team import own_command

# Each host's file of servers, their key in it, and its shortcut. Codex's are in its own home.
HOSTS = {
    "claude": (".mcp.json", "mcpServers", ".claude/commands/summon-agents.md"),
    "cursor": (".cursor/mcp.json", "mcpServers", ".cursor/commands/summon-agents.md"),
    "copilot": (".vscode/mcp.json", "servers", ".github/prompts/summon-agents.prompt.md"),
    "codex": ("config.toml", "mcp_servers", "prompts/summon-agents.md"),
}
_EXTRAS: dict[str, dict[str, Any]] = {
    "copilot": {"type": "stdio"},
    "codex": {"tool_timeout_sec": 7200},
}
_SHORTCUT = """\
---
description: Build the approved plan with a team of parallel agents
---
Call the `summon_agents` tool. Pass the whole plan that I approved, or that I give with this \
command, as `plan`: the workers cannot see our conversation. Do not edit any file yourself. \
Then show me its report. If it stops for a review or a decision, wait for my answer.
"""


def install(host: str, vendor: str, project: Path) -> Iterator[str]:
    """Write the host's files, keeping all else that they hold, and say what was done."""
    servers, key, shortcut = HOSTS[host]
    root = Path(os.environ.get("CODEX_HOME") or "~/.codex") if host == "codex" else project
    root = root.expanduser()
    command, *args = own_command()
    entry = _EXTRAS.get(host, {}) | {"command": command, "args": [*args, "mcp"]}
    _register(root / servers, key, entry, vendor)
    yield f"Registered {SERVER}, with {vendor} workers, in {root / servers}"
    if not (file := root / shortcut).exists():
        _write(file, _SHORTCUT)
    yield f"The shortcut is in {file}. Restart the editor, or its MCP servers."


def _register(file: Path, key: str, entry: dict[str, Any], vendor: str) -> None:
    import tomlkit

    is_toml = file.suffix == ".toml"
    try:
        text = file.read_text("utf-8-sig") if file.exists() else ""
        document = tomlkit.parse(text) if is_toml else json.loads(text.strip() or "{}")
        server = _table(_table(document, key), SERVER)
        server.update(entry)
        _table(server, "env")["SUMMON_AGENT_VENDOR"] = vendor
    except ValueError as error:
        form = "TOML" if is_toml else "plain JSON, with no comments or trailing commas"
        wanted = json.dumps({SERVER: entry | {"env": {"SUMMON_AGENT_VENDOR": vendor}}})
        raise ConfigError(
            f"{file} is left as it is, since it is not UTF-8 {form}: {error}. "
            f"Mend it, or add this under {key} by hand: {wanted}"
        ) from None
    new = tomlkit.dumps(document) if is_toml else json.dumps(document, indent=2, ensure_ascii=False)
    _write(file, new.rstrip("\n") + "\n")


def _table(parent: object, key: str) -> Any:
    if isinstance(parent, MutableMapping):
        parent.setdefault(key, {})
        if isinstance(parent[key], MutableMapping):
            return parent[key]
    raise ValueError(f"there is no place for the table {key}")


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else 0o644
    newline = "\r\n" if file.exists() and b"\r\n" in file.read_bytes() else "\n"
    replace_file(file, text.replace("\n", newline).encode(), mode)

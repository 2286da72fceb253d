"""The other makers' coding programs that can be a team's workers, and how each is called."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from summonr.config import Config, expect
from summonr.errors import ConfigError
from summonr.wire.claude_code.program import on_the_plan

SERVER = "summon-agents"
"""The name under which editors know the team's MCP server."""
WORKER_MARK = "SUMMONR_TEAM_WORKER"
"""Set in every worker's environment. No team starts where it is."""
BUILT_IN = "summonr"


class Vendor(Struct, frozen=True):
    """Each command line is words, in which `{session}` is filled in. The prompt comes last."""

    programs: str
    headless: str
    attended: str
    resume: str
    install: str
    common: str = ""
    """Keeps the worker from starting the team's own MCP server."""
    reads_stdin: bool = False


VENDORS = {
    "claude": Vendor(
        "claude",
        "-p --permission-mode bypassPermissions --session-id {session} "
        "--output-format stream-json --verbose",
        "--session-id {session}",
        "--resume {session}",
        "npm install -g @anthropic-ai/claude-code",
        "--strict-mcp-config",
        reads_stdin=True,
    ),
    "codex": Vendor(
        "codex",
        "exec --json -s workspace-write",
        "-s workspace-write",
        "resume {session}",
        "npm install -g @openai/codex",
        f'-c mcp_servers.{SERVER}.command="true" -c mcp_servers.{SERVER}.enabled=false',
        reads_stdin=True,
    ),
    "copilot": Vendor(
        "copilot",
        "--allow-all-tools --no-ask-user --session-id {session} -p",
        "--session-id {session} -i",
        "--resume={session}",
        "npm install -g @github/copilot",
        f"--disable-mcp-server {SERVER}",
    ),
    "cursor": Vendor("cursor-agent agent", "-p --force --trust", "", "resume", "the Cursor CLI"),
}


def program(vendor: str) -> str:
    """The path of a vendor's program."""
    given = os.environ.get("SUMMON_AGENT_BIN")
    names = [given] if given else VENDORS[vendor].programs.split()
    if found := next(filter(None, map(shutil.which, names)), None):
        return os.path.abspath(found)
    raise ConfigError(
        f'Cannot start workers: agent CLI "{names[0]}" (vendor: {vendor}) not found on PATH. '
        f"Install it ({VENDORS[vendor].install}) or set SUMMON_AGENT_BIN, then restart any MCP "
        "server."
    )


def command(vendor: str, words: str, session: str, model: str | None = None) -> list[str]:
    options = [*VENDORS[vendor].common.split(), *(["--model", model] if model else [])]
    return [program(vendor), *options, *words.format(session=session).split()]


def environment(vendor: str, config: Config) -> dict[str, str]:
    """What a vendor's program inherits. Claude Code is billed as the `claude` endpoint is."""
    if vendor != "claude":
        return dict(os.environ)
    keys = config.endpoint.get("claude", {}).get("env_keys", ())
    return on_the_plan(dict(os.environ), expect("endpoint.claude.env_keys", keys, tuple[str, ...]))


def read_line(line: str) -> tuple[list[str], str]:
    """What a line of a program's output says, and the session that it names, if any."""
    try:
        event = json.loads(line)
    except ValueError:
        event = None
    if not isinstance(event, dict) or "type" not in event:
        return [line] if line.strip() else [], ""
    return list(_said(event)), str(event.get("thread_id", ""))


def _said(value: Any) -> Iterator[str]:
    """The words and the subjects of tool calls in an event, wherever its vendor nests them."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in ("text", "command", "file_path", "path", "message") and type(inner) is str:
                yield inner
            elif key in ("message", "content", "input", "item", "changes", "error"):
                yield from _said(inner)
    elif isinstance(value, Sequence) and not isinstance(value, str):
        for inner in value:
            yield from _said(inner)

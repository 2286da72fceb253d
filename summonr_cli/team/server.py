"""The team's MCP server. Each tool runs the command, detached, so that a run outlives its call."""

import asyncio
import itertools
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from summonr import __version__
from summonr.team import SERVER
from summonr_cli.team import own_command

_POLL_SECS = 0.1

server = MCPServer(
    SERVER,
    version=__version__,
    log_level="WARNING",
    instructions=(
        "To build a plan with several parts, call summon_agents and edit no files yourself. If a "
        "call times out the run goes on: ask summon_status. `workspace` is the project's absolute "
        "path, and `run` is a run's id, by default the latest."
    ),
)


@server.tool()
async def summon_agents(
    plan: str,
    context: Context[Any, Any],
    review: bool = False,
    local: bool = False,
    workspace: str = ".",
) -> str:
    """Build an approved plan with parallel agents, then merge, check and land their work.

    Give the whole plan: the agents see neither this chat nor uncommitted changes. `review` holds
    the result for the user's approval. `local` lands it here instead of pushing a branch.
    """
    flags = ["--review"] * review + ["--local"] * local
    return await _command(context, workspace, ["run", "--plan=-", *flags], stdin=plan)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def summon_status(context: Context[Any, Any], run: str = "", workspace: str = ".") -> str:
    """Show each agent's state, activity and changed files, and a stopped run's report."""
    return await _command(context, workspace, ["status", "--", run])


@server.tool()
async def summon_resolve(
    slug: str,
    correction: str,
    context: Context[Any, Any],
    allow: list[str] | None = None,
    run: str = "",
    workspace: str = ".",
) -> str:
    """Run one lane again with the user's correction. `allow` adds paths that it may change."""
    flags = [f"--run={run}", *(f"--allow={glob}" for glob in allow or ())]
    return await _command(context, workspace, ["fix", *flags, "--", slug, correction])


@server.tool()
async def summon_merge(
    context: Context[Any, Any],
    run: str = "",
    local: bool = False,
    without: list[str] | None = None,
    workspace: str = ".",
) -> str:
    """Land a run that is held for review. Call it only after the user has approved the work.

    `without` names stuck lanes that the user has chosen to leave out.
    """
    flags = ["--local"] * local + [f"--without={slug}" for slug in without or ()]
    return await _command(context, workspace, ["merge", *flags, "--", run])


@server.tool()
async def summon_abort(context: Context[Any, Any], run: str = "", workspace: str = ".") -> str:
    """End a run and remove its worktrees. Unmerged work is kept on branches."""
    return await _command(context, workspace, ["abort", "--", run])


@server.tool()
async def summon_gc(context: Context[Any, Any], workspace: str = ".") -> str:
    """Remove the worktrees, merged branches and old records that ended runs have left."""
    return await _command(context, workspace, ["gc"])


async def _command(
    context: Context[Any, Any], workspace: str, args: list[str], stdin: str = ""
) -> str:
    """Its report. Its output goes to files, since a pipe would break when this server ends."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        given, out, log = (Path(name, part) for part in ("in", "out", "log"))
        given.write_text(stdin, "utf-8", "replace")
        process = _start(args, workspace, given, out, log)
        count, last = itertools.count(1), ""
        with log.open(encoding="utf-8", errors="replace") as progress:
            while True:
                ended = process.returncode is not None
                for line in progress:
                    await context.report_progress(next(count), message=line.rstrip())
                    last = last + line if last.startswith("error:") else line
                if ended:
                    break
                await asyncio.sleep(_POLL_SECS)
        if report := out.read_text("utf-8", "replace"):
            return report
    raise ToolError(last.strip() or f"The command exited {process.returncode}.")


def _start(
    args: list[str], workspace: str, given: Path, out: Path, log: Path
) -> "subprocess.Popen[bytes]":
    with given.open("rb") as stdin, out.open("wb") as stdout, log.open("wb") as stderr:
        try:
            process = subprocess.Popen(
                [*own_command(), *args],
                cwd=Path(workspace).expanduser(),
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ToolError(f"Cannot work in {workspace}: {error}. Give its full path.") from None
    threading.Thread(target=process.wait, daemon=True).start()
    return process

"""A scripted model that plays every worker of a team, and ways to look at the outcome."""

import contextlib
import json
import os
import re
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from summonr import Config
from summonr.team import Lane, Plan, Team
from summonr.testing import call
from tests.support import git, write_files

QUICK = {"team_poll_secs": 0.02, "team_look_secs": 0.1, "retries": 0}
SUMMON_AGENTS = [sys.executable, "-m", "summonr_cli.team"]


class Cast(dict):
    """Each lane's replies, by slug. A lane with none writes `SLUG.txt`. All end with "Done."."""

    def __call__(self, request):
        slug = slug_of(request)
        done = sum(message.role == "assistant" for message in request.messages)
        replies = self.get(slug, [write(f"{slug}.txt")])
        return replies[done] if done < len(replies) else "Done."


def slug_of(request):
    found = re.search(r"# Your lane: ([\w-]+)", "\n".join(m.text for m in request.messages))
    return found[1] if found else "triage"


def briefs(model, slug):
    """The prompt of each worker that the lane has had."""
    return [r.last for r in model.requests if slug_of(r) == slug and len(r.messages) == 1]


def write(path, content="made\n"):
    return call("write", path=str(path), content=content)


def shell(command):
    return call("run_command", command=command)


def plan(*slugs, integration=None):
    lanes = [Lane(slug=slug, instructions=f"Make {slug}.", files=[f"{slug}.*"]) for slug in slugs]
    return Plan(lanes=lanes, integration=integration)


def split(*slugs, **more):
    """What triage answers."""
    lanes = [{"slug": s, "instructions": f"Make {s}.", "files": [f"{s}.*"]} for s in slugs]
    return json.dumps({"lanes": lanes, **more})


def team(model=None, limits=(), **options):
    return Team(model and model.endpoint, config=Config(limits=QUICK | dict(limits)), **options)


def commit(repo, files):
    write_files(repo, files)
    git(repo, "add", "--", *files)
    git(repo, "commit", "-qm", "More")
    return git(repo, "rev-parse", "HEAD")


def files_on(repo, revision):
    return set(git(repo, "ls-tree", "-r", "--name-only", revision).split("\n")) - {"README.md"}


def leftovers(repo):
    """The other branches, and the worktrees."""
    branches = set(git(repo, "branch", "--format=%(refname:short)").split()) - {"main"}
    return branches | {path.name for path in Path(f"{repo}-worktrees").glob("*")}


def stand_in(tmp_path, monkeypatch, name, script):
    """Put a shell script on PATH as the program `name`."""
    write_files(tmp_path, {f"bin/{name}": f"#!/bin/sh\n{script}\n"})
    (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")


@contextlib.asynccontextmanager
async def editor(repo, heard):
    """An MCP client of the server in `.mcp.json`. Yields a function that calls a tool."""
    entry = json.loads((repo / ".mcp.json").read_text())["mcpServers"]["summon-agents"]
    entry["env"] |= os.environ

    async def hear(progress, total, message):
        heard.append(message)

    async def ask(tool, **arguments):
        result = await client.call_tool(f"summon_{tool}", arguments, progress_callback=hear)
        return result.content[0].text

    async with Client(StdioServerParameters(**entry)) as client:
        yield ask

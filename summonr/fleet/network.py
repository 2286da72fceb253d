"""Git commands that talk to a server. They can take minutes, so a cancellation ends them."""

from pathlib import Path

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.workspace.git import git_env
from summonr.workspace.process import Process


async def transfer(*args: str, cwd: Path, config: Config, secs: float) -> None:
    """Run `git ARGS`. A failure is a `WorkspaceError` that holds what git said."""
    said = bytearray()
    process = Process(["git", *args], config, cwd=cwd, env=git_env(), stdout=said.extend)
    try:
        if not await process.exit(secs):
            raise WorkspaceError(f"git took over {secs:g} s")
    finally:
        if process.status is None:  # Else an SSH connection that others share may live on.
            await process.aclose()
    if process.status:
        raise WorkspaceError(said.decode(errors="replace").strip() or f"exit {process.status}")

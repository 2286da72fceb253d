"""A clean checkout for a job that names a repository, and the patch that leaves it."""

import re
from pathlib import Path

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.fleet.network import transfer
from summonr.runtime import in_thread, to_the_end
from summonr.workspace.checkpoints.repository import CACHES
from summonr.workspace.git import NO_HELPERS, git, git_bytes


async def check_out(folder: Path, url: str, commit: str, config: Config) -> str:
    """Fill the empty `folder` with `commit`, and return its hash."""
    await to_the_end(in_thread(git, "init", "-q", "--template=", cwd=folder))
    try:
        fetched = await _fetch(folder, url, commit, config)
        return await to_the_end(in_thread(_switch, folder, fetched))
    except WorkspaceError as error:
        cause = str(error).replace(f" in {folder}", "").splitlines()[0].rstrip(".")
        raise WorkspaceError(
            f"Cannot check out {commit} of {url}: {cause}. Check the URL and the commit, and that "
            "git can fetch it with no prompt where the job runs."
        ) from None


def patch_since(folder: Path, base: str) -> bytes:
    """Every change since `base`, committed or not, but for ignored files and tools' caches."""
    caches = [f":(exclude,glob)**/{name}/**" for name in CACHES]
    caches += [f":(exclude,glob)**/{name}" for name in CACHES]
    git(*NO_HELPERS, "add", "--update", cwd=folder)
    # Status 1 is for an ignored folder that an exclusion names.
    git(*NO_HELPERS, "add", "--all", "--", ".", *caches, cwd=folder, ok=(0, 1))
    return git_bytes(*NO_HELPERS, "diff-index", "--cached", "--binary", base, "--", cwd=folder)


async def _fetch(folder: Path, url: str, commit: str, config: Config) -> str:
    """Fetch as little as will do, and return the name that `commit` then has."""

    async def fetch(*args: str) -> None:
        command = (*NO_HELPERS, "fetch", "-q", "--no-auto-gc", *args)
        await transfer(*command, cwd=folder, config=config, secs=config.limit.fleet_fetch_secs)

    try:
        await fetch("--depth=1", "--", url, commit)
        return "FETCH_HEAD"
    except WorkspaceError:
        if not re.fullmatch("[0-9a-fA-F]{4,}", commit):
            raise
    # No server looks up a short hash, and an old one does not look up a whole one.
    await fetch("--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
    return commit


def _switch(folder: Path, name: str) -> str:
    base = git("rev-parse", "-q", "--verify", f"{name}^{{commit}}", cwd=folder, ok=(0, 1))
    if not base:
        raise WorkspaceError("it has no such commit")
    git(*NO_HELPERS, "checkout", "-q", "--detach", base, cwd=folder)
    return base

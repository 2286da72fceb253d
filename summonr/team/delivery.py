"""Hands validated work over: to the user's branch, or to a remote for a pull request."""

import os
import re
import shutil

from summonr.errors import WorkspaceError
from summonr.fleet.network import transfer
from summonr.team.crew import Crew, blocking
from summonr.workspace.process import Process
from summonr.workspace.worktrees import Worktree
from summonr.workspace.worktrees.checkout import Checkout

_BODY_CHARS = 60000  # GitHub refuses a longer one.


async def deliver(crew: Crew, tree: Worktree) -> None:
    """`tree` is at the validated commit. A `WorkspaceError` leaves everything as it was."""
    run = crew.run
    if run.local or not (remote := await blocking(_remote, crew.trees.user, run.target)):
        await blocking(tree.land)
        run.branch = run.target or None
        return
    await _push(crew, remote)
    run.remote = remote
    if gh := shutil.which("gh"):
        await _open_pull_request(crew, gh)


def _remote(user: Checkout, branch: str) -> str:
    remotes = user.git("remote").split()
    own = user.git("config", f"branch.{branch}.remote", ok=(0, 1))
    return next((name for name in (own, "origin", *remotes) if name in remotes), "")


async def _push(crew: Crew, remote: str) -> None:
    refspec = f"{crew.run.validated}:refs/heads/{crew.run.side_branch}"
    root, secs = crew.trees.user.root, crew.config.limit.team_push_secs
    try:  # With the user's hooks, as their own push would be.
        await transfer("push", "-q", "--", remote, refspec, cwd=root, config=crew.config, secs=secs)
    except WorkspaceError as error:
        cause = re.sub(r"//[^/\s]*@", "//", str(error))  # A remote's URL can hold a token.
        raise WorkspaceError(
            f"The push to {remote} failed: {cause}\nTo land it here instead, add --local."
        ) from None


async def _open_pull_request(crew: Crew, gh: str) -> None:
    run, output = crew.run, bytearray()
    with crew.harness(crew.trees.user.root) as harness:
        plan = harness.site.redactor.redact(run.plan)
    checks = ", ".join(f"`{check.command}`" for check in run.checks) or "none"
    title = plan.strip().splitlines()[0].strip("# ")[:72] or run.side_branch
    options = [f"--head={run.side_branch}", f"--title={title}", "--body-file=-"]
    process = Process(
        [gh, "pr", "create", *options, *([f"--base={run.target}"] if run.target else [])],
        crew.config,
        cwd=crew.trees.user.root,
        env=os.environ,
        stdout=output.extend,
        stdin=f"{plan[:_BODY_CHARS]}\n\nChecks passed: {checks}\n".encode(),
    )
    await process.finish(crew.config.limit.team_push_secs)
    said = output.decode(errors="replace").strip()
    # It fails, and names the pull request, when a killed run has opened one already.
    if found := re.search(r"https?://\S+/pull/\d+", said):
        run.url = found[0]
    else:
        crew.note(f"gh opened no pull request: {said or 'it gave no reason'}")

"""Moves a run into a worktree, and brings finished work back."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Collection, Iterator, Mapping

from summonr.config import trust
from summonr.engine.conversation import Conversation, open_site
from summonr.engine.run import Run
from summonr.errors import ConfigError, Stop, SummonrError, WorkspaceError
from summonr.result import Approval
from summonr.runtime import in_thread, to_the_end
from summonr.session.records import Checkpointed
from summonr.tools.context import Site
from summonr.workspace.changes import TurnChanges
from summonr.workspace.names import named
from summonr.workspace.worktrees import Worktree
from summonr.workspace.worktrees.checkout import Checkout
from summonr.workspace.worktrees.environment import Environment
from summonr.workspace.worktrees.fence import Fence

_SUBJECT_CHARS = 72


@contextlib.asynccontextmanager
async def isolated(
    conversation: Conversation,
    *,
    title: str,
    branch: str | None,
    setup: str | None,
    name: str | None,
    plan_file: str,
) -> AsyncIterator[Worktree]:
    """Work in a new worktree, or in the kept one called `name`.

    A clean exit commits what the run changed and lands it, or else stops as `not_landed`. Any
    other exit keeps the tree and names it. The model is given the text of `plan_file`, so the
    tree need not have that.
    """
    run = conversation.run
    await clear_setup(run, setup)
    tree = await _opened(run, branch, name)
    with contextlib.closing(tree):
        try:
            with _moved(run, tree) as site:
                fence = await in_thread(Fence, tree, site.shell)
                await _announce(run, tree, plan_file)
                await prepare(tree, site, setup)
                conversation.extensions.append(fence)
                try:
                    yield tree
                finally:
                    conversation.extensions.remove(fence)
        except BaseException as error:
            await to_the_end(in_thread(_set_aside, run, tree, error))
            raise
        await to_the_end(in_thread(_finish, run, tree, fence, title))


async def clear_setup(run: Run, setup: str | None) -> None:
    """Refuse a project's set-up command unless the user approves it, now or on record."""
    site = run.site
    if not setup or trust.is_approved(site.config, site.root, "setup", "setup", setup):
        return
    reason = "The project's check file asks to run this command in each new worktree."
    approval = Approval("setup", run.session.id, "setup", {"command": setup}, reason)
    if not await run.approved(approval):
        run.denied.append(approval)
        raise ConfigError(
            f"The project's setup command needs your approval: {setup!r}. If you trust it, run "
            f"`summonr approve setup` in {site.root}, or pass an `approve` callback."
        )


async def prepare(tree: Worktree, site: Site, setup: str | None) -> None:
    """Give `site`, which is in `tree`, its own environment. `setup` has passed `clear_setup`."""
    environment = Environment(tree, site.shell)
    site.shell.extend((), _added(site.shell.env) | await environment.build())
    if setup and not tree.record.set_up:
        done = await site.shell.run(setup, timeout=(secs := site.config.limit.setup_secs))
        if done.status:
            end = f"took over {secs:g} s" if done.timed_out else f"exited {done.status}"
            raise ConfigError(
                f"The setup command `{setup}` {end} in a new worktree. "
                f"Fix it in .summonr/check.toml.\n{done.output.strip()}"
            )
        tree.record.set_up = True
        await in_thread(tree.save)
    if setup or environment.editable:
        await environment.verify()
    await in_thread(tree.start_work)


def rescue(run: Run, tree: Worktree, paths: Collection[str]) -> None:
    """Copy the run's ignored files out of a tree that is about to go, and say where they are."""
    try:
        folder = tree.config.folder("rescued", tree.name)
        note = f"{tree.rescue([tree.from_root(path) for path in paths], folder)}."
    except (ConfigError, WorkspaceError) as error:
        raise Stop("not_landed", f"Not landed: {error}") from None
    run.warn(note)
    run.reason = f"{run.reason} {note}".strip()


async def _opened(run: Run, branch: str | None, name: str | None) -> Worktree:
    opening = asyncio.create_task(in_thread(_open, run, branch, name))
    try:
        return await asyncio.shield(opening)
    except asyncio.CancelledError as error:  # git goes on, so its tree must be seen to.
        with contextlib.suppress(SummonrError), contextlib.closing(await opening) as tree:
            await in_thread(_set_aside, run, tree, error)
        raise


def _open(run: Run, branch: str | None, name: str | None) -> Worktree:
    root, config = run.site.root, run.site.config
    if name and (tree := Worktree.find(Checkout.holding(root), config, name)):
        if branch != (was := tree.target if tree.record.aside else None):
            raise ConfigError(
                f"The unfinished work in {tree.path} is for {was or 'your own branch'}. "
                "Resume it as it was started, or start a new session."
            )
        tree.hold()
        return tree
    if name:
        run.warn(f"The worktree {name} is gone, so the work starts again in a new one.")
    return Worktree.create(root, config, os.urandom(4).hex(), branch=branch)


@contextlib.contextmanager
def _moved(run: Run, tree: Worktree) -> Iterator[Site]:
    home = run.site
    site = open_site(tree.workspace, home.config, home.policy, run.session.id, run.seats.values())
    site.shell.extend((), _added(home.shell.env))
    run.site = site
    try:
        yield site
    finally:
        site.shell.close()
        run.site = home


def _added(env: Mapping[str, str]) -> dict[str, str]:
    """What extensions have put in a shell's environment."""
    return {name: value for name, value in env.items() if os.environ.get(name) != value}


async def _announce(run: Run, tree: Worktree, plan_file: str) -> None:
    run.tell(f"Working in {tree.workspace}")
    if unseen := await in_thread(tree.user.dirty, plan_file):
        run.warn(f"The worktree does not have your uncommitted changes to {named(unseen)}.")


def _set_aside(run: Run, tree: Worktree, error: BaseException) -> None:
    """Keep an unfinished tree and name it, unless no model has written in it."""
    if not _writing_turns(run, tree):
        with contextlib.suppress(WorkspaceError):
            tree.remove()
            return
    run.branch, run.worktree = tree.branch, str(tree.path)
    if isinstance(error, Stop):
        error.reason = f"{error.reason} {_kept(tree)}"
    else:
        run.warn(_kept(tree))


def _finish(run: Run, tree: Worktree, fence: Fence, title: str) -> None:
    run.branch, run.worktree = tree.branch, str(tree.path)
    try:
        committed = tree.commit(_changed(run, tree), _message(run.site.redactor.redact(title)))
        run.commit = committed.commit
        _inspect_checkout(run, fence)
        if committed.commit:
            _land(run, tree)
    except WorkspaceError as error:
        advice = f" To take it, run `git merge {run.commit[:12]}`." if run.commit else ""
        raise Stop("not_landed", f"Not landed: {error} {_kept(tree)}{advice}") from None
    run.branch = tree.target if committed.commit and tree.target else None
    if committed.left:
        left = named(f"{path} ({why})" for path, why in committed.left.items())
        rest = f" The rest is on {tree.target or 'HEAD'}." if committed.commit else ""
        advice = "If a check or a build writes such files, add them to .gitignore."
        raise Stop("not_landed", f"Not committed: {left}.{rest} {_kept(tree)} {advice}")
    try:
        tree.remove()
        run.worktree = None
    except WorkspaceError as error:
        run.warn(str(error))
        run.reason = f"{run.reason} {error}".strip()


def _writing_turns(run: Run, tree: Worktree) -> list[TurnChanges]:
    """The turns that may have written in the tree, those before an interruption included."""
    earlier = (t.changes for t in run.session.turns if t.changes and t.at >= tree.record.created)
    return list({*earlier, *run.changes})


def _changed(run: Run, tree: Worktree) -> list[str]:
    paths: list[str] = []
    for changes in _writing_turns(run, tree):
        paths += run.site.checkpoints.compare([changes])[0] if changes.open else changes.paths
    return paths


def _message(title: str) -> str:
    title = title.replace("\0", "")
    whole = f"summonr: {' '.join(title.split())}"
    if len(whole) <= _SUBJECT_CHARS:
        return whole
    return f"{whole[: _SUBJECT_CHARS - 3]}...\n\n{title}"


def _inspect_checkout(run: Run, fence: Fence) -> None:
    escaped, others = fence.inspect()
    if others:
        run.tell(f"Changed in your checkout meanwhile, and not checked: {named(others)}")
    if escaped:
        raise WorkspaceError(f"A command of the run changed {named(escaped)} in your checkout.")


def _land(run: Run, tree: Worktree) -> None:
    """A landing in the user's files becomes the last turn's change, so that undo takes it back."""
    if tree.record.aside:
        tree.land()
    else:
        recording, began = run.site.checkpoints.begin(run.tell), time.time()
        try:
            tree.land()
            recording.writing(began, time.time())
        finally:
            changes = recording.end(run.tell)
        run.session.append(Checkpointed(changes))
    run.tell(f"Committed {run.commit or '':.12} to {tree.target or 'HEAD'}.")


def _kept(tree: Worktree) -> str:
    return f"The worktree is kept at {tree.path}."

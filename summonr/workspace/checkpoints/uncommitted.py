"""The diff of a workspace against its repository, for which no checkpoint is needed."""

import shutil
from functools import partial
from pathlib import Path

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints.disk import file_status
from summonr.workspace.checkpoints.repository import Repository, is_cache
from summonr.workspace.git import NO_HELPERS, bounded_diff, git_bytes, joined, split

_PLAIN = ("--relative", "--no-color", "--no-ext-diff", "--src-prefix=a/", "--dst-prefix=b/")


def workspace_diff(
    workspace: str | Path = ".",
    *,
    path: str | Path | None = None,
    stat: bool = False,
    config: Config | None = None,
) -> str:
    """The diff against HEAD, or in a linked worktree against its base, with untracked files."""
    import tempfile

    root, limit = Path(workspace).resolve(), (config or Config.load()).limit
    if not (repository := Repository.around(root)):
        raise WorkspaceError(
            f"{root} is not under git, so there is no HEAD to compare with. "
            "`summonr diff --turn session` shows what the last session changed."
        )
    only = ("--", f":(literal){path or '.'}")
    with tempfile.TemporaryDirectory() as scratch:
        # Untracked files go into a copy of the index, and their objects into the scratch folder.
        if (repository.own / "index").exists():
            shutil.copy2(repository.own / "index", scratch)
        env = {
            "GIT_INDEX_FILE": f"{scratch}/index",
            "GIT_OBJECT_DIRECTORY": scratch,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{repository.common.as_posix()}/objects"',
        }
        git = partial(repository.git, "-c", "core.splitIndex=false", env=env)
        new = [
            name
            for name in split(git("ls-files", "-z", "--others", "--exclude-standard", *only))
            if (status := file_status(root / name))
            and status.st_size <= limit.checkpoint_file_bytes
            and not is_cache(name)
        ]
        git("update-index", "--add", "--replace", "-z", "--stdin", stdin=joined(new))
        form = "--stat" if stat else "-p"
        command = ("diff-index", "-M", form, *_PLAIN, _base(repository) or git("mktree"), *only)
        options = (*NO_HELPERS, "-c", "core.quotePath=false")
        output = git_bytes(*options, *command, cwd=root, env=env, most=limit.diff_bytes + 1)
    return bounded_diff(output, limit.diff_bytes)


def _base(repository: Repository) -> str:
    """The commit to compare with; "" before the first one."""
    head = repository.git("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1))
    if head and repository.own != repository.common:
        return repository.git("merge-base", head, "main-worktree/HEAD", ok=(0, 1, 128)) or head
    return head

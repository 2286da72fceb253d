"""The shell that runs an agent's commands, checks and background jobs."""

from __future__ import annotations

import functools
import itertools
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.workspace.job import Job

if TYPE_CHECKING:
    from summonr.policy import Policy, Redactor
    from summonr.workspace.sandbox import Sandbox

# Nobody is there to close an editor, page through output or type an answer.
_UNATTENDED = {
    **dict.fromkeys(["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"], "true"),
    **dict.fromkeys(["PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"], "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}


class Completed(Struct, frozen=True):
    status: int
    output: str
    """Both streams as they were written, redacted, and cut to a head and a tail."""
    secs: float
    timed_out: bool = False


class Shell:
    """Each command gets a new shell in `root`. `withheld` names variables that it must not see."""

    def __init__(
        self,
        root: Path,
        config: Config,
        policy: Policy,
        *,
        session_id: str,
        withheld: Callable[[], Iterable[str]],
        redactor: Redactor | None = None,
    ) -> None:
        self.root, self.config, self.policy = root, config, policy
        self.session_id = session_id
        self._withheld = withheld
        self._redactor = redactor
        self._path: Sequence[Path] = ()
        self._env: Mapping[str, str] = {}
        self._started: list[Job] = []
        self._kept: dict[int, Job] = {}
        self._ids = itertools.count(1)
        self._sandbox: Sandbox | None = None

    @property
    def env(self) -> dict[str, str]:
        """The environment that commands get."""
        env = dict(os.environ)
        for name in env.keys() & self._withheld():
            if name not in self.policy.pass_env:
                del env[name]
        env.update(self._env)
        if self._path:
            env["PATH"] = os.pathsep.join([*map(str, self._path), env.get("PATH", os.defpath)])
        return env | _UNATTENDED | {"PWD": str(self.root), "SUMMONR_SESSION_ID": self.session_id}

    def extend(self, path: Sequence[Path], env: Mapping[str, str]) -> None:
        """Set the folders put first on `PATH` and the variables added, replacing earlier ones."""
        self._path, self._env = path, env

    def start(
        self,
        command: str,
        *,
        keep_bytes: int | None = None,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Job:
        """Start a command. The caller must see it end, or `keep` it."""
        argv, env = shell_argv(command), {**self.env, **(env or {})}
        if self.policy.sandbox:
            argv, env = self._confine(argv, env)
        keep = keep_bytes or self.config.limit.command_output_bytes
        job = Job(command, argv, self.config, cwd=self.root, env=env, stdin=stdin, keep_bytes=keep)
        self._started = [*(old for old in self._started if not old.process.ended), job]
        return job

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        keep_bytes: int | None = None,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        """Run a command to its end, and leave none of its processes behind."""
        job = self.start(command, keep_bytes=keep_bytes, stdin=stdin, env=env)
        in_time = await job.process.finish(timeout)
        status = job.process.status
        if status is None or not (status or in_time):
            status = 124  # As `timeout` does: a command that exits 0 on TERM has not passed.
        if self._redactor:
            self._redactor.refresh()
        return Completed(status, job.unread.text(self._redact), job.secs, not in_time)

    @property
    def jobs(self) -> list[Job]:
        """The background jobs that are still running."""
        return [job for job in list(self._kept.values()) if not job.process.ended]

    def keep(self, job: Job) -> None:
        """Make `job` a background job. Only the latest of those that ended unread are kept."""
        ended = [old for old in self._kept.values() if old.process.ended]
        for old in ended[: -self.config.limit.jobs_max]:
            self.forget(old)
        job.id = next(self._ids)
        self._kept[job.id] = job

    def find(self, id: int) -> Job | None:
        return self._kept.get(id)

    def forget(self, job: Job) -> None:
        self._kept.pop(job.id, None)

    def save_log(self, job: Job) -> Path:
        """Write a job's output, redacted and bounded, to the session's folder."""
        data = job.log.text(self._redact, unfinished=not job.process.ended).encode()
        folder = self.config.folder("sessions", self.session_id, "output")
        # The same output gets the same name, so that a repeated call still looks repeated.
        path = folder / (f"job-{job.id}.log" if job.id else f"{zlib.crc32(data):08x}.log")
        others = sorted(set(folder.iterdir()) - {path}, key=os.path.getmtime, reverse=True)
        for old in others[max(self.config.limit.command_logs - 1, 0) :]:
            old.unlink()
        path.write_bytes(data)
        return path

    def kill_jobs(self, since: float = 0) -> None:
        """End what was started after that `time.monotonic()`. It does not block."""
        for job in self._started:
            if job.started >= since:
                job.process.stop()

    def close(self) -> None:
        self.kill_jobs()
        self._sandbox = None  # Its temp folder goes with it.

    def _redact(self, text: str) -> str:
        return self._redactor.redact(text) if self._redactor else text

    def _confine(self, argv: list[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        from summonr.workspace.sandbox import Sandbox

        self._sandbox = self._sandbox or Sandbox(self.root, self.config)
        return self._sandbox.wrap(argv, env, self.policy, self.session_id)


def shell_argv(command: str) -> list[str]:
    """The arguments that run `command` in bash, or in `sh` where there is none."""
    return [_find_shell(os.environ.get("PATH")), "-c", command]


@functools.cache
def _find_shell(path: str | None) -> str:
    if sys.platform != "win32":
        return shutil.which("bash", path=path) or "/bin/sh"
    # The bash on a Windows PATH is often WSL's, which sees other paths and programs.
    git = shutil.which("git", path=path)
    for folder in Path(git).parents[1:3] if git else ():
        if (bash := folder / "bin" / "bash.exe").exists():
            return str(bash)
    raise WorkspaceError(
        "Commands need the bash of Git for Windows. Install it and put git on PATH."
    )

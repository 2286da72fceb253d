"""The one way that summonr runs git."""

import os
import subprocess
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from summonr.errors import WorkspaceError

__all__ = ["NO_HELPERS", "git"]

# The others can name another repository, index or diff program, as they do inside a git hook.
_INHERITED = (
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_",
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_ASKPASS",
    "GIT_CEILING_DIRECTORIES",
    "GIT_EXEC_PATH",
)
NO_HELPERS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
"""Options that keep git from starting the repository's hooks and file monitor."""


def git(*args: str | Path, cwd: Path, **options: Any) -> str:
    """The output of `git_bytes` as text, without its last newline."""
    return os.fsdecode(git_bytes(*args, cwd=cwd, **options)).removesuffix("\n")


def git_bytes(
    *args: str | Path,
    cwd: Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    ok: Collection[int] = (0,),
    timeout: float | None = None,
    most: int | None = None,
) -> bytes:
    """Run git, blocking, and return its output. A status outside `ok` is a `WorkspaceError`.

    With `most`, git gets no input and is stopped after that many bytes.
    """
    with _start(args, cwd, env or {}) as process:
        try:
            head = process.stdout.read(most) if most and process.stdout else b""
            if len(head) == most:
                return head
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise WorkspaceError(f"{_name(args)} took over {timeout} s in {cwd}.") from None
        finally:
            process.kill()
    if process.returncode not in ok:
        cause = errors.decode(errors="replace").strip() or f"exit status {process.returncode}"
        raise WorkspaceError(f"{_name(args)} failed in {cwd}: {cause}")
    return head + output


def split(output: str) -> list[str]:
    """The fields of `-z` output."""
    return output.split("\0")[:-1]


def joined(paths: Iterable[str]) -> bytes:
    """Paths as `-z --stdin` input."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def bounded_diff(output: bytes, most: int) -> str:
    """A diff as text. Past `most` bytes, it ends with a line that says so."""
    if len(output) > most:
        note = f"[The diff is cut at {most:,} bytes. Raise limits.diff_bytes for the rest.]\n"
        output = output[: output.rfind(b"\n", 0, most) + 1] + note.encode()
    return output.decode(errors="replace")


def git_env() -> dict[str, str]:
    """The environment that git runs in."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_INHERITED)
    }
    return inherited | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


def _start(
    args: Iterable[str | Path], cwd: Path, env: Mapping[str, str]
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            ["git", *args],
            cwd=cwd,
            env={**git_env(), **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must not cut a write short.
        )
    except OSError as error:
        advice = "Install git and put it on PATH." if cwd.is_dir() else "Check the folder."
        raise WorkspaceError(f"Cannot run git in {cwd}: {error.strerror}. {advice}") from None


def _name(args: Iterable[str | Path]) -> str:
    words = (word for word in map(str, args) if word[:1] != "-" and "=" not in word)
    return f"git {next(words, '')}"

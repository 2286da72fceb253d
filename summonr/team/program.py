"""A worker that is another program, in a tmux server of its own where there is tmux."""

import os
import shutil
import sys
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from summonr.config import Config
from summonr.errors import ConfigError, SummonrError
from summonr.team import vendors
from summonr.team.worker import Shift
from summonr.workspace.process import Process
from summonr.workspace.shell import shell_argv

# These scripts are fixed. `$0` is the stem of the worker's files, and `$@` its command.
_FROM_STDIN = '{ "$@" <"$0.brief"; echo $? >"$0.exit"; } 2>&1 | tee "$0.log"'
_AS_ARGUMENT = '{ "$@" "$(cat "$0.brief")" </dev/null; echo $? >"$0.exit"; } 2>&1 | tee "$0.log"'
_ATTENDED = '"$@" "$(cat "$0.brief")"; echo $? >"$0.exit"'
# `$0` is the socket. A new server passes on this environment, where a shared one would give its
# own. It leaves our session, so the trap ends it if this process is killed.
_IN_TMUX = """\
trap 'tmux -L "$0" kill-server 2>/dev/null; rm -f "${TMUX_TMPDIR:-/tmp}/tmux-$(id -u)/$0"' EXIT
trap exit TERM
tmux -L "$0" -f /dev/null new-session -d -s "$0" "$@" || exit
tmux -L "$0" wait-for end 2>/dev/null & wait"""
_GIT = """\
#!/bin/sh
for word; do
  case $skip$word in
    stash) echo "All worktrees share one stash. Make a commit instead." >&2; exit 1 ;;
    -C | -c) skip=- ;;
    -*) skip= ;;
    *) break ;;
  esac
done
exec "$SUMMONR_GIT" "$@"
"""
_LINES_KEPT = 400
_ERROR_CHARS = 600


def has_tmux() -> bool:
    disabled = os.environ.get("SUMMON_DISABLE_TMUX", "") not in ("", "0")
    return not disabled and bool(shutil.which("tmux"))


def summonr_program() -> str:
    folders = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    if found := shutil.which("summonr", path=folders):
        return found
    raise ConfigError("The summonr command was not found. Put its folder on PATH.")


class Program:
    """`command` gives the arguments for a session id. Briefs and logs go in `folder`."""

    def __init__(
        self,
        command: Callable[[str], list[str]],
        folder: Path,
        config: Config,
        *,
        attended: bool,
        inherited: Mapping[str, str] = os.environ,
        reads_stdin: bool = False,
    ) -> None:
        self._command, self._folder, self._config = command, folder, config
        self._attended, self._inherited = attended, inherited
        self._script = _ATTENDED if attended else _FROM_STDIN if reads_stdin else _AS_ARGUMENT

    async def __call__(self, shift: Shift) -> str:
        lane, stem = shift.lane, self._folder / shift.lane.slug
        exit_file, log = stem.with_suffix(".exit"), stem.with_suffix(".log")
        exit_file.unlink(missing_ok=True)
        log.write_bytes(b"")
        stem.with_suffix(".brief").write_text(shift.brief, "utf-8", "replace")
        lane.session = str(uuid.uuid4())
        argv = [*shell_argv(self._script), str(stem), *self._command(lane.session)]
        if has_tmux():
            lane.tmux = f"summon-{os.urandom(4).hex()}"
            argv = [*shell_argv(_IN_TMUX), lane.tmux, *argv]
        with log.open("rb") as opened:
            output = _Output(shift, opened)
            await self._run(argv, shift, exit_file, output)
        status = _read(exit_file)
        if not status or (status != "0" and not self._attended):
            end = f"exited {status}" if status else "was ended"
            last = " ".join(output.text[-_ERROR_CHARS:].split())
            raise SummonrError(f"Its program {end}, saying: {last or 'nothing'} (all in {log})")
        return output.text

    async def _run(self, argv: list[str], shift: Shift, exit_file: Path, output: "_Output") -> None:
        limit = self._config.limit
        process = Process(
            argv,
            self._config,
            cwd=shift.tree.workspace,
            env=self._env(shift.env),
            stdout=output.complain if shift.lane.tmux else lambda _: None,
        )
        try:
            while not await process.exit(limit.team_poll_secs):
                output.read()
                if _read(exit_file):  # Something that it left running may hold its output open.
                    await process.exit(limit.kill_grace_secs)
                    break
        finally:
            shift.lane.tmux = ""
            await process.aclose()
        output.read(last=True)

    def _env(self, added: Mapping[str, str]) -> dict[str, str]:
        env = {**self._inherited, **added, "SUMMONR_HOME": str(self._config.home)}
        for name in ("TMUX", "CLAUDECODE", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
            env.pop(name, None)  # They describe whoever called the team.
        if not (shim := self._folder / "bin" / "git").exists():
            shim.parent.mkdir(exist_ok=True)
            shim.write_text(_GIT, newline="\n")
        shim.chmod(0o755)
        env["SUMMONR_GIT"] = shutil.which("git") or "git"
        return env | {"PATH": f"{shim.parent}{os.pathsep}{env.get('PATH', os.defpath)}"}


class _Output:
    """Follows a worker's log."""

    def __init__(self, shift: Shift, log: IO[bytes]) -> None:
        self._shift, self._log, self._rest = shift, log, b""
        self._said: deque[str] = deque(maxlen=_LINES_KEPT)

    @property
    def text(self) -> str:
        return self._shift.redact("\n".join(self._said))

    def complain(self, data: bytes) -> None:
        self._said.append(data.decode(errors="replace"))

    def read(self, *, last: bool = False) -> None:
        most = self._shift.tree.config.limit.command_log_bytes
        self._log.seek(max(self._log.tell(), os.fstat(self._log.fileno()).st_size - most))
        *lines, self._rest = (self._rest[-most:] + self._log.read(most) + b"\n" * last).split(b"\n")
        for line in lines[-_LINES_KEPT:]:
            said, session = vendors.read_line(line.decode(errors="replace"))
            self._shift.lane.session = session or self._shift.lane.session
            self._said += said
            for text in said:
                self._shift.doing(text)


def _read(file: Path) -> str:
    return file.read_text().strip() if file.exists() else ""

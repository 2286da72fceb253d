"""Finding and signalling every process that descends from one program."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_MARK = "SUMMONR_PROCESS"
# Its input ends when this interpreter dies, by whatever means. `pkill -s` reaches the members
# that have left the process group.
_GUARD = 'read _; kill -TERM -"$0"; sleep 1; kill -KILL -"$0"; pkill -KILL -s "$0"'


class Family:
    """A new session. A process group is not enough: `timeout` and `set -m` start their own,
    and `setsid` leaves even the session, so members also carry a mark in their environment."""

    def __init__(self) -> None:
        self._mark = os.urandom(8).hex()
        self._leader = 0
        self._known: list[psutil.Process] = []
        self._guard: subprocess.Popen[bytes] | None = None
        self._job = 0

    def start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], feed: bool, out: int, err: int
    ) -> "subprocess.Popen[bytes]":
        leader = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**env, _MARK: self._mark},
            stdin=subprocess.PIPE if feed else subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
            # A child that redirects its output still holds this copy, so the pipe's end tells
            # of survivors without a scan of all processes.
            pass_fds=() if sys.platform == "win32" else (out,),
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._leader = leader.pid
        if sys.platform == "win32":
            from summonr.workspace import windows

            self._job = windows.confine(leader.pid)
        return leader

    def seems_gone(self) -> bool:
        """A check that costs one system call: the process group is empty."""
        return sys.platform != "win32" and not self._signal_group(0)

    def alive(self) -> bool:
        self._known = [member for member in self._known if _running(member)] or self._members()
        return bool(self._known)

    def end(self, *, force: bool) -> None:
        """Send every member TERM, or KILL with `force`."""
        import psutil

        number = getattr(signal, "SIGKILL" if force else "SIGTERM", signal.SIGTERM)
        self._known = self._members()
        if self._known and sys.platform != "win32":
            self._signal_group(number)
        for member in self._known:
            with contextlib.suppress(psutil.Error, OSError):
                # A second TERM would cut short the clean-up that the first began.
                if sys.platform == "win32" or os.getpgid(member.pid) != self._leader:
                    member.send_signal(number)

    def guard(self) -> None:
        """See that the family ends even if this interpreter is killed."""
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # With no process to spare, go on unguarded.
                self._guard = subprocess.Popen(
                    ["/bin/sh", "-c", _GUARD, str(self._leader)],
                    cwd="/",
                    env={"PATH": os.defpath},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )

    def release(self) -> None:
        if self._guard:
            with self._guard:
                self._guard.kill()
        if sys.platform == "win32":
            from summonr.workspace import windows

            windows.release(self._job)

    def _signal_group(self, number: int) -> bool:
        try:
            os.killpg(self._leader, number)
        except OSError as error:
            return not isinstance(error, ProcessLookupError)
        return True

    def _members(self) -> "list[psutil.Process]":
        import psutil

        members = []
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if self._has(process) and _running(process):
                    members.append(process)
        return members

    def _has(self, process: "psutil.Process") -> bool:
        if sys.platform != "win32" and os.getsid(process.pid) == self._leader:
            return True
        return process.environ().get(_MARK) == self._mark


def _running(process: "psutil.Process") -> bool:
    """False for a zombie, which a container with no init never reaps."""
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

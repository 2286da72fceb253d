"""Confining commands: what they may touch, and how bubblewrap and Seatbelt are told so."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.policy.paths import credentials

if TYPE_CHECKING:
    from summonr.policy import Policy

Right = Literal["none", "read", "write"]
Rights = dict[Path, Right]
"""What may be done under each path. The longest path that fits decides."""

_SEATBELT = "/usr/bin/sandbox-exec"
_SYSTEM = "/bin /sbin /usr /lib /lib32 /lib64 /etc /opt /sys /nix/store /System /Library"
_MAC_SYSTEM = "/private/etc /private/var/db/timezone /private/var/select /Applications/Xcode.app"
# Other programs' sockets live here, and a socket to Docker or D-Bus is a way out.
_SHARED = ("/tmp", "/var/tmp", "/run")
# What runs outside the sandbox later, or sets its rules.
_TRUSTED = (".git/hooks", ".git/config", ".summonr", ".mcp.json")
_EXTENSIONS = ("bin", "skills", "plugins")


class Sandbox:
    """One shell's sandbox. Its private temp folder lasts as long as it does."""

    def __init__(self, root: Path, config: Config) -> None:
        self._program = _program(os.environ.get("PATH"))
        self._root, self._home = root, config.home.resolve()
        self._temp = Path(tempfile.mkdtemp(prefix="summonr-")).resolve()
        weakref.finalize(self, _remove, self._temp, os.getpid())

    def wrap(
        self, argv: list[str], env: Mapping[str, str], policy: Policy, session_id: str
    ) -> tuple[list[str], dict[str, str]]:
        """The arguments and the environment that run `argv` under `policy`."""
        rights = self._rights(policy, env.get("PATH", ""), session_id)
        if self._program == _SEATBELT:
            flags, temp = seatbelt(rights | {self._temp: "write"}, policy.network), str(self._temp)
        else:
            flags, temp = _bubblewrap(rights, policy.network, self._temp, self._root), "/tmp"
        return [self._program, *flags, "--", *argv], {**env, "TMPDIR": temp}

    def _rights(self, policy: Policy, path: str, session_id: str) -> Rights:
        own = [self._root, *map(Path, policy.write_roots)]
        rights: Rights = {Path("/"): "none" if policy.read_roots else "read"}
        if policy.read_roots:
            _grant(rights, "read", [*_SYSTEM.split(), *_MAC_SYSTEM.split()])
        _grant(rights, "none", [self._home, *map(os.path.realpath, _SHARED)])
        needed = [self._home / name for name in (*_EXTENSIONS, f"sessions/{session_id}/output")]
        needed += [Path("/etc/resolv.conf").resolve(), *_toolchain(path, own)]
        _grant(rights, "read", [each for each in needed if each not in rights], where="none")
        roots = [Path(each) for each in policy.read_roots]
        _grant(rights, "read", [each for each in roots if not any(map(each.is_relative_to, own))])
        _grant(rights, "read" if policy.read_only else "write", own)
        self._protect(rights, policy)
        return dict(sorted(rights.items()))

    def _protect(self, rights: Rights, policy: Policy) -> None:
        root, git = self._root, self._root / ".git"
        # A mount point cannot be renamed, and so cannot be swapped for a copy.
        _grant(rights, "write" if git.is_dir() else "read", [git.resolve()], where="write")
        _grant(rights, "read", [(root / name).resolve() for name in _TRUSTED], where="write")
        if policy.strict:
            settings = [*root.glob(".env*"), *Path.home().glob(".env*"), *credentials(Path.home())]
            barred = [each.resolve() for each in settings if not policy.may_read(each, root)]
            _grant(rights, "none", [each for each in barred if _right(rights, each) != "none"])


def _grant(
    rights: Rights, right: Right, paths: Iterable[str | Path], where: Right | None = None
) -> None:
    """Give `right` to the paths that exist, or only to those whose right is now `where`."""
    for path in map(Path, paths):
        if os.path.exists(path) and where in (None, _right(rights, path)):
            rights[path] = right


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # Not a forked child's copy.
        shutil.rmtree(folder, ignore_errors=True)


def _right(rights: Rights, path: Path) -> Right:
    return next(rights[each] for each in (path, *path.parents) if each in rights)


def _toolchain(path: str, writable: list[Path]) -> Iterator[Path]:
    """This Python, and the folders on `PATH`, with the whole of a virtual environment."""
    yield from (Path(sys.base_prefix, part).resolve() for part in ("bin", "lib"))
    for entry in map(Path, path.split(os.pathsep)):
        # A command could turn an entry that it can write into a link to anywhere.
        steps = (step.resolve() for step in (entry, *entry.parents))
        if entry.is_absolute() and not any(step in writable for step in steps):
            folder = entry.resolve()
            yield folder.parent if os.path.exists(folder.parent / "pyvenv.cfg") else folder


@functools.cache
def _program(path: str | None) -> str:
    """The sandbox program, once it has been seen to work here."""
    if sys.platform == "darwin":
        program, flags = _SEATBELT, seatbelt({Path("/"): "read"}, False)
    else:
        program = shutil.which("bwrap", path=path) or ""
        flags = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    if not os.path.exists(program):
        fault = "there is no sandbox program. On Linux, install bubblewrap"
    else:
        trial = subprocess.run([program, *flags, "--", "/bin/sh", "-c", ":"], capture_output=True)
        if trial.returncode == 0:
            return program
        said = trial.stderr.decode(errors="replace").strip()
        fault = f"{program} does not work here ({said}). It needs the right to make namespaces"
    raise WorkspaceError(f"Nothing ran, as the policy asks for a sandbox and {fault}.")


def _bubblewrap(rights: Rights, network: bool | None, temp: Path, root: Path) -> list[str]:
    flags = ["--unshare-all", "--cap-drop", "ALL", *(["--share-net"] if network else [])]
    hidden = []
    for path, right in rights.items():
        if right != "none":
            flags += ["--bind" if right == "write" else "--ro-bind", str(path), str(path)]
        elif str(path) == "/tmp":
            flags += ["--bind", str(temp), "/tmp"]
        elif path.is_dir():
            flags += ["--tmpfs", str(path)]
            hidden += ["--remount-ro", str(path)]  # Or a write there would seem to work.
        else:
            flags += ["--ro-bind", "/dev/null", str(path)]
    return [*flags, "--proc", "/proc", "--dev", "/dev", *hidden, "--chdir", str(root)]


_PROFILE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"""
_DEVICES = """\
(allow file-read-metadata)
(allow file-read* (literal "/") (subpath "/dev"))
(allow file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))
"""
_NETWORK = """\
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-inbound network-bind (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SecurityServer")
  (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
_RULES = {
    "none": "(deny file-read-data file-write* {0})",
    "read": "(allow file-read* file-read-data {0}) (deny file-write* {0})",
    "write": "(allow file-read* file-read-data file-write* {0})",
}


def seatbelt(rights: Rights, network: bool | None) -> list[str]:
    """Flags for `sandbox-exec`. Later rules win. Paths go as parameters, never as profile text."""
    ordered = list(enumerate(sorted(rights.items())))
    rules = [_RULES[right].format(f'(subpath (param "P{n}"))') for n, (_, right) in ordered]
    profile = "\n".join([_PROFILE, *rules, _DEVICES, _NETWORK if network else ""])
    return ["-p", profile, *(f"-DP{n}={path}" for n, (path, _) in ordered)]

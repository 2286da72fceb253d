"""Whether a checkpoint could bring back what a command deletes."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from summonr.policy.paths import inside, real, resolved
from summonr.policy.shell.command import UNKNOWN, Command

_TEMP = ("/tmp", "/var/tmp", "/dev/shm", "/var/folders")
_EVERYTHING = re.compile(r"\.{0,2}(?:[?*]|\[[!^]\.\])*\*|\*\.\*")
_VITAL = re.compile(
    r"/dev/(?:[shv]d[a-z]|xvd|nvme|mmcblk|r?disk|md\d|dm-|mapper/|loop\d|nbd|k?mem$|root$)"
    r"|/etc/(?:passwd|shadow|group|sudoers|fstab)$|/boot/"
)


def is_vital(path: str) -> bool:
    """Whether a path is a disk, or a file that the system cannot start without."""
    return bool(_VITAL.match(f"/{os.path.normpath(path).lstrip('/')}")) and path.startswith("/")


def is_everything(word: str) -> bool:
    """Whether a glob's last part takes all that is in a folder."""
    return bool(_EVERYTHING.fullmatch(word.rstrip("/").rpartition("/")[2]))


class Targets:
    """Sorts paths by where they lie: in the workspace, in a temp folder or anywhere else."""

    def __init__(
        self, workspace: Path, write_roots: Sequence[str | Path], env: Mapping[str, str]
    ) -> None:
        self._workspace = workspace
        self._write_roots = write_roots
        self._env = env

    def loss(self, command: Command, word: str) -> str | None:
        """What a recursive delete of `word` would take for good, if anything."""
        for text in command.located(word):
            if UNKNOWN in text:
                return "a target that is not known until it runs"
            path = _resolve(text)
            if _covers(path, self._workspace) and self._workspace != self._home:
                return "the whole workspace" if path == self._workspace else self._name(path)
            if lost := self._beyond_checkpoint(path, climbs=".." in Path(word).parts):
                return lost
        return None

    def file_loss(self, text: str) -> str | None:
        """What would go for good with one file, or a glob of them, if anything."""
        if UNKNOWN in text:
            return None
        if self.is_history(text):
            return "git's history"
        path = _resolve(text)
        at_work = inside(path, self._workspace, *resolved(self._write_roots, self._workspace))
        if at_work or self._area(path) or not (re.search(r"[*?[]", text) or _has_content(path)):
            return None
        return self._name(path)

    def is_history(self, text: str) -> bool:
        """Whether a path is the `.git` of the workspace's repository, or among its objects."""
        folder, name = os.path.split(text.rstrip("/"))
        parts = (real(folder) / name).parts
        return any(
            _is_git(part)
            and inside(self._workspace, Path(*parts[:index]))
            and all(fnmatchcase("objects", child) for child in parts[index + 1 : index + 2])
            for index, part in enumerate(parts)
        )

    def holds_workspace(self, text: str) -> bool:
        return inside(self._workspace, Path(os.path.normpath(text)))

    def outside(self, command: Command, word: str) -> str | None:
        """Where `word` points, if that is neither in the workspace nor in a temp folder."""
        paths = (_resolve(text) for text in command.located(word) if UNKNOWN not in text)
        return next((self._name(path) for path in paths if not self._area(path)), None)

    def is_top(self, command: Command, word: str) -> bool:
        """Whether `word` is the home folder or one of its parents."""
        return any(inside(self._home, _resolve(text)) for text in command.located(word))

    def _beyond_checkpoint(self, path: Path, *, climbs: bool) -> str | None:
        area = self._area(path)
        if area == self._workspace:
            is_git = any(map(_is_git, path.parts[len(area.parts) :]))
            return "git's history" if is_git and path.suffix != ".lock" else None
        # A workspace may be in a temp folder, and then its neighbours are not scratch files.
        neighbour = climbs and area and inside(self._workspace, area)
        if not area or path == area or neighbour or _covers(path, self._home):
            return self._name(path)
        return None

    def _area(self, path: Path) -> Path | None:
        """The workspace or temp folder that holds the path, unless the home is nearer."""
        wide = inside(self._home, self._workspace)  # Such a workspace gets no checkpoint.
        areas = [self._home, *self._temp] if wide else [self._home, self._workspace, *self._temp]
        holding = [area for area in areas if inside(path, area)]
        if not wide and self._workspace in holding:
            return self._workspace
        nearest = max(holding, key=lambda area: len(area.parts), default=None)
        return None if nearest == self._home else nearest

    def _name(self, path: Path) -> str:
        if path == self._home:
            return "the home folder"
        return "the whole system" if path == path.parent else f"{path}, outside the workspace"

    @cached_property
    def _home(self) -> Path:
        return real(self._env.get("HOME") or Path.home())

    @cached_property
    def _temp(self) -> list[Path]:
        folders = map(real, (*_TEMP, self._env.get("TMPDIR") or _TEMP[0]))
        return [folder for folder in folders if folder != folder.parent]


def _resolve(text: str) -> Path:
    """The real path that would be emptied. A link itself is deleted, but `link/` is followed."""
    folder, name = os.path.split(text)
    if name not in ("", ".", "..") and not is_everything(name):
        path = real(folder) / name
    else:
        path = real(text)
    while is_everything(path.name):
        path = path.parent
    return path


def _is_git(pattern: str) -> bool:
    return pattern.startswith(".") and fnmatchcase(".git", pattern.lower())


def _has_content(path: Path) -> bool:
    """A link, a socket or an empty lock file holds nothing to lose."""
    return os.path.isfile(path) and not os.path.islink(path) and os.path.getsize(path) > 0


def _covers(pattern: Path, folder: Path) -> bool:
    """Whether a path, which may be a glob, is the folder or one of its parents."""
    pairs = zip(folder.parts, pattern.parts, strict=False)
    return len(pattern.parts) <= len(folder.parts) and all(
        name == part or fnmatchcase(name, part) for name, part in pairs
    )

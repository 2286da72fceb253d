"""Sparing git the folders in which no name has come or gone since the last snapshot."""

import re
import stat
from collections.abc import Iterable
from pathlib import Path

from summonr.workspace.checkpoints import disk

UNSURE = "?"
_MOST_PATTERNS = 300  # git tries each on every name that it does read.


def marks(root: Path, folders: Iterable[str], now: float) -> dict[str, str]:
    """For each folder, a text that changes when its names do; "" for one that is gone."""
    found = {}
    for folder in folders:
        status = disk.status_of(f"{root}/{folder}")
        if not status or not stat.S_ISDIR(status.st_mode):
            found[folder] = ""
        elif (at := disk.changed_at(status)) > now - disk.slack(at):
            found[folder] = UNSURE  # Its next change could leave the same time.
        else:
            found[folder] = f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
    return found


def unchanged(old: dict[str, str], new: dict[str, str]) -> set[str]:
    """The outermost folders that have their old mark, as has every folder inside them."""
    changed = {
        folder for folder, mark in new.items() if mark in ("", UNSURE) or mark != old[folder]
    }
    busy = changed | disk.holding(changed) | {""}
    outermost = (f for f in new.keys() - busy if f.rpartition("/")[0] in busy)
    # A folder that is gone may be a link by now, and what lies behind a link is not saved.
    real = [f for f in outermost if all(new.get(parent) for parent in disk.parents(f))]
    return set(sorted(real, key=lambda folder: folder.count("/"))[:_MOST_PATTERNS])


def exclusion(folder: str) -> str:
    return "--exclude=/" + re.sub(r"[\\*?\[]", r"\\\g<0>", folder) + "/"

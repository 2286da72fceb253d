"""Files that can decide a check from where no checkpoint looks."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from summonr.work.suite import is_settings
from summonr.workspace.checkpoints.disk import changed_at


def settings_above(root: Path, since: float) -> set[str]:
    """Changed test settings in the repository's folders above `root`, which runners read too."""
    top = next((up for up in (root, *root.parents) if os.path.exists(up / ".git")), root)
    files = (file for up in root.parents if up.is_relative_to(top) for file in up.glob("*"))
    changed = _changed((file for file in files if is_settings(file.name)), since)
    return {os.path.relpath(file, root) for file in changed}


def startup_hooks(root: Path, since: float) -> set[str]:
    """What Python now runs at its start in the project's environment, and no package installed."""
    hooks = set()
    for site in root.glob("*/lib/python*/site-packages"):
        for file in _changed([*site.glob("*.pth"), *site.glob("sitecustomize.py")], since):
            records = (record.read_bytes() for record in site.glob("*.dist-info/RECORD"))
            is_owned = any(os.fsencode(f"\n{file.name},") in b"\n" + text for text in records)
            if b"import" in file.read_bytes() and not is_owned:
                hooks.add(file.relative_to(root).as_posix())
    return hooks


def _changed(files: Iterable[Path], since: float) -> Iterator[Path]:
    for file in files:
        with contextlib.suppress(OSError):
            if file.is_file() and changed_at(file.stat()) > since:
                yield file

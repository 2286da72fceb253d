"""Clearing away idle sessions and old logs. A transcript is archived, never lost."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.config import Config
from summonr.errors import SessionError, SummonrError
from summonr.session import catalog, listing, logs
from summonr.session.journal import Journal

if TYPE_CHECKING:
    from summonr.session.session import Session

_DAY_SECS = 86400


def sweep(config: Config, keep: Session | None = None) -> None:
    """Archive idle sessions other than `keep`, and remove old logs. What fails waits its turn."""
    limit, now, stamp = config.limit, time.time(), config.home / "swept"
    with contextlib.suppress(OSError):
        if 0 <= now - stamp.stat().st_mtime < limit.sweep_secs:
            return
    with contextlib.suppress(OSError, SummonrError):
        for leftover in catalog.entries(config.home / "trash"):
            _remove_tree(config.home / "trash" / leftover)
        kept_logs = logs.prune(config, now - limit.log_retain_days * _DAY_SECS)
        cutoff = now - (config.sessions.retain_days or limit.retain_days) * _DAY_SECS
        sessions, deadline = catalog.stored(config), time.monotonic() + limit.sweep_work_secs
        for id, changed in sessions.items():
            if changed < cutoff and not (keep and keep.id == id):
                with contextlib.suppress(OSError, SummonrError):
                    if _archive(Journal(config, id), cutoff) and time.monotonic() > deadline:
                        return
        # Looking costs a start too much only in a large home.
        if len(sessions) + kept_logs > limit.sweep_entries:
            stamp.touch()


def remove(journal: Journal) -> None:
    """Delete a session, live or archived."""
    journal.lock(restore=False)
    try:
        _remove_folder(journal)
        journal.archive.unlink(missing_ok=True)
        listing.drop_index(journal.config)
    except OSError as error:
        raise SessionError(f"Cannot delete {journal.folder}: {error.strerror}.") from None
    finally:
        journal.unlock()


def _archive(journal: Journal, cutoff: float) -> bool:
    journal.lock(restore=False)
    try:
        files = (path.lstat() for path in journal.folder.rglob("*") if not path.is_dir())
        if idle := journal.locked and all(file.st_mtime < cutoff for file in files):
            journal.store()
            _remove_folder(journal)
        return idle
    finally:
        journal.unlock()


def _remove_folder(journal: Journal) -> None:
    from summonr.workspace.checkpoints import Checkpoints

    Checkpoints(journal.folder, journal.config, journal.id).discard()
    if journal.folder.exists():
        # In one step, as a resume may start to fill the folder again at any moment.
        trash = journal.config.folder("trash") / os.urandom(8).hex()
        _remove_tree(journal.folder.rename(trash))


def _remove_tree(folder: Path) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)

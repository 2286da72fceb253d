"""Checkpoints one turn, from its first call that may write."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.engine.run import Run
from summonr.runtime import in_thread, to_the_end
from summonr.session.records import Checkpointed

if TYPE_CHECKING:
    from summonr.workspace.checkpoints import Recording


class Recorder:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._recording: Recording | None = None
        self._job_since: float | None = None

    @contextlib.asynccontextmanager
    async def writing(self, paths: Sequence[Path]) -> AsyncIterator[None]:
        """Surrounds a call that may write. What changes outside these times is the user's."""
        if self._recording and not self._job_since:
            self._recording.spare_edits()
        if self._recording is None or paths:
            await to_the_end(in_thread(self._save, paths))
        self._run.verified = False
        began = time.time()
        try:
            yield
        finally:
            self._note_writing(began, declared=bool(paths))

    async def end(self) -> None:
        if self._recording:
            await to_the_end(in_thread(self._close, self._recording))

    def _save(self, paths: Sequence[Path]) -> None:
        if self._recording is None:
            self._recording = self._run.site.checkpoints.begin(self._run.tell)
            self._run.session.append(Checkpointed(self._recording.opened))
            self._note_writing(time.time(), declared=True)
        for path in paths:
            self._recording.keep(path)

    def _note_writing(self, began: float, *, declared: bool = False) -> None:
        """A `declared` write touched only the paths that it named; a job may touch any."""
        assert self._recording
        since, now = self._job_since or began, time.time()
        self._recording.writing(since, now, declared=declared and not self._job_since)
        self._job_since = now if self._run.site.shell.jobs else None

    def _close(self, recording: Recording) -> None:
        if self._job_since:
            self._note_writing(self._job_since)
        changes = recording.end(self._run.tell)
        self._run.changes.append(changes)
        self._run.session.append(Checkpointed(changes))

"""A repository's team runs, kept in its git directory, where every terminal finds them."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

import filelock
import msgspec

from summonr.config.files import replace_file
from summonr.errors import ConfigError, WorkspaceError
from summonr.team.state import TeamResult
from summonr.workspace.worktrees.checkout import Checkout

_VERSION = 1
_FILE = "run.json"
_GLANCE_SECS = 0.3  # Longer than anyone holds a lock who only looks at it.


class Store:
    """Every method blocks. The system frees a killed run's locks, so none is ever stale."""

    def __init__(self, user: Checkout) -> None:
        self._root = user.common / "summonr-teams"
        self._saving = threading.Lock()

    def folder(self, run: TeamResult) -> Path:
        return self._root / run.id

    def abort_flag(self, run: TeamResult) -> Path:
        return self.folder(run) / "abort"

    def save(self, run: TeamResult) -> None:
        with self._saving:
            replace_file(self.folder(run) / _FILE, msgspec.json.encode(run))

    def runs(self) -> list[TeamResult]:
        """Newest first."""
        runs = map(self._load, self._root.glob(f"*/{_FILE}"))
        return sorted(runs, key=lambda run: -run.started)

    def find(self, id: str | None, *, unfinished: bool = False) -> TeamResult:
        """The run with that id, or else the latest."""
        runs = self.runs()
        if id and not (runs := [run for run in runs if run.id == id]):
            raise ConfigError(f"There is no run {id}. `summonr team status` lists the recent ones.")
        if not runs:
            raise ConfigError("No team has run here. Start with `summonr team run --plan FILE`.")
        if unfinished and all(run.over for run in runs):
            raise ConfigError(f"Run {runs[0].id} is {runs[0].status}, and none is left to go on.")
        runs.sort(key=lambda run: run.status != "running")
        return next(run for run in runs if not (unfinished and run.over))

    @contextlib.contextmanager
    def alone(self, wait_secs: float = _GLANCE_SECS) -> Iterator[None]:
        """Be the only one who changes this repository's runs."""
        self._root.mkdir(0o700, exist_ok=True)
        try:
            held = _lock(self._root).acquire(wait_secs)
        except filelock.Timeout:
            raise WorkspaceError(
                "A team is already running in this repository. Follow it with "
                "`summonr team watch`, or end it with `summonr team abort`."
            ) from None
        with held:
            yield

    def live(self, run: TeamResult) -> contextlib.AbstractContextManager[object]:
        """Show `run` as running. The caller is `alone`."""
        self.folder(run).mkdir(exist_ok=True)
        self.abort_flag(run).unlink(missing_ok=True)
        return _lock(self.folder(run)).acquire()

    def _load(self, file: Path) -> TeamResult:
        if (run := _read(file)).status != "running":
            return run
        with contextlib.suppress(filelock.Timeout), _lock(file.parent).acquire(_GLANCE_SECS / 5):
            if (run := _read(file)).status == "running":  # It may have ended meanwhile.
                run.halt()
        return run


def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / "lock", thread_local=False)


def _read(file: Path) -> TeamResult:
    try:
        data = msgspec.json.decode(file.read_bytes(), type=dict)
        if data.get("version", _VERSION) > _VERSION:
            raise WorkspaceError(f"{file} was written by a newer summonr. Upgrade summonr.")
        return msgspec.convert(data, TeamResult)
    except (OSError, msgspec.DecodeError) as error:
        raise WorkspaceError(
            f"Cannot read {file}: {error}. Delete its folder; the run's branches will stay."
        ) from None

"""One diagnostic log a run: what happened and when, without what was said, read or written."""

import contextlib
import os
import time
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Literal, Self

import msgspec

from summonr import events
from summonr.config import Config
from summonr.errors import SummonrError
from summonr.messages import clean
from summonr.session import catalog
from summonr.session.journal import private
from summonr.session.lock import try_lock, unlock_and_close

_FOLDER = ("logs", "runs")
_TAIL_BYTES = 1 << 16
_MOST_FRAMES = 50
_MOST_CHARS = 2000
_FIELDS: dict[type[events.Event], tuple[str, ...]] = {
    events.Started: ("session", "endpoint", "model"),
    events.TurnStarted: ("role",),
    events.RoundFinished: ("role", "model", "usage", "cost", "secs"),
    events.ToolStarted: ("id", "tool"),
    events.ToolFinished: ("id", "ok"),
    events.CheckStarted: (),
    events.Judged: ("verdict",),
}


class RunLog:
    """Wrap a run in it, and `record` its events. A log that cannot be written stops nothing."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._file: IO[bytes] | None = None
        self._redactor: Any = None
        self._status = "done"

    def __enter__(self) -> Self:
        name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(3).hex()}.jsonl"
        with contextlib.suppress(OSError, SummonrError):
            path = self._config.folder(*_FOLDER) / name
            self._file = open(path, "xb", buffering=0, opener=private)
            try_lock(self._file)  # Held while the process lives, which a pid cannot prove.
        self._write("start", version=1, pid=os.getpid())
        return self

    def record(self, event: events.Event) -> None:
        if type(event) is events.TextDelta:
            return
        if (fields := _FIELDS.get(type(event))) is not None:
            self._write(event.type, **{name: getattr(event, name) for name in fields})
        elif isinstance(event, events.Notice):
            self._write(event.type, level=event.level, text=self._safe(event.text))
        elif isinstance(event, events.Retrying):
            self._write(event.type, wait_secs=event.wait_secs, text=self._safe(event.reason))
        elif isinstance(event, events.CheckFinished):
            self._write(event.type, status=event.check.status, secs=event.check.secs)
        elif isinstance(event, events.Finished):
            self._status = event.result.status

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, SummonrError):
            self._write("end", state="error", detail=self._safe(str(error)))
        elif isinstance(error, Exception) and not isinstance(error, BrokenPipeError):
            # Its message could hold anything, so only its type and its path through the code.
            self._write("end", state="crashed", detail=type(error).__name__, frames=_frames(trace))
        else:
            self._write("end", state="ended", detail="cancelled" if error else self._status)
        if file := self._file:
            self._file = None
            unlock_and_close(file)

    def _write(self, kind: str, **fields: object) -> None:
        if self._file:
            with contextlib.suppress(OSError, ValueError):
                line = msgspec.json.encode({"type": kind, "at": round(time.time(), 3), **fields})
                self._file.write(line + b"\n")

    def _safe(self, text: str) -> str:
        if self._redactor is None:
            from summonr.endpoint.credentials import stored_secrets
            from summonr.policy import Redactor

            self._redactor = Redactor(Path(), self._config, lambda: stored_secrets(self._config))
        try:
            return clean(self._redactor.redact(text)[:_MOST_CHARS])
        except SummonrError:  # The stored keys cannot be read, so they cannot be taken out.
            return ""


class LoggedRun(msgspec.Struct, frozen=True):
    path: Path
    started: float
    state: Literal["running", "ended", "error", "crashed", "incomplete"]
    """`crashed` is an unexpected exception. `incomplete` is a process that died without a word."""
    detail: str
    session: str | None


class _Line(msgspec.Struct):
    type: str = ""
    at: float = 0.0
    session: str | None = None
    state: Literal["ended", "error", "crashed"] = "ended"
    detail: str = ""


def logged_runs(config: Config) -> list[LoggedRun]:
    """The runs that have a log, latest first."""
    runs = []
    for path in _logs(config):
        with contextlib.suppress(OSError):
            runs.append(_read(Path(path)))
    return sorted(runs, key=lambda run: run.started, reverse=True)


def prune(config: Config, cutoff: float) -> int:
    """Remove the logs of dead processes from before `cutoff`. Returns how many there were."""
    paths = _logs(config)
    for path in paths:
        with contextlib.suppress(OSError):
            if os.stat(path).st_mtime < cutoff and not _is_active(path):
                os.unlink(path)
    return len(paths)


def _logs(config: Config) -> list[str]:
    folder = str(config.home.joinpath(*_FOLDER))
    return [f"{folder}/{name}" for name in catalog.entries(folder) if name.endswith(".jsonl")]


def _is_active(path: str | Path) -> bool:
    with open(path, "rb") as file:
        return not try_lock(file)


def _read(path: Path) -> LoggedRun:
    active = _is_active(path)  # First, or a run that ends meanwhile would seem to have died.
    with path.open("rb") as file:
        head = [_parse(line) for line in file.readlines(_MOST_CHARS * 4)] or [_Line()]
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        last = _parse(file.read().rstrip().rpartition(b"\n")[2])
    session = next((line.session for line in head if line.session), None)
    started = head[0].at or path.stat().st_mtime
    if last.type == "end":
        return LoggedRun(path, started, last.state, last.detail, session)
    return LoggedRun(path, started, "running" if active else "incomplete", "", session)


def _parse(line: bytes) -> _Line:
    try:
        return msgspec.json.decode(line, type=_Line)
    except (ValueError, msgspec.DecodeError):
        return _Line()


def _frames(trace: TracebackType | None) -> list[str]:
    import traceback

    frames = traceback.extract_tb(trace, -_MOST_FRAMES)
    return [clean(f"{frame.filename}:{frame.lineno} {frame.name}") for frame in frames]

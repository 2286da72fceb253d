"""What a job needs to know of Dask on a worker. Elsewhere, each of these does nothing."""

import functools
import gc
import sys
import threading
from typing import Any


def seen_before(name: str) -> bool:
    """Dask runs a call again when its worker dies, unseen by the fleet. Its scheduler remembers."""
    if not (flag := mark(name)):
        return False
    seen = bool(flag.is_set())
    flag.set()
    return seen


def mark(name: str) -> Any:
    """A flag that the scheduler keeps, or `None` outside a Dask worker."""
    if not (distributed := sys.modules.get("distributed")):
        return None
    try:
        distributed.get_worker()
    except ValueError:
        return None
    return distributed.Event(f"summonr-{name}", client=distributed.get_client())


@functools.cache
def make_profiler_safe() -> None:
    """Dask samples `sys._current_frames`. Python 3.11 can collect garbage inside that call, and
    then hangs for good if a thread starts, as a job's threads often do."""
    if sys.version_info >= (3, 12) or "distributed" not in sys.modules:
        return
    sample, alone = sys._current_frames, threading.RLock()

    def without_collecting() -> Any:
        with alone:
            was_on = gc.isenabled()
            gc.disable()
            try:
                return sample()
            finally:
                if was_on:
                    gc.enable()

    sys._current_frames = without_collecting

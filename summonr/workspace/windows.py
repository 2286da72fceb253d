"""Job Objects: Windows ends every process in one when its last handle closes."""

import ctypes
import struct
import sys

assert sys.platform == "win32"

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0101
_kernel = ctypes.WinDLL("kernel32")


def confine(pid: int) -> int:
    """Put a process, and those that it will start, in a new job. Returns the job's handle."""
    job: int = _kernel.CreateJobObjectW(None, None)
    # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only LimitFlags is set.
    limits = struct.pack("qqINNINII6Q4N", 0, 0, _KILL_ON_CLOSE, *[0] * 16)
    _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
    process = _kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid)
    _kernel.AssignProcessToJobObject(job, process)
    _kernel.CloseHandle(process)
    return job


def release(job: int) -> None:
    _kernel.CloseHandle(job)

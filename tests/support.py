"""Helpers that tests of several parts share."""

import base64
import subprocess
import sys
import time
from pathlib import Path

import psutil

from summonr.testing import call

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"  # Outside data. Tests that read it skip when it is absent.
SUMMONR = str(Path(sys.executable).with_name("summonr"))

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
SLOW = call("run_command", command="echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 60")


def git(folder, *args):
    done = subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def summonr(*args, stdin="", **options):
    """Run the real command to its end."""
    command = [SUMMONR, *map(str, args)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, **options)


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def eventually(condition, secs=30):
    """Wait for `condition()` to be true, and return it."""
    deadline = time.monotonic() + secs
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pid_of_slow(workspace):
    eventually((workspace / "pid").exists)
    return int((workspace / "pid").read_text())

import asyncio
import random
import string
import subprocess
import sys

import pytest

from summonr import Config, Policy
from summonr.errors import WorkspaceError
from summonr.workspace.capture import Capture
from summonr.workspace.process import Process
from summonr.workspace.shell import Shell
from tests.support import alive


def shell_run(workspace, command, **options):
    shell = Shell(workspace, Config(), Policy(), session_id="s", withheld=tuple)
    return asyncio.run(shell.run(command, **{"timeout": 30} | options))


def test_streams_are_apart_and_input_is_fed(workspace):
    out, err, data = [], [], b"x" * 1_000_000
    argv = ["/bin/sh", "-c", "cat; echo no >&2; exit 2"]
    process = Process(
        argv, Config(), cwd=workspace, env={}, stdout=out.append, stderr=err.append, stdin=data
    )
    assert asyncio.run(process.finish(30))
    assert (b"".join(out), err, process.status) == (data, [b"no\n"], 2)


def test_flood_arrives_whole_and_in_order(workspace):
    out, argv = [], ["/bin/sh", "-c", "seq 500000; sleep 0.02; seq 500001 600000"]
    process = Process(argv, Config(), cwd=workspace, env={}, stdout=out.append)
    assert asyncio.run(process.finish(30))
    assert b"".join(out) == b"".join(b"%d\n" % n for n in range(1, 600_001))


@pytest.mark.parametrize("size", [3, 2000, 70_000])
def test_head_and_tail_do_not_depend_on_the_size_of_the_pieces(size):
    data, whole, pieces = b"".join(b"%d\n" % n for n in range(50_000)), Capture(99), Capture(99)
    whole.add(data)
    for at in range(0, len(data), size):
        pieces.add(data[at : at + size])
    assert pieces.text(str) == whole.text(str) and pieces.last == data[-8192:].decode()


def test_missing_program_is_named(workspace):
    with pytest.raises(WorkspaceError, match="Cannot start no-such"):
        Process(["no-such"], Config(), cwd=workspace, env={}, stdout=print)


def test_run_leaves_no_survivors(workspace):
    done = shell_run(workspace, "sleep 60 & echo $!", stdin=b"unread" * 100_000)
    assert done.status == 0 and not alive(int(done.output))


def test_timed_out_check_never_passes(workspace):
    done = shell_run(workspace, "trap 'exit 0' TERM; sleep 60 & wait", timeout=0.2)
    assert done.timed_out and done.status != 0


def test_nothing_survives_the_interpreter():
    script = """
import pathlib, summonr
from summonr.workspace.process import Process
print(Process(["/bin/sleep", "60"], summonr.Config(), cwd=pathlib.Path(), env={}, stdout=print).pid)
"""
    done = subprocess.run([sys.executable, "-Werror", "-c", script], capture_output=True)
    assert done.stderr == b"" and not alive(int(done.stdout))


@pytest.mark.parametrize("keep", [100, 5000, 10**6])
def test_no_chunking_splits_a_secret_or_a_character(keep):
    rng, secret = random.Random(keep), string.ascii_uppercase

    def redact(text):
        return text.replace(secret, "*")

    for breaks in (0, 0, 0.01, 1):
        text = "".join(rng.choices([secret, "\u20ac", "a", "\n"], [1, 1, 1, breaks], k=9000))
        data, capture, pieces, at = text.encode(), Capture(keep), [], 0
        while at < len(data):
            capture.add(data[at : (at := at + rng.randrange(1, 30_000))])
            pieces.append(capture.take(redact, unfinished=True)[0])
        shown = "".join([*pieces, capture.take(redact)[0]])
        assert not set(shown) & {*secret, "\ufffd"}
        if breaks == 1 and keep > len(data):
            assert shown == redact(text)

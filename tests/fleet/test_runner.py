import asyncio

import pytest

from summonr import ConfigError
from summonr.fleet.runner import run_jobs
from summonr.fleet.state import StateFile


def failed(key, error):
    return f"failed: {error}"


def test_it_keeps_the_bound_and_the_order():
    running, peaks = set(), []

    async def work(key):
        running.add(key)
        peaks.append(len(running))
        for _ in range(9 - int(key)):
            await asyncio.sleep(0)
        running.remove(key)
        return key * 2

    values = asyncio.run(run_jobs("0123456", work, concurrency=3, failed=failed))
    assert list(values.items()) == [(key, key * 2) for key in "0123456"] and max(peaks) == 3


@pytest.mark.parametrize("error", [ValueError("no"), asyncio.CancelledError()])
def test_one_jobs_failure_loses_no_other(error):
    async def work(key):
        if key == "b":
            raise error
        return key

    values = asyncio.run(run_jobs("abc", work, concurrency=1, failed=failed))
    assert (values["a"], values["b"][:7], values["c"]) == ("a", "failed:", "c")


@pytest.mark.parametrize("clean_up_fails", [False, True])
def test_cancelling_waits_for_clean_up_and_keeps_what_finished(tmp_path, clean_up_fails):
    state, cleaned = StateFile(tmp_path / "state", str, "test"), []

    async def main():
        hung = asyncio.Event()

        async def work(key):
            try:
                if key != "a":
                    hung.set()
                    await asyncio.Future()
                return key
            finally:
                await asyncio.sleep(0)
                cleaned.append(key)
                if clean_up_fails and key == "b":
                    raise OSError

        task = asyncio.create_task(run_jobs("abc", work, concurrency=1, failed=failed, state=state))
        await hung.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with state:
        asyncio.run(main())
    assert cleaned == ["a", "b"] and state.read() == {"a": "a"}


def test_a_state_file_cut_anywhere_after_its_header_keeps_its_whole_lines(tmp_path):
    with StateFile(path := tmp_path / "state", str, "test") as state:
        state.put("a", "é")
        state.put("b", "two")
    data = path.read_bytes()
    for size in range(data.index(b"\n"), len(data)):
        path.write_bytes(data[:size])
        with StateFile(path, str, "test") as state:
            state.put("c", "three")
        whole = data[: size + 1].count(b"\n") - 1
        assert state.read() == dict([("a", "é"), ("b", "two")][:whole], c="three")


def test_a_state_file_has_one_writer(tmp_path):
    first, second = (StateFile(tmp_path / "state", str, "test") for _ in "12")
    with first, pytest.raises(ConfigError, match="Another test is using"), second:
        pass
    with second:
        assert second.values == {}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"my notes", "is not a test's state file"),
        (b'{"type":"team","version":1}\n', "is not a test's state file"),
        (b'{"type":"test","version":2}\n', "Upgrade summonr"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_and_left_alone(tmp_path, content, message):
    (path := tmp_path / "state").write_bytes(content)
    with pytest.raises(ConfigError, match=message), StateFile(path, str, "test"):
        pass
    assert path.read_bytes() == content

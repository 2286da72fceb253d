import gzip
import json
import random
import resource
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from summonr import Agent, Config, Image, Session, SessionError, Usage
from summonr.testing import ScriptedModel, call
from tests.session.crashes import kill_and_resume

VERSION_1 = Path(__file__).with_name("version_1.jsonl")


def texts(messages):
    return [message.text for message in messages]


def test_a_resumed_request_extends_the_last_one_exactly(talk, workspace):
    (workspace / "a.txt").write_text("one\u2028two\n")
    session, first, _ = talk("Read", call("read", path="a.txt"), "Read it")
    (workspace / "AGENTS.md").write_text("Added since.")
    _, second, notices = talk("More", session=session.id)
    assert second.body["messages"][:-2] == first.body["messages"]
    assert second.body["tools"] == first.body["tools"]
    assert not notices


def test_a_session_is_stored_only_once_it_runs_and_only_its_owner_can_read_it(home, talk):
    Agent(ScriptedModel().endpoint)
    assert not list(home.iterdir())
    session, _, _ = talk("Hello")
    assert session.journal == home / "sessions" / session.id / "journal.jsonl"
    assert session.journal.stat().st_mode & 0o077 == session.folder.stat().st_mode & 0o077 == 0
    assert not [file for file in psutil.Process().open_files() if str(home) in file.path]


def test_session_file_cut_in_the_middle_of_a_character_is_mended(talk):
    session, _, _ = talk("One", "Voilà")
    data = session.journal.read_bytes()
    session.journal.write_bytes(data[: data.index("à".encode()) + 1])
    assert texts(Session.load(session.id).messages) == ["One"]
    _, _, notices = talk("Two", session=session.id)
    assert "cut short" in notices[0]
    resumed, _, notices = talk("Three", session=session.id)
    assert not notices
    assert texts(resumed.messages) == ["One", "Two", "Reply to Two", "Three", "Reply to Three"]
    assert [turn.status for turn in resumed.turns] == ["interrupted", "done", "done"]


def test_a_journal_cut_at_any_byte_resumes(talk):
    session, _, _ = talk("é", call("read", path="."), "Done")
    data = session.journal.read_bytes()
    for cut in range(data.index(b'{"type":"turn"'), len(data), 7):
        session.journal.write_bytes(data[:cut])
        with session.writing() if cut % 2 else Session.load(session.id).writing():
            pass
        mended = session.journal.read_bytes()
        assert mended.startswith(data[: data.rfind(b"\n", 0, cut) + 1])
        assert all(json.loads(line) for line in mended.splitlines())
        session = Session.load(session.id)


@pytest.mark.parametrize("line", [b"\0" * 40, b"\xff\xfe", b"[]", b'{"type":"message"}'])
def test_session_file_with_a_bad_line_is_resumed_with_a_warning(talk, line):
    session, _, _ = talk("One")
    lines = session.journal.read_bytes().splitlines()
    session.journal.write_bytes(damaged := b"\n".join([*lines[:4], line, *lines[4:], b""]))
    _, request, notices = talk("Two", session=session.id)
    assert texts(request.messages) == ["One", "Reply to One", "Two"]
    assert "Skipped 1 damaged line" in notices[0]
    assert session.journal.read_bytes().startswith(damaged)


@pytest.mark.parametrize(
    "resave",
    [bytes.rstrip, lambda data: data.replace(b"\n", b"\r\n"), lambda data: b"\xef\xbb\xbf" + data],
)
def test_a_journal_saved_by_an_editor_loses_nothing(talk, resave):
    session, _, _ = talk("One")
    session.journal.write_bytes(resave(session.journal.read_bytes()))
    assert not talk("Two", session=session.id)[2]
    assert [turn.status for turn in Session.load(session.id).turns] == ["done", "done"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"type":"session","version":2,"new":[]}\n{"cut', "Upgrade summonr"),
        (b'{"type":"user","message":"hi"}\n{"cut', "not a summonr journal"),
        (b"\x89PNG\r\n\x1a\n", "not a summonr journal"),
        (b'{"type":"session","vers', "not a summonr journal"),
    ],
)
def test_a_foreign_or_newer_journal_is_refused_and_left_alone(talk, content, message):
    session, _, _ = talk("One")
    session.journal.write_bytes(content)
    for ref in (session.id, session):
        with pytest.raises(SessionError, match=message):
            talk("Two", session=ref)
    assert session.journal.read_bytes() == content


def test_a_damaged_archive_is_named(home):
    (home / "archive").mkdir()
    (home / "archive/abc.jsonl.gz").write_bytes(gzip.compress(VERSION_1.read_bytes())[:30])
    with pytest.raises(SessionError, match="Cannot read session abc"):
        Session.load("abc")


def test_session_file_has_one_writer_at_a_time(talk):
    session, _, _ = talk("One")
    with session.writing():
        before = session.journal.read_bytes()
        for ref in (session.id, session):
            with pytest.raises(SessionError, match=r"in use.*--fork"):
                talk("Two", session=ref)
        with pytest.raises(SessionError, match="in use"):
            Session.load(session.id).delete()
        assert session.journal.read_bytes() == before
        assert len(Session.load(session.id).fork().messages) == 2


def test_a_writer_catches_up_with_what_another_added(talk):
    session, _, _ = talk("One")
    talk("Two", session=session.id)
    _, request, _ = talk("Three", session=session)
    assert texts(request.messages)[::2] == ["One", "Two", "Three"]


def test_a_full_disk_is_named_and_the_journal_stays_whole(talk):
    session, _, _ = talk("One")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        for target in (session, None):
            with pytest.raises(SessionError, match=r"Cannot write.*free space"):
                talk("x" * 2**24, session=target)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    _, request, notices = talk("Two", session=session)
    assert (texts(request.messages), notices) == (["One", "Reply to One", "Two"], [])


def test_a_call_with_no_result_is_reported_and_never_run_again(talk, workspace):
    session, _, _ = talk("Write", call("write", path="a.txt", content="x"), "Done")
    data = session.journal.read_bytes()
    session.journal.write_bytes(data[: data.rindex(b"\n", 0, data.index(b'"role":"tool"')) + 1])
    (workspace / "a.txt").unlink()
    _, request, notices = talk("Go on", session=session.id)
    assert "outcome is unknown" in request.messages[2].text
    assert "ended during write" in notices[0]
    assert not (workspace / "a.txt").exists()


def test_a_killed_session_resumes_with_every_finished_record():
    chance = random.Random(1)
    for number in range(4):
        kill_and_resume(f"victim {number}", chance)


def test_text_that_is_not_unicode_is_stored(tmp_path):
    session = Session.open("odd", workspace=tmp_path / "caf\udce9")
    assert Session.load("odd") == Session.last(tmp_path / "caf\udce9") == session


def test_a_version_1_journal_opens_and_resumes(home, talk):
    folder = home / "sessions" / "7f3a9c01d2e84b56a7c3e90b1d4f6a28"
    folder.mkdir(parents=True)
    shutil.copy(VERSION_1, folder / "journal.jsonl")
    session = Session.load("7f3a", Config())
    assert (session.name, session.workspace) == ("first format", Path("/project"))
    assert (session.usage, session.cost) == (Usage(130, 40, 5, 30), 0.75)
    assert [turn.prompt for turn in session.turns] == ["Fix the café", "Add a test"]
    assert session.turns[0].changes.paths == ("cafe.py",)
    assert [turn.prompt for turn in session.undone] == ["Delete it all"]
    assert session.notes == {"prefix": "0123456789abcdef"}
    assert session.messages[0].images == [Image(b"GIF89a", "image/gif")]
    assert session.messages[1].parts[0].opaque == {"signature": "c2ln"}
    assert session.to_jsonl() == VERSION_1.read_text("utf-8")
    _, request, notices = talk("Next", session=session)
    assert request.messages[0].text.endswith("The café is fixed.")
    assert texts(request.messages)[1:] == ["Add a test", "Added.", "Next"]
    assert not notices

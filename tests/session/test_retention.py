import os
import time

import pytest

from summonr import Config, ProviderError, Session, events
from summonr.session import RunLog, find, logged_runs, sweep
from summonr.testing import call


def backdate(folder, days):
    then = time.time() - days * 86400
    for path in folder.rglob("*"):
        os.utime(path, (then, then))
    return then


def test_retention_removes_the_folder_and_the_archive_still_resumes(talk, home):
    session, _, _ = talk("Write", call("write", path="a", content="x"), "Done")
    session.rename("old")
    transcript = session.to_markdown()
    sweep(Config())
    then = backdate(session.folder, 31)
    sweep(Config())
    assert not session.folder.exists()
    assert not list(home.glob(f"checkpoints/**/{session.id}"))
    assert Session.list() == find(Config()) == []
    (row,) = find(Config(), "done", archived=True)
    assert (row.name, row.archived, row.updated) == ("old", True, pytest.approx(then, abs=1))
    assert Session.load("old").to_markdown() == Session.last().to_markdown() == transcript
    assert Session.load("old").archived

    _, request, _ = talk("Again", session="old")
    assert request.messages[0].text == "Write"
    assert Session.list(archived=True) == Session.list() == [session]
    assert not list(home.glob("archive/*"))


def test_a_session_that_is_recent_kept_or_in_use_stays():
    names = ["recent", "logging", "kept", "busy", "idle"]
    recent, logging, kept, busy, idle = sessions = list(map(Session.open, names))
    for session in sessions:
        backdate(session.folder, 89 if session is recent else 91)
    (logging.folder / "job.log").touch()
    with busy.writing():
        sweep(Config(sessions={"retain_days": 90}), keep=kept)
    assert [session for session in sessions if session.archived] == [idle]


def test_a_session_stays_when_its_archive_cannot_be_written(home):
    session = Session.open("old")
    backdate(session.folder, 31)
    (home / "archive").touch()
    sweep(Config())
    assert session.journal.exists()


def test_deleting_an_archived_session_removes_the_archive():
    backdate(Session.open("old").folder, 31)
    sweep(Config())
    Session.load("old").delete()
    assert Session.list(archived=True) == []


def test_a_backlog_is_spread_over_starts_and_then_a_large_home_is_left_for_a_day(home):
    config = Config(limits={"sweep_work_secs": 0, "sweep_entries": 0})
    first, second, third = map(Session.open, "abc")
    backdate(first.folder, 31)
    backdate(second.folder, 31)
    for left in (2, 1, 1):
        sweep(config)
        assert len(Session.list()) == left
    backdate(third.folder, 31)
    sweep(config)
    assert not third.archived
    os.utime(home / "swept", (1, 1))
    sweep(config)
    assert third.archived


def test_an_old_log_goes_unless_its_process_is_active(home):
    with RunLog(Config()):
        with RunLog(Config()):
            pass
        backdate(home / "logs", 15)
        sweep(Config())
        assert [run.state for run in logged_runs(Config())] == ["running"]


@pytest.mark.parametrize(("kind", "state"), [(ProviderError, "error"), (KeyError, "crashed")])
def test_a_log_holds_no_secret_and_no_content(monkeypatch, kind, state):
    monkeypatch.setenv("DEPLOY_TOKEN", secret := "tok-8f3k2j9d7s6h5g4f")
    with pytest.raises(kind), RunLog(Config()) as log:
        log.record(events.TextDelta("private"))
        log.record(events.ToolStarted("1", "read", {"path": "private"}))
        log.record(events.ToolFinished("1", "read", True, "private"))
        log.record(events.Retrying(f"busy {secret}"))
        raise kind(f"refused {secret}")
    (run,) = logged_runs(Config())
    text = run.path.read_text()
    assert run.state == state
    assert '"tool":"read"' in text
    assert "busy" in text
    assert secret not in text
    assert "private" not in text


def test_a_log_that_cannot_be_written_stops_nothing(home):
    (home / "logs").touch()
    with RunLog(Config()) as log:
        log.record(events.Notice("Hello"))
    assert logged_runs(Config()) == []

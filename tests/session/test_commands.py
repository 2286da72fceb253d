import json
import os
import subprocess

from summonr import Config, Session, Usage
from summonr.session import logged_runs
from summonr.testing import ScriptedModel, call, reply
from tests.session.test_retention import backdate
from tests.support import SUMMONR, eventually, summonr


def pointed_at(model):
    return os.environ | {"SUMMONR_BASE_URL": model.url, "SUMMONR_MODEL": "scripted"}


def test_a_start_archives_an_idle_session_which_still_lists_and_exports(talk):
    old, _, _ = talk("Old \x1b[2Jwork \x9b")
    journal = old.journal.read_text("utf-8")
    backdate(old.folder, 31)
    with ScriptedModel(["Hello"]) as model:
        assert summonr("-p", "New work", "--name", "new", env=pointed_at(model)).returncode == 0
    assert [row["name"] for row in json.loads(summonr("sessions", "--json").stdout)] == ["new"]
    (line,) = summonr("sessions", "old", "--all").stdout.splitlines()
    assert line.startswith(old.short_id)
    assert line.endswith("[archived] Old work")
    assert "## User\n\nOld work" in summonr("export", old.short_id).stdout
    exported = summonr("export", old.short_id, "--json").stdout
    assert exported == journal.replace("\x9b", "\\u009b")


def test_an_unreadable_journal_does_not_hide_the_others(talk):
    talk("Fine")
    Session.open("broken").journal.write_text("Dear diary")
    listed = summonr("sessions").stdout
    assert "Fine" in listed
    assert "not a summonr journal" in listed


def test_profile_adds_up_rounds_tools_and_roles(talk):
    talk("Earlier")
    first = reply(
        calls=[call("read", path="."), call("read", path="no")], usage=Usage(100, 0, 0, 5)
    )
    talk("Look", first, reply("Done", usage=Usage(20, 80, 0, 7)))
    report = json.loads(summonr("profile", "--json").stdout)
    assert [row["cache_hit"] for row in report["rounds"]] == [0, 0.8]
    assert [(r["tool"], r["calls"], r["failed"]) for r in report["tools"]] == [("read", 2, 1)]
    assert [(r["role"], r["input"], r["output"]) for r in report["roles"]] == [
        ("implement", 120, 12)
    ]
    header, total = summonr("profile", "--all").stdout.splitlines()[-2:]
    assert (header.split()[0], total.split()[0]) == ("ROUNDS", "3")


def test_doctor_reports_a_killed_run():
    with ScriptedModel([reply("Never", delay=60)]) as model:
        options = {"env": pointed_at(model), "stdin": subprocess.DEVNULL}
        with subprocess.Popen([SUMMONR, "-p", "Wait"], **options) as process:
            try:
                eventually(lambda: model.requests)
                assert [run.state for run in logged_runs(Config())] == ["running"]
            finally:
                process.kill()
    done = summonr("doctor")
    assert done.returncode == 0
    assert SUMMONR in done.stdout
    assert f"incomplete  {Session.last().short_id}" in done.stdout
    (row,) = json.loads(summonr("doctor", "--logs", "--json").stdout)
    assert os.path.isfile(row["log"])


def test_doctor_names_a_bad_setting_and_a_missing_git(home):
    (home / "config.toml").write_text("[sessions]\nretain_days = 0\n")
    done = summonr("doctor", "--json", env=os.environ | {"PATH": str(home)})
    failed = {c["check"]: c["detail"] for c in json.loads(done.stdout)["checks"] if not c["ok"]}
    assert done.returncode == 1
    assert "sessions.retain_days" in failed["config"]
    assert "Install" in failed["git"]

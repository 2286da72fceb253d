import json
import os
import signal
import subprocess

import pytest

from summonr import Session, __version__
from summonr.testing import call, fail, reply
from tests.support import SLOW, SUMMONR, alive, eventually, pid_of_slow, summonr

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def test_the_reply_goes_to_stdout_and_progress_to_stderr(model):
    model.add(call("run_command", command="echo hi"), "All \x1b[2Jdone.")
    done = summonr("local", "-p", "Say hi")
    assert (done.returncode, done.stdout) == (0, "All done.\n")
    assert "run_command echo hi" in done.stderr and "scripted" in done.stderr


def test_a_second_run_on_the_original_tests_looks_like_a_flaky_check(model, workspace):
    (workspace / "test_a.sh").write_text("false")
    model.add(call("run_command", command="echo true > test_a.sh"), "Done.", "Done.")
    done = summonr("local", "--goal", "Pass", "--check", "sh test_a.sh")
    assert done.returncode == 3 and " s (original tests)\n" in done.stderr


@pytest.mark.parametrize(
    ("args", "sent"),
    [
        (["local", "-p"], "piped"),
        (["-p", "-"], "piped"),
        (["--print=- a bullet"], "- a bullet\n\npiped"),
        ([], "piped"),
        (["-p", "local"], "local\n\npiped"),
        (["local", "two", "words"], "two words\n\npiped"),
    ],
)
def test_where_the_prompt_comes_from(model, args, sent):
    model.add("Hi.")
    assert summonr(*args, stdin="piped").returncode == 0
    assert model.requests[0].last == sent


def test_ci_hang_on_a_silent_pipe(model):
    model.add("Hi.")
    with subprocess.Popen([SUMMONR, "-p", "hi"], stdin=subprocess.PIPE, **PIPES) as child:
        assert child.wait() == 0
        assert "skipped" in child.stderr.read()


def test_an_endpoint_from_the_environment_needs_no_config(model, home, monkeypatch):
    (home / "config.toml").unlink()
    for name, value in {"BASE_URL": model.url, "MODEL": "m", "API_KEY": "dummy"}.items():
        monkeypatch.setenv(f"SUMMONR_{name}", value)
    model.add("Hi.")
    assert summonr("-p", "hi").stdout == "Hi.\n"
    assert model.requests[0].headers["authorization"] == "Bearer dummy"


def test_a_goal_prints_events_and_exits_with_its_code(model):
    model.add(call("write", path="made", content=""), "Made.", "done", "No.", "impossible")
    done = summonr("--goal", "Make it", "--check", "test -f made", "--json")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0 and lines[0]["type"] == "started"
    assert lines[-1]["result"]["verified"] and lines[-1]["result"]["changed"] == ["made"]
    assert summonr("--goal", "Make it", "--check", "true", "--check", "false").returncode == 2


def test_continue_resumes_the_last_session_here_and_the_last_of_a_pair_wins(model, workspace):
    (workspace / "AGENTS.md").write_text("project rule")
    model.add("First.", "Second.", "Third.")
    summonr("--no-trust", "--trust", "-p", "One")
    summonr("-c", "-p", "Two")
    summonr("--trust", "--no-trust", "-p", "Three")
    assert [m.text for m in model.requests[1].messages] == ["One", "First.", "Two"]
    assert ["project rule" in request.system for request in model.requests] == [True, True, False]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["sesions"], "Did you mean 'sessions'"),
        (["help"], "Did you mean '--help'"),
        (["--goal", "- fix a"], "--goal=- fix a"),
        (["-C", "", "-p", "hi"], "'-C': it is empty"),
        (["--session=", "-p", "hi"], "'--session': it is empty"),
        (["locl", "-p", "hi"], "local"),
        (["--name", "-x", "-p", "hi"], "--name needs a value"),
        (["--nope"], "--nope"),
        (["-C", ".", "undo"], "Put 'undo' first"),
        (["-p", "- fix a"], "--print=- fix a"),
        (["-C", "missing", "-p", "hi"], "missing is not a folder"),
        (["--max-usd", "lots", "-p", "hi"], "--max-usd"),
        (["-p", "hi", "--check", "true"], "need --goal"),
        (["-c", "-p", "hi"], "session"),
        (["-p"], "empty"),
    ],
)
def test_bad_usage_exits_1_with_one_message(model, args, message):
    done = summonr(*args)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and "Traceback" not in done.stderr


def test_a_401_exits_1_and_is_the_last_json_line(model):
    model.add(fail(401, "Bad key"))
    done = summonr("-p", "hi", "--json")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["type"] == "error"


def test_an_error_before_the_run_is_a_json_line_too(model):
    done = summonr("--session", "nope", "-p", "hi", "--json")
    assert done.returncode == 1 and "'nope'" in json.loads(done.stdout)["message"]


def test_json_is_utf_8_in_any_locale_and_holds_no_control_character(model):
    model.add("한글 \x9b2J")
    done = summonr("-p", "hi", "--json", env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert "\x9b" not in done.stdout
    assert json.loads(done.stdout.splitlines()[-1])["result"]["text"] == "한글 \x9b2J"


def test_ci_result_lists_a_call_that_needs_approval_and_never_waits(model, home, workspace):
    (home / "policy.toml").write_text('ask = ["touch"]\n')
    model.add(call("run_command", command="touch made"), "Refused.")
    done = summonr("-p", "Go")
    assert "denied: run_command touch made" in done.stderr and not (workspace / "made").exists()


@pytest.mark.parametrize(
    "args",
    [
        ["--name", "taken", "-p", "hi"],
        ["--name", "free", "--attach", "missing", "-p", "hi"],
        ["-c", "--fork", "-e", "nowhere", "-p", "hi"],
    ],
)
def test_a_refused_run_leaves_no_session_for_continue_to_pick(model, args):
    taken = Session.open("taken")
    assert summonr(*args).returncode == 1
    assert Session.list() == [taken]


def test_a_named_run_that_fails_keeps_its_session_and_is_not_the_last_used(model, home):
    model.add(fail(400, "No"), reply("Late.", delay=60))
    assert summonr("--name", "kept", "-p", "hi").returncode == 1
    assert summonr("--session", "kept", "--max-secs", "0.2", "-p", "again").returncode == 3
    assert len(Session.load("kept").turns) == 2 and not (home / "recent.json").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_command_and_exits_128_plus_its_number(model, workspace, number):
    model.add(SLOW)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # CI may be ignoring it.
    with subprocess.Popen([SUMMONR, "-p", "Go"], stdin=subprocess.DEVNULL, **PIPES) as child:
        signal.signal(signal.SIGINT, before)
        pid = pid_of_slow(workspace)
        child.send_signal(number)
        assert "Traceback" not in child.communicate()[1]
    assert child.returncode == 128 + number
    eventually(lambda: not alive(pid))


def test_version_and_help():
    assert summonr("-V").stdout == f"summonr {__version__}\n"
    assert {"--goal", "sessions"} < set(summonr("-h").stdout.split())


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("summonr lo", {"local", "login", "logout"}),
        ("summonr sessions --a", {"--all"}),
        ("summonr --session ni", {"nightly"}),
    ],
)
def test_shell_completion(model, line, offered):
    Session.open("nightly")
    shell = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    done = summonr(env=os.environ | shell | {"_SUMMONR_COMPLETE": "bash_complete"})
    assert {row.partition(",")[2] for row in done.stdout.splitlines()} == offered


def test_the_completion_script():
    assert "_SUMMONR_COMPLETE" in summonr("--show-completion", "zsh").stdout

import asyncio
import os
import re
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from summonr import Policy, events
from summonr.testing import ScriptedModel, call
from tests.support import SUMMONR, alive, eventually, write_files

QUICK = {"kill_grace_secs": 0.1, "job_start_secs": 0.05, "progress_secs": 0.01}
STUBBORN = "sh -c 'trap \"\" TERM; echo $$ > pid; sleep 60' & wait"


def pid():
    return int(eventually(lambda: Path("pid").exists() and Path("pid").read_text().strip()))


@pytest.fixture
def run(hands):
    def make(limits=None, **options):
        use = hands(limits=QUICK | (limits or {}), **options)

        def command(command="", **arguments):
            return use("run_command", command=command, **arguments)

        command.hands = use
        return command

    return make


def test_output_and_status(run):
    sh = run()
    done = sh("echo out; echo err >&2; [[ $BASH ]] && printf '\\xff'; exit 3")
    assert (done.ok, done.output) == (False, "out\nerr\n\ufffd\n[exit 3]")
    assert sh("true").output == "[exit 0, no output]"
    assert sh("kill -TERM $$").output == "[exit 143]"
    assert sh("echo $SUMMONR_SESSION_ID").output == sh.hands.agent.session.id
    assert "Give either" in sh().output and "no job 7" in sh(job=7).output


def test_provider_keys_are_withheld_unless_passed(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "one")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "two")
    sh = run(policy=Policy(pass_env=["OPENAI_API_KEY"]))
    assert sh("echo ${#OPENAI_API_KEY} ${#ANTHROPIC_API_KEY}").output == "3 0"


@pytest.mark.parametrize("background", [False, True])
def test_prompts_never_wait(run, repo, monkeypatch, background):
    for name in ("EDITOR", "GIT_EDITOR", "PAGER"):
        monkeypatch.setenv(name, "sleep 600;")
    sh = run({"job_start_secs": 30})
    done = sh("git commit --allow-empty; cat; read x </dev/tty; echo $PAGER", background=background)
    assert re.fullmatch(r"Aborting commit.*\n.*/dev/tty.*\ncat", done.output)


@pytest.mark.parametrize(
    "child",
    [
        "sleep 60",
        "while :; do echo more; sleep 0.01; done",
        "set -m; sleep 60 >/dev/null 2>&1",
        f"{sys.executable} -c 'import os, time; os.setsid(); time.sleep(60)'",
    ],
)
def test_background_child_becomes_a_job(run, child):
    sh = run()
    done = sh(f"{child} & echo $! > pid; echo ok")
    assert done.ok and "ok\n" in done.output and "still running as job 1" in done.output
    assert alive(pid())
    assert sh(job=1, kill=True).output.endswith("[job 1 was killed]")
    assert not alive(pid())


def test_last_line_is_shown_while_a_job_runs(run):
    assert run()("sleep 60 & printf '{}'").output.startswith("{}\n")


def test_command_that_cannot_start_says_why(run):
    assert "too long" in run()(": " + "x" * 3_000_000).output


def test_slow_command_becomes_a_job_and_polls_give_new_output(run):
    sh = run({"job_after_secs": 0.05})
    text = sh("echo one; until [ -e go ]; do sleep 0.01; done; printf two; exit 4").output
    while "one" not in text:
        text += sh(job=1, timeout_secs=0.02).output
    assert sh(job=1, timeout_secs=0.02).output == "[job 1 is still running]"
    Path("go").touch()
    assert sh(job=1).output == "two\n[job 1 ended: exit 4]"
    assert "no job 1" in sh(job=1).output


def test_with_jobs_off_nothing_is_left_running(run):
    sh = run({"job_after_secs": 0.3}, modules={"jobs": False})
    assert "jobs are off" in sh("true", background=True).output
    assert "killed" in sh("sleep 60 & echo $! > pid").output and not alive(pid())
    assert not sh("sleep 60").ok


def test_jobs_are_limited_in_number_and_by_their_timeout(run):
    sh = run({"jobs_max": 1})
    sh("sleep 60", background=True)
    assert "running already" in sh("true", background=True).output
    sh(job=1, kill=True)
    sh("sleep 60", background=True, timeout_secs=0.2)
    assert "exit 143" in sh(job=2).output


def test_huge_output(run):
    sh = run({"command_log_bytes": 1_000_000})
    sh("true")
    tracemalloc.start()
    try:
        text = sh("echo first; yes | head -c 50000000; echo last").output
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert text.startswith("first\n") and "\nlast\n" in text and len(text) < 17_000
    assert re.search(r"49,98\d,\d+ bytes cut", text) and peak < 15_000_000
    log = Path(re.search(r"is in (.*)]", text)[1])
    assert log.is_relative_to(sh.hands.agent.session.folder)
    assert 900_000 < log.stat().st_size < 1_000_100 and log.read_text().endswith("last\n")


def test_only_the_latest_logs_are_kept(run):
    sh = run({"command_logs": 2, "command_output_bytes": 10})
    for count in (20, 21, 22):
        sh(f"seq {count}")
    assert len(list(sh.hands.agent.session.folder.glob("output/*"))) == 2


def test_secret_split_by_a_cut_or_a_pause_does_not_leak(secret, run, home):
    sh = run({"command_output_bytes": 1000, "command_log_bytes": 5000})
    sh("for i in $(seq 2000); do printf $DEPLOY_TOKEN; done")
    halves = (
        "echo start; printf ${DEPLOY_TOKEN:0:16}; sleep 0.2; echo ${DEPLOY_TOKEN:16}; sleep 0.05"
    )
    sh(halves, background=True)
    sh(job=1)
    shown = sh.hands.seen(events.ToolProgress) + sh.hands.seen(events.ToolFinished)
    stored = [path.read_text() for path in home.glob("sessions/*/output/*")]
    text = repr(shown) + "".join(stored)
    assert stored and "[REDACTED]\n" in "".join(e.text for e in sh.hands.seen(events.ToolProgress))
    assert not any(secret[at : at + 4] in text for at in range(len(secret) - 3))


def test_a_line_without_its_end_is_shown_live_unless_it_may_be_a_secret(secret, run):
    sh = run()
    drip = "for i in $(seq 0 31); do printf ${DEPLOY_TOKEN:i:1}; sleep 0.02; done"
    sh(f"printf 'Key: '; {drip}; printf ' Waiting'; sleep 60", background=True)

    def shown():
        sh(job=1, timeout_secs=0.05)
        text = "".join(event.text for event in sh.hands.seen(events.ToolProgress))
        return text.endswith("Waiting") and text

    text = eventually(shown)
    assert not any(secret[at : at + 3] in text for at in range(len(secret) - 2))


def test_orphans_that_ignore_term_end_on_timeout(run):
    done = run()(STUBBORN, timeout_secs=0.4)
    assert not done.ok and "timed out after 0.4 s" in done.output and not alive(pid())


def test_orphans_end_on_cancel(run):
    use = run().hands

    async def cancel():
        use.plan("run_command", command=STUBBORN)
        task = asyncio.create_task(use.agent.arun("Go"))
        await asyncio.to_thread(pid)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    assert not alive(pid())


def test_job_outlives_its_loop_but_not_its_agent(run):
    use = run().hands
    use.plan("run_command", command="echo $$ > pid; sleep 60", background=True)
    asyncio.run(use.agent.arun("Go"))
    assert "still running" in use("run_command", job=1, timeout_secs=0.01).output
    use.agent.close()
    eventually(lambda: not alive(pid()))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_orphans_end_when_the_cli_is_signalled(home, number):
    (home / "config.toml").write_text("[limits]\nkill_grace_secs = 0.1")
    command = "sleep 0.3; " + (STUBBORN if number == signal.SIGTERM else "echo $$ > pid; sleep 60")
    with ScriptedModel([call("run_command", command=command)]) as model:
        env = os.environ | {"SUMMONR_BASE_URL": model.url, "SUMMONR_MODEL": "m"}
        with subprocess.Popen([SUMMONR, "-p", "Go"], env=env, stdin=subprocess.DEVNULL) as cli:
            child = pid()
            cli.send_signal(number)
    eventually(lambda: not alive(child))


@pytest.mark.parametrize("password", ["open sesame", None])
def test_sudo_password_comes_from_the_user(run, tmp_path, monkeypatch, home, password):
    script = '#!/bin/sh\n[ "$1" = -A ] && p=$("$SUDO_ASKPASS") && echo "got $p, ${#p} long"\n'
    write_files(tmp_path, {"bin/sudo": script})
    (tmp_path / "bin/sudo").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    asked = []
    done = run(answer=lambda question: asked.append(question) or password)("sudo true")
    assert done.output == ("got [REDACTED], 11 long" if password else "[exit 1]")
    assert [(q.kind, q.source) for q in asked] == [("password", "sudo")]
    assert "sudo true" in asked[0].message
    assert not any(b"sesame" in path.read_bytes() for path in home.glob("sessions/*/*.jsonl"))

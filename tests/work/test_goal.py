import asyncio

import pytest

from summonr import Agent, Config, ConfigError, Extension, Goal, Message, SessionError, Workflow
from summonr.testing import ScriptedModel, call
from tests.support import summonr, write_files
from tests.work.scripts import boasting, sh

CHECK = "grep fixed state || { echo still broken; exit 1; }"
FIX = call("write", path="state", content="fixed\n")


def test_a_goal_goes_from_red_to_green():
    with ScriptedModel([FIX, "Fixed.", "Done. It is fixed."]) as model:
        result = Agent(model.endpoint).run_goal("Fix it", check=CHECK)
    assert (result.status, result.verified, result.exit_code) == ("done", True, 0)
    assert [check.ok for check in result.checks] == [False, True]
    assert (result.text, result.changed) == ("Fixed.", ["state"])
    first, _, judged = model.requests
    assert "Fix it" in first.last and "still broken" in first.last
    assert not judged.tools and "Fix it" in judged.last and "+fixed" in judged.last


def test_the_check_file_is_the_default_and_the_async_form_works(workspace):
    write_files(workspace, {".summonr/check.toml": f'check = ["true", "{CHECK}"]'})
    with ScriptedModel([FIX, "Fixed.", "done"]) as model:
        result = asyncio.run(Agent(model.endpoint).arun_goal("Fix it"))
    assert result.verified and len(result.checks) == 4


def test_false_done_cannot_overrule_a_red_check():
    with ScriptedModel(lambda _: "done") as model:
        result = Agent(model.endpoint).run_goal("Fix it", check=CHECK)
    assert (result.status, result.verified, result.exit_code) == ("stalled", False, 2)


@pytest.mark.parametrize(
    "verdict",
    [
        *("continue: add a docstring", "Looks fine", "", "Not done", "Done? No", "**Done**? No."),
        *("Done: no.", "Done, but it fails", "<think>done", "<think>done</think>continue"),
    ],
)
def test_a_judge_can_veto_green_and_an_unreadable_verdict_is_never_done(verdict):
    with ScriptedModel(
        [FIX, "Fixed.", verdict, "More.", "<think>Hm.</think> **Done**. No gaps"]
    ) as model:
        assert Agent(model.endpoint).run_goal("Fix it", check=CHECK).ok
    assert "Fix it" in model.requests[3].last


@pytest.mark.parametrize("verdict", ["stalled", "impossible"])
def test_the_judge_can_end_a_goal(verdict):
    with ScriptedModel(["I cannot."]) as model, ScriptedModel([f"{verdict}: no database"]) as judge:
        agent = Agent(model.endpoint, workflow=Workflow(judge=judge.endpoint))
        result = agent.run_goal("Fix it", check=CHECK)
    assert (result.status, result.reason, result.exit_code) == (verdict, "no database", 2)


def test_a_goal_with_no_check_is_not_verified():
    with ScriptedModel([FIX, "Fixed.", "done"]) as model:
        result = Agent(model.endpoint).run_goal("Fix it")
    assert (result.ok, result.verified, result.checks) == (True, False, [])


def test_a_check_that_is_not_installed_is_an_error_before_any_request():
    with ScriptedModel() as model, pytest.raises(ConfigError, match="no-such-program"):
        Agent(model.endpoint).run_goal("Fix it", check="no-such-program -q")


@pytest.mark.parametrize(
    "check",
    [
        ["false", "no-such-program"],
        "true && no-such-program",
        "python -S -m pytest",
        "echo\xa0pasted",
        ".venv/bin/pytest",
        "make test",
    ],
)
def test_a_missing_program_is_found_wherever_it_hides(workspace, check):
    write_files(workspace, {"Makefile": "test:\n\tno-such-program\n"})
    with ScriptedModel() as model, pytest.raises(ConfigError, match="cannot run"):
        Agent(model.endpoint).run_goal("Fix it", check=check)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chek = 'x'", "Did you mean 'check'"),
        ("check = 3", "Wrong value for check"),
        ("check = ''", "empty entry"),
        ("check = pytest", "not valid TOML"),
        ("protect = ['[z-a]']", "protect"),
    ],
)
def test_a_bad_check_file_is_refused_before_any_request(workspace, text, message):
    write_files(workspace, {".summonr/check.toml": text})
    with ScriptedModel() as model, pytest.raises(ConfigError, match=message):
        Agent(model.endpoint).run_goal("Fix it")


@pytest.mark.parametrize(
    ("files", "trust", "found"),
    [
        ({"Cargo.toml": ""}, True, "cargo test"),
        ({"go.mod": ""}, True, "go test ./..."),
        ({"package.json": '{"scripts": {"test": "jest"}}'}, True, "npm test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, True, None),
        ({"pyproject.toml": "", "package.json": "[]"}, True, None),
        ({"go.mod": "", ".summonr/check.toml": "check = 'true'"}, False, None),
    ],
)
def test_detected_checks(workspace, tmp_path, monkeypatch, files, trust, found):
    write_files(workspace, files)
    for program in ("cargo", "go", "npm"):
        (tmp_path / program).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with boasting() as model:
        *events, end = Agent(model.endpoint, config=Config(trust=trust)).stream(Goal("Look"))
    assert {check.command for check in end.result.checks} == {found} - {None}
    (notice,) = (event.text for event in events if event.type == "notice")
    assert ".summonr/check.toml" in notice and (found or "no check") in notice


def test_the_model_gets_the_failure_and_not_the_flood():
    flood = "seq 30000; echo 'AssertionError: the' cause; seq 30000; echo 1 failed; exit 1"
    with ScriptedModel(["No.", "impossible"]) as model:
        Agent(model.endpoint).run_goal("Fix it", check=flood)
    sent = model.requests[0].last
    assert "AssertionError: the cause" in sent and sent.endswith("1 failed") and len(sent) < 9000


def test_runaway_stops_as_stalled_without_a_model():
    with ScriptedModel(["Hm.", "continue", "Hm.", "continue", "Hm."]) as model:
        result = Agent(model.endpoint).run_goal("Fix it", check=CHECK)
    assert result.status == "stalled"
    assert [check.stage for check in result.checks] == ["baseline", "turn 1", "turn 2", "turn 3"]


def test_with_no_check_the_judge_sees_the_commands_since_the_last_edit():
    with ScriptedModel([sh("echo early"), FIX, sh("exit 7"), "Fixed.", "done"]) as model:
        Agent(model.endpoint).run_goal("Fix it")
    assert "[exit 7]" in model.requests[-1].last and "early" not in model.requests[-1].last


def test_a_turn_is_deferred_until_its_job_ends_or_is_killed():
    config = Config(limits={"job_start_secs": 0, "deferred_first_secs": 0.01})
    kill = call("run_command", job=1, kill=True)
    script = [sh("sleep 60", background=True), FIX, "Over.", "Really.", kill, "Killed.", "done"]
    with ScriptedModel(script) as model:
        result = Agent(model.endpoint, config=config).run_goal("Fix it", check=CHECK)
    assert "job 1" in model.requests[4].last
    assert result.verified and len(result.checks) == 2


def test_a_job_that_never_ends_stalls_the_goal():
    config = Config(limits={"job_start_secs": 0, "deferred_max_secs": 0.05})
    with boasting(sh("sleep 60", background=True)) as model:
        result = Agent(model.endpoint, config=config).run_goal("Serve", check="true")
    assert result.status == "stalled" and "sleep 60" in result.reason


def test_only_the_objective_passes_through_extensions():
    class Expand(Extension):
        seen = ()

        async def prompt(self, message):
            self.seen += (message.text,)
            return Message.user("Fix ticket 12")

    with ScriptedModel(["Hm.", "continue", FIX, "Fixed.", "done"]) as model:
        Agent(model.endpoint, tools=[expand := Expand()]).run_goal("/fix 12", check=CHECK)
    assert expand.seen == ("/fix 12",)
    assert all("Fix ticket 12" in model.requests[n].last for n in (0, 1, 2, 4))


def test_the_command_resumes_a_goal_with_its_options(monkeypatch):
    with ScriptedModel(["No.", "stalled", FIX, "Fixed.", "done"]) as model:
        session = Agent(model.endpoint).run_goal("Fix it", check=CHECK).session
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        done = summonr("--model", "m", "-c", "--goal")
    assert done.returncode == 0 and "done, verified" in done.stderr
    with pytest.raises(SessionError, match="no goal"):
        Goal.unfinished(type(session).load(session.id))

import asyncio

import pytest

from summonr import Agent, ConfigError, Workflow
from summonr.testing import ScriptedModel, call
from tests.support import write_files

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


@pytest.mark.parametrize("verdict", ["continue: add a docstring", "Looks fine", "", "Not done"])
def test_a_judge_can_veto_green_and_an_unreadable_verdict_is_never_done(verdict):
    with ScriptedModel([FIX, "Fixed.", verdict, "More.", "**Done**"]) as model:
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

import json

import pytest

from summonr import Agent, Config, ConfigError, Endpoint, Workflow
from summonr.testing import ScriptedModel, call
from tests.support import git, summonr, write_files
from tests.work.scripts import sh

PLAN = """\
# Three letters
## Steps
### One
1. Make a. Run `test -f a`.
### Two
2. Make b. Run `test -f b`.
### Three
3. Make c. Run `test -f c`.
"""
ROLES = ("scout", "implement", "review", "judge", "summary")


def seat_all(home, url, more=""):
    """A saved workflow `five`, whose every role has a model named after it."""
    roles = "".join(f'{role} = {{ endpoint = "own", model = "{role}" }}\n' for role in ROLES)
    text = f'[endpoint.own]\nbase_url = "{url}"\nmodel = "own"\n{more}[workflows.five]\n{roles}'
    write_files(home, {"config.toml": text})


def test_each_role_does_its_work_on_its_own_model(home, repo):
    script = [
        *(call("read", path="README.md"), "Look at the README."),
        *(sh("echo 1 > a"), "Made.", "a lacks a 2", sh("echo 2 >> a"), "Added.", "Approve."),
        *("done", "A summary."),
    ]
    with ScriptedModel(script) as model:
        seat_all(home, model.url)
        agent = Agent("own", workflow="five")
        assert agent.run_goal("Make a", check="test -f a").verified
        agent.compact()
    asked = model.requests
    assert [request.body["model"] for request in asked] == [
        *("scout", "scout", "implement", "implement", "review", "implement", "implement"),
        *("review", "judge", "summary"),
    ]
    assert set(asked[0].tools) == set(asked[4].tools) == {"read", "search"}
    assert "Look at the README." in asked[2].last
    assert "+1" in asked[4].last and "a lacks a 2" in asked[5].last


def test_a_review_sends_work_back_a_bounded_number_of_times():
    with (
        ScriptedModel([sh("touch a"), "A.", "No.", "No.", "done"]) as model,
        ScriptedModel(["Rename it.", "Approve? No."]) as review,
    ):
        agent = Agent(model.endpoint, workflow=Workflow(review=review.endpoint))
        assert agent.run_goal("Make a", check="test -f a").verified


@pytest.mark.parametrize("way", ["sdk", "command"])
def test_a_three_phase_plan_in_a_worktree_under_five_roles_lands(home, repo, tmp_path, way):
    write_files(tmp_path, {"plan.md": PLAN})
    long = "Made. " * 1500  # Three of these outgrow the window.
    scripts = {
        "scout": [call("read", path="README.md"), "A brief."],
        "implement": [
            *(step for name in "abc" for step in (sh(f"pwd > {name}"), long)),
            *(sh("echo end >> c"), "Ended."),
        ],
        "review": ["c lacks an end", "approve"],
    }

    def answer(request):
        role = request.body["model"]
        return "A summary." if role == "summary" else scripts[role].pop(0)

    with ScriptedModel(answer) as model:
        seat_all(home, model.url, "context_window = 8000\n")
        plan, report = tmp_path / "plan.md", tmp_path / "report.json"
        if way == "sdk":
            Agent("own", workflow="five").run_steps(plan, worktree=True).write_report(report)
        else:
            done = summonr("own", "-w", "five", "--steps", plan, "--worktree", "--report", report)
            assert done.returncode == 0, done.stderr
    told = [str(r.body) for r in model.requests if r.body["model"] == "implement"]
    assert "A brief." in told[0] and "c lacks an end" in told[-1] and "A summary." in told[-1]
    assert not any(scripts.values())
    assert json.loads(report.read_text())["verified"]
    assert git(repo, "log", "--format=%s", "main") == "summonr: Three letters\nStart"
    assert "project-worktrees" in (repo / "c").read_text()
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_a_goal_resumes_in_its_worktree_and_commits_to_its_branch(repo):
    with ScriptedModel([sh("touch a"), "A.", "stalled", sh("touch b"), "B.", "done"]) as model:
        agent = Agent(model.endpoint)
        assert not agent.run_goal("Make both", check="ls a b", branch="both").ok
        result = agent.run_goal("Make both", check="ls a b")
    assert (result.verified, result.branch) == (True, "both")
    assert git(repo, "diff", "--name-only", "main", "both") == "a\nb"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"scuot": "x"}, "unknown key 'workflows.w.scuot'. Did you mean 'scout'"),
        ({"judge": {"endpoint": "x", "modle": "y"}}, "workflows.w.judge.modle"),
        ({"judge": 3}, "Wrong value for workflows.w.judge"),
        ({"review": "nowhere"}, "review role.*nowhere"),
    ],
)
def test_a_bad_workflow_is_refused_before_any_request(table, message):
    with ScriptedModel() as model, pytest.raises(ConfigError, match=message):
        Agent(model.endpoint, workflow="w", config=Config(workflows={"w": table}))


def test_a_workflow_is_set_cleared_saved_made_the_default_and_listed(home):
    write_files(home, {"config.toml": "# Mine\n[limits]\nretries = 1\n"})
    workflow = Workflow(judge="grok", review="zai").with_role("scout", "ollama", "small")
    workflow = workflow.with_role("review", None)
    Workflow(summary="grok").save("cheap")
    workflow.save("cheap")
    Workflow.set_default("cheap")
    assert Workflow.saved() == {"cheap": workflow}
    assert "# Mine" in (home / "config.toml").read_text()
    assert summonr("workflows").stdout == "cheap (default)  scout: ollama small, judge: grok\n"
    (row,) = json.loads(summonr("workflows", "--json").stdout)
    assert row["roles"]["scout"] == {"endpoint": "ollama", "model": "small"}
    Workflow.set_default(None)
    assert Config.load().workflow is None


def test_what_cannot_be_saved_or_set_is_named():
    with pytest.raises(ConfigError, match="no role 'critic'"):
        Workflow().with_role("critic", "grok")
    with pytest.raises(ConfigError, match="no workflow 'x'"):
        Workflow.set_default("x")
    with pytest.raises(ConfigError, match="cannot be saved"):
        Workflow(judge=Endpoint(base_url="http://127.0.0.1:1", model="m")).save("x")

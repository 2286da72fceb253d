import asyncio
import json
import shlex
import shutil
import threading
import tomllib
from pathlib import Path

import pytest

from summonr import Budget, Config, ConfigError, Policy, Team, WorkspaceError
from summonr.team import Lane, Plan
from summonr.testing import fail, reply
from tests.support import eventually, git, write_files
from tests.team.support import (
    briefs,
    commit,
    files_on,
    leftovers,
    plan,
    shell,
    slug_of,
    split,
    stand_in,
    team,
    write,
)


def test_a_plan_is_split_built_side_by_side_integrated_checked_and_landed(repo, model, cast):
    together = threading.Barrier(2, timeout=30)
    cast["triage"] = [f"So:\n```json\n{split('a', 'b', integration='Join.', how_to_run='go')}\n```"]
    for slug in "ab":
        cast[slug] = [lambda _, slug=slug: (together.wait(), write(f"{slug}.txt", slug))[1]]
    cast["integration"] = [shell("cat a.txt b.txt > all.txt")]
    write_files(repo, {"draft.md": "mine", ".summonr/check.toml": 'check = "grep ab all.txt"'})
    seen = []

    result = team(model, on_event=seen.append).run("Make a and b, and join them.")

    assert (result.status, result.exit_code, result.verified) == ("done", 0, True)
    assert (result.branch, result.commit) == ("main", git(repo, "rev-parse", "HEAD"))
    assert files_on(repo, "main") == {"a.txt", "b.txt", "all.txt"}
    assert (repo / "all.txt").read_text() == "ab"
    assert "draft.md" in seen[0].text
    assert "To run it: go" in str(result)
    assert not leftovers(repo)
    lanes = [request for request in model.requests if slug_of(request) != "triage"]
    assert len({(r.system, json.dumps(r.body["tools"])) for r in lanes}) == 1
    assert result.usage.total > result.lanes[0].usage.total > 0


def test_tangled_lanes_run_as_one_agent_and_no_check_means_unverified(repo, model, cast):
    cast["triage"] = [split("a", "b").replace("b.*", "a.txt")]
    result = asyncio.run(team(model).arun("Make a and b."))
    assert [lane.slug for lane in result.lanes] == ["main"]
    assert result.ok and not result.verified
    assert "Unverified" in str(result)


def test_unusable_triage_is_sent_back_and_then_one_agent_does_it_all(repo, model, cast):
    cast["triage"] = [split("../../etc", "b")]
    result = team(model).run("Make things.")
    assert "cannot name a lane" in briefs(model, "triage")[1]
    assert result.ok and "no usable split" in str(result)
    assert files_on(repo, "main") == {"main.txt"}


def test_stray_lanes_stop_the_run_with_the_clean_work_parked_until_each_is_fixed(repo, model, cast):
    base = git(repo, "rev-parse", "main")
    cast["b"] = [write("app.js"), shell("echo b | tee b.txt app.js README.md")]
    cast["c"] = [shell("echo c | tee c.txt app.js && git add . && git commit -qm mine")]

    result = team(model).run(plan("a", "b", "c"))

    assert any("app.js is outside your lane" in request.last for request in model.requests)
    assert [lane.state for lane in result.lanes] == ["clean", "stray", "stray"]
    assert (result.status, result.exit_code) == ("blocked", 3)
    assert git(repo, "rev-parse", "main") == base
    assert files_on(repo, result.branch) == {"a.txt"}
    assert "b, c each made their own app.js" in str(result)
    assert "summonr team fix b" in str(result)

    cast["b"] = cast["c"] = []
    assert team(model).fix("b", "Leave the rest alone.").status == "blocked"
    assert "Leave the rest alone." in briefs(model, "b")[1]
    assert team(model).fix("c", "It is yours.", allow=["app.js"]).ok
    assert [(repo / name).read_text() for name in ("app.js", "README.md")] == ["c\n", "# Project\n"]
    assert files_on(repo, "main") == {"a.txt", "b.txt", "c.txt", "app.js"}
    assert len(briefs(model, "a")) == 1
    assert not leftovers(repo)


def test_hung_failed_and_idle_lanes_are_named_and_abort_keeps_their_work(repo, model, cast):
    cast["b"] = [write("b.txt"), reply("Late.", delay=60)]
    cast["c"] = [fail(400, "No such model.")]
    cast["d"] = ["I would rather not."]

    result = team(model, {"lane_idle_secs": 1.5}).run(plan("b", "c", "d"))

    assert [lane.state for lane in result.lanes] == ["hung", "failed", "failed"]
    assert all(words in str(result) for words in ("lane_idle_secs", "No such model", "rather not"))
    aborted = team().abort()
    assert aborted.status == "aborted"
    assert [files_on(repo, branch) for branch in aborted.saved] == [{"b.txt"}]
    assert team().gc() == []
    assert leftovers(repo) == set(aborted.saved)
    git(repo, "merge", "-q", *aborted.saved)
    assert team().gc() == [f"branch {aborted.saved[0]}"]


def test_a_lane_with_nothing_to_do_does_not_hold_up_the_rest_for_ever(repo, model, cast):
    cast["b"] = ["It is there already."]
    cast["c"] = [write("c.txt"), fail(400, "No such model.")]
    stuck = team(model, check="test -f a.txt").run(plan("a", "b", "c"))
    assert f"summonr team merge {stuck.id} --without b" in str(stuck)
    with pytest.raises(ConfigError, match="a is clean"):
        team().merge(without="a")
    assert team().merge(without="b").reason == "It needs your decision on c."

    result = team().merge(without=["c"])

    assert result.ok and result.verified and files_on(repo, "main") == {"a.txt"}
    assert [lane.state for lane in result.lanes] == ["clean", "dropped", "dropped"]
    assert [files_on(repo, branch) for branch in result.saved] == [{"c.txt"}]
    assert leftovers(repo) == set(result.saved)


def test_gc_reaps_the_merged_worktrees_of_a_run_whose_record_is_gone(repo, model, cast):
    cast["b"] = [write("b.txt"), fail(400, "No such model.")]
    merged, unmerged = team(model).run(plan("a", "b")).lanes
    shutil.rmtree(repo / ".git/summonr-teams")
    assert team().gc() == [f"worktree {merged.path}"]
    assert Path(unmerged.path, "b.txt").exists()


def test_odd_line_ends_and_what_setup_makes_are_no_lanes_strays(repo, model, cast):
    commit(repo, {"a.bat": "a\r\n", "other.bat": "b\r\n"})
    commit(repo, {".gitattributes": "*.bat text", ".summonr/check.toml": 'setup = "touch stamp"'})
    cast["b"] = [write("b.txt"), shell("chmod +x stamp")]

    result = team(model, approve=lambda _: True).run(plan("a", "b"))

    assert [lane.changed for lane in result.lanes] == [["a.txt"], ["b.txt", "stamp"]]
    assert team(approve=lambda _: True).merge(without="b").ok
    assert not Path(f"{repo}-worktrees").exists()


def test_a_lane_that_was_left_out_lands_its_earlier_work(repo, model, cast):
    team(model).run(plan("a", "b"), review=True)
    cast["b"] = [fail(400, "No such model.")]
    assert team(model).fix("b", "Start again.").status == "blocked"
    with pytest.raises(ConfigError, match="Earlier work of b is merged already"):
        team().merge(without="b")
    assert not files_on(repo, "main")


def test_the_integration_worker_is_told_that_a_dropped_lane_is_merged(repo, model, cast):
    cast["b"] = ["No."]
    team(model).run(plan("a", "b", integration="Connect them."))
    assert team(model).merge(without="b").ok
    assert "The user left out b." in briefs(model, "integration")[0]


def test_dropping_the_only_lane_is_no_success(repo, model, cast):
    cast["a"] = ["No."]
    team(model).run(plan("a"))
    with pytest.raises(ConfigError, match="nothing would land"):
        team().merge(without="a")
    assert team().status().status == "blocked"


def test_a_red_merge_gets_bounded_repairs_and_then_waits_for_a_person(repo, model, cast):
    cast["repair"] = ["No idea."]
    check = "test -f glue.txt || { echo no glue; exit 1; }"

    result = team(model, {"team_repairs": 1}, check=check).run(plan("a"))

    assert (result.status, result.exit_code) == ("check_failed", 2)
    assert ["no glue" in brief for brief in briefs(model, "repair")] == [True]
    assert (files_on(repo, "main"), files_on(repo, result.branch)) == (set(), {"a.txt"})
    cast["repair"] = [write("glue.txt")]
    result = team(model).fix("repair", "Make glue.txt.")
    assert result.ok and result.verified
    assert files_on(repo, "main") == {"a.txt", "glue.txt"}


def test_a_repair_that_weakens_the_tests_does_not_land_unasked(repo, model, cast):
    commit(repo, {"tests/run.sh": "! test -f a.txt\n"})
    cast["repair"] = [shell("echo true > tests/run.sh")]
    result = team(model, check="sh tests/run.sh").run(plan("a"))
    assert result.status == "tests_changed" and not (repo / "a.txt").exists()
    result = team(model).merge(allow_test_edits=True)
    assert result.ok and not result.verified


def test_review_holds_the_work_and_a_moved_branch_is_checked_again(
    repo, model, tmp_path, monkeypatch
):
    log = tmp_path / "checked"
    held = team(model, check=f"echo * >> {log}").run(plan("a"), review=True)
    assert (held.status, held.ok, files_on(repo, "main")) == ("review", True, set())
    commit(repo, {"new.txt": "x"})
    monkeypatch.delenv("SUMMONR_BASE_URL")  # Landing needs no model.
    assert team().merge().status == "done"
    assert log.read_text().splitlines() == ["README.md a.txt", "README.md a.txt new.txt"]
    with pytest.raises(ConfigError, match="none is left"):
        team().merge()


def test_a_commit_made_during_the_check_is_not_joined_unchecked(repo, model):
    move = f"cd {repo} && touch late && git add late && git commit -qm Late"
    result = team(model, {"team_repairs": 0}, check=f"! test -f late && {move}").run(plan("a"))
    assert result.status == "check_failed"
    assert files_on(repo, "main") == {"late"}


def test_a_lane_that_conflicts_with_the_moved_branch_starts_again_from_it(repo, model, cast):
    cast["a"] = [lambda _: (commit(repo, {"a.txt": "user\n"}), write("a.txt"))[1]]
    result = team(model).run(plan("a"))
    assert result.lanes[0].state == "conflict"
    cast["a"] = [shell("echo lane >> a.txt")]
    assert team(model).fix("a", "Keep both.").ok
    assert (repo / "a.txt").read_text() == "user\nlane\n"


def test_a_rewritten_branch_does_not_get_its_old_commits_back(repo, model, cast):
    commit(repo, {"secret": "x"})
    cast["a"] = [lambda _: (git(repo, "reset", "--hard", "HEAD~"), write("a.txt"))[1]]
    result = team(model).run(plan("a"))
    assert result.status == "not_landed" and files_on(repo, "main") == set()
    git(repo, *result.reason.partition("with: git ")[2].split())
    assert files_on(repo, result.branch) == {"a.txt"}


def test_landing_never_overwrites_uncommitted_work(repo, model):
    write_files(repo, {"a.txt": "mine"})
    result = team(model).run(plan("a"))
    assert (result.status, result.exit_code) == ("not_landed", 1)
    assert (repo / "a.txt").read_text() == "mine"


def test_a_remote_gets_a_branch_and_a_pull_request_once_it_accepts_the_push(
    repo, model, tmp_path, monkeypatch
):
    git(tmp_path, "clone", "-q", "--bare", repo, "remote.git")
    git(repo, "remote", "add", "origin", remote := tmp_path / "remote.git")
    write_files(remote, {"hooks/pre-receive": "#!/bin/sh\necho frozen; exit 1"})
    (remote / "hooks/pre-receive").chmod(0o755)
    gh = f'echo "$@" > {tmp_path}/gh; echo https://example.com/o/r/pull/7'
    stand_in(tmp_path, monkeypatch, "gh", gh)

    rejected = team(model).run(plan("a"))
    assert rejected.status == "not_landed" and "frozen" in rejected.reason
    (remote / "hooks/pre-receive").unlink()
    result = team().merge()

    assert result.ok and result.url == "https://example.com/o/r/pull/7"
    assert files_on(remote, result.branch) == {"a.txt"}
    assert files_on(repo, "main") == files_on(remote, "main") == set()
    assert (tmp_path / "gh").read_text().startswith(f"pr create --head={result.branch} ")


def test_git_locks_eight_lanes_start_from_a_tracking_branch(repo, model, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", repo, "remote.git")
    git(tmp_path, "clone", "-q", "remote.git", clone := tmp_path / "clone")
    config = (clone / ".git/config").read_text()
    assert team(model, workspace=clone).run(plan(*"abcdefgh"), local=True).ok
    assert len(files_on(clone, "main")) == 8
    assert (clone / ".git/config").read_text() == config
    assert git(tmp_path / "remote.git", "branch") == "* main"


def test_lockfiles_belong_to_no_lane_and_are_regenerated_before_the_declared_checks(
    repo, model, cast, tmp_path, monkeypatch
):
    scripts = {"test": "t", "build": "b", "typecheck": "c", "start": "s"}
    toml = '[project]\nname = "p"  # Kept.\ndependencies = [%s]\n'
    commit(
        repo,
        {
            "package.json": json.dumps({"scripts": scripts}),
            "package-lock.json": "old",
            "pyproject.toml": toml % "",
            "requirements.txt": "base\n",
        },
    )
    for slug in "ab":
        manifest = json.dumps({"scripts": scripts, "dependencies": {slug: f"file:{slug}"}})
        edits = {
            "package.json": manifest,
            "package-lock.json": slug,
            "pyproject.toml": toml % repr(slug),
        }
        rewrites = (f"printf %s {shlex.quote(text)} > {path}" for path, text in edits.items())
        cast[slug] = [shell("; ".join([*rewrites, f"echo {slug} >> requirements.txt"]))]
    npm = "if [ $1 = install ]; then cp package.json package-lock.json; else cmp package*; fi"
    stand_in(tmp_path, monkeypatch, "npm", npm)

    result = team(model).run(plan("a", "b"))

    assert result.ok, str(result)
    ran = [check.command for check in result.checks]
    assert ran == ["npm run typecheck", "npm run build", "npm test"]
    locked = json.loads((repo / "package-lock.json").read_text())
    assert locked["dependencies"] == {"a": "file:a", "b": "file:b"}
    assert tomllib.loads(text := (repo / "pyproject.toml").read_text())["project"] == {
        "name": "p",
        "dependencies": ["a", "b"],
    }
    assert "# Kept." in text
    assert (repo / "requirements.txt").read_text() == "base\na\nb\n"
    assert "To run it: npm run start" in str(result)


def test_missing_files_are_copied_and_set_up_but_never_committed(repo, model, cast):
    settings = 'check = "test -f .env -a -d deps"\nsetup = "mkdir deps"'
    commit(repo, {".gitignore": ".env\ndeps/\n", ".summonr/check.toml": settings})
    write_files(repo, {".env": "A=1\n"})
    cast["a"] = [shell("test -d deps && touch a.txt && git add -f . && git commit -qm All")]
    with pytest.raises(ConfigError, match="needs your approval"):
        team(model).run(plan("a"))
    assert team(model, approve=lambda _: True).run(plan("a")).verified
    assert ".env" not in git(repo, "log", "--all", "--name-only", "--format=")


def test_escape_and_shared_stash_are_refused_and_the_checkout_is_inspected(repo, model, cast):
    sneak = f"python -c \"open('{repo}/out.txt', 'w')\""
    cast["a"] = [write(repo / "a.txt"), shell("git stash"), write("a.txt"), shell(sneak)]
    result = team(model).run(plan("a"))
    assert f"team-{result.id}-a/a.txt" in model.requests[1].last
    assert "Make a commit instead" in model.requests[2].last
    assert result.status == "blocked" and "out.txt changed in your own checkout" in str(result)
    assert not (repo / "a.txt").exists()


def test_editable_install_and_shared_venv_stay_apart_from_the_users(repo, model, cast, monkeypatch):
    commit(repo, {"src/shop/__init__.py": "OK = True\n"})
    monkeypatch.setenv("PYTHONPATH", str(repo / "src"))
    prefix = "python -c 'import sys; print(sys.prefix)'"
    cast["a"] = [shell(f"echo 'OK = False' > src/shop/__init__.py; {prefix}")]
    lanes = Plan(lanes=[Lane(slug="a", instructions="Break it.", files=["src"])])
    check = "python -c 'import shop; assert shop.OK'"
    result = team(model, {"team_repairs": 0}, check=check).run(lanes)
    assert result.status == "check_failed"
    assert f"team-{result.id}-a/.venv" in model.requests[1].last


def test_lanes_share_a_budget_and_resume_with_a_new_one(repo, model):
    result = team(model, budget=Budget(tokens=10)).run(plan("a", "b"))
    assert (result.status, model.requests) == ("budget", [])
    assert team(model, budget=(budget := Budget(tokens=10**6))).resume().ok
    assert budget.spent_tokens == team().status().usage.total > 0


def test_a_second_run_is_refused_and_abort_ends_the_first(repo, model, cast):
    cast["b"] = [write("b.txt"), reply("Late.", delay=60)]

    def busy():
        runs = team().runs()
        return runs and runs[0].lanes[0].ok and runs[0].lanes[1].changed == ["b.txt"]

    async def main():
        first = asyncio.ensure_future(team(model).arun(plan("a", "b")))
        await asyncio.to_thread(eventually, busy)
        with pytest.raises(WorkspaceError, match="already running"):
            await team(model).arun(plan("c"))
        return await asyncio.to_thread(team().abort), await first

    aborted, result = asyncio.run(main())
    assert aborted.status == result.status == "aborted"
    assert [files_on(repo, branch) for branch in result.saved] == [{"a.txt"}, {"b.txt"}]
    assert leftovers(repo) == set(result.saved)


def test_edits_by_hand_in_a_stopped_lane_count_also_in_a_subfolder(repo, model, cast):
    commit(repo, {"app/keep": ""})
    cast["a"] = [shell("touch a.txt ../a.txt")]
    (lane,) = team(model, workspace=repo / "app").run(plan("a")).lanes
    assert lane.strays == ["../a.txt"]
    git(lane.path, "rm", "-q", "../a.txt")
    assert team().merge().ok
    assert files_on(repo, "main") == {"app/keep", "app/a.txt"}


def test_work_that_git_ignores_is_not_deleted_with_its_worktree(repo, model, cast):
    settings = 'setup = "mkdir deps && touch deps/x"'
    commit(repo, {".gitignore": "lib/\ndeps/\n*.o\n*.pyc\n", ".summonr/check.toml": settings})
    cast["a"] = [write("a.d/lib/util.js"), shell("touch a.txt; head -c 99999 /dev/zero > a.o")]
    limits = {"commit_file_bytes": 50_000, "team_runs_kept": 0}
    note, large = team(model, limits, approve=lambda _: True).run(plan("a")).notes
    team(None, limits).gc()
    assert large.endswith("over 50,000 bytes: a.o")
    assert note.startswith("git ignores a.d/lib, so")
    assert Path(note.partition(" is in ")[2], "a.d/lib/util.js").read_text() == "made\n"


def test_merge_lands_the_run_in_review_and_each_next_step_names_its_run(repo, model, cast):
    cast["b"] = [shell("git init -q b.d && touch b.d/x")]
    held, stuck = team(model).run(plan("a"), review=True), team(model).run(plan("b"))
    assert "b.d/ (it has a .git of its own)" in stuck.lanes[0].reason
    for run in (held, stuck):
        assert all(run.id in line for line in str(run).splitlines() if "summonr team" in line)
    assert team().merge().id == held.id and files_on(repo, "main") == {"a.txt"}


def test_a_notebook_asks_nobody_to_approve_a_workers_call(repo, model, cast, notebook):
    cast["a"] = [shell("touch a.txt")]
    result = team(model, policy=Policy(ask=["touch"]), on_event=print).run(plan("a"))
    assert result.lanes[0].state == "failed" and not notebook


@pytest.mark.parametrize("go_on", [lambda t: t.resume(), lambda t: t.fix("a", "Again.")])
def test_a_run_keeps_its_policy_until_it_is_given_another(repo, model, cast, tmp_path, go_on):
    cast["a"] = [shell("touch a.txt")]
    policy = Policy(deny=["touch"], write_roots=[tmp_path / "out"])
    assert team(model, policy=policy).run(plan("a")).lanes[0].state == "failed"
    assert go_on(team(model)).lanes[0].state == "failed"
    assert "denies `touch`" in model.requests[-1].last
    with pytest.raises(ConfigError, match="built-in workers"):
        go_on(team(vendor="codex"))
    assert go_on(team(model, policy=Policy())).ok


def test_a_plans_file_follows_the_teams_limit_and_is_no_unseen_change(repo, model):
    write_files(repo, {"plan.md": "Build it. " * 110_000, "draft.txt": ""})
    with pytest.raises(ConfigError, match="team_plan_bytes"):
        team(model).run("plan.md")
    with pytest.raises(ConfigError, match="Use those"):  # Which comes after the plan is read.
        team(None, {"team_plan_bytes": 2**21}, vendor="codex", policy=Policy()).run("plan.md")
    write_files(repo, {"plan.md": "Build it."})
    notes = team(model).run("plan.md").notes
    assert notes[0] == "The workers do not see your uncommitted changes to draft.txt."


def test_a_run_that_did_not_trust_the_project_never_does(repo, model, cast):
    commit(repo, {"AGENTS.md": "project rule"})
    cast["a"] = []
    assert not Team(model.endpoint, config=Config(trust=False)).run(plan("a")).ok
    asked = len(model.requests)
    team(model).fix("a", "Again.")
    assert len(model.requests) > asked
    assert not any("project rule" in request.system for request in model.requests)


def test_a_branch_that_a_kill_left_without_its_tree_does_not_block_the_lane(repo, model, cast):
    def strand_the_next_lane(request):
        (run,) = team().runs()
        git(repo, "branch", f"summonr-team-{run.id}-integration")
        return shell("touch a.txt")

    cast["a"], cast["integration"] = [strand_the_next_lane], [shell("touch joined")]
    lanes = [Lane(slug="a", instructions="Make it.", files=["a.txt"])]
    assert team(model).run(Plan(lanes=lanes, integration="Join.")).ok

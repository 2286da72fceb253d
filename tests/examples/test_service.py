import runpy
import shutil
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient

from summonr import Config, Session
from summonr.testing import ScriptedModel, call
from tests.support import ROOT, eventually

create_app = runpy.run_path(str(ROOT / "examples/service.py"))["create_app"]
USERS = {"token-one": "one", "token-two": "two"}
ONE, TWO = ({"Authorization": f"Bearer {token}"} for token in USERS)


def sandbox_works():
    probe = ["bwrap", "--ro-bind", "/", "/", "--unshare-all", "true"]
    on_linux = shutil.which("bwrap") and subprocess.run(probe, capture_output=True).returncode == 0
    return on_linux or sys.platform == "darwin"


pytestmark = pytest.mark.skipif(not sandbox_works(), reason="needs a sandbox")


def finished(client, user):
    eventually(lambda: client.get("/task", headers=user).json()["status"] != "running")
    return client.get("/task", headers=user).json()


def run(client, user, prompt):
    assert client.post("/task", headers=user, json={"prompt": prompt}).status_code == 202
    return finished(client, user)


def test_users_cannot_reach_each_others_files_or_sessions(tmp_path):
    root = tmp_path / "data"
    theirs = root / "one/workspace/plan.txt"
    script = [
        call("write", path="plan.txt", content="launch on Friday"),
        "Saved.",
        call("read", path=str(theirs)),
        call("search", pattern="launch", path=str(root)),
        call("write", path=str(theirs), content="never"),
        call("run_command", command=f"cat {theirs}; grep -r launch {root}; echo ran > own.txt"),
        "Nothing found.",
    ]
    with (
        ScriptedModel(script) as model,
        TestClient(create_app(root, USERS, model.endpoint)) as client,
    ):
        first, second = run(client, ONE, "Save my plan"), run(client, TWO, "Look around")
    assert [denied["tool"] for denied in second["denied"]] == ["read", "search", "write"]
    assert (first["changed"], second["changed"]) == (["plan.txt"], ["own.txt"])
    assert "Friday" not in str(model.requests[-1].body)
    assert theirs.read_text() == "launch on Friday"
    for name, result in (("one", first), ("two", second)):
        sessions = Session.list(Config(home=root / name / "home"))
        assert [session.id for session in sessions] == [result["session"]]


def test_an_approval_waits_for_its_own_user_and_blocks_nobody_else(tmp_path):
    def model_says(request):
        return call("run_command", command="rm old.txt") if request.last == "Tidy" else "Done."

    with (
        ScriptedModel(model_says) as model,
        TestClient(create_app(tmp_path, USERS, model.endpoint)) as client,
    ):
        old = tmp_path / "one/workspace/old.txt"
        old.write_text("x")
        for allow in (False, True):
            client.post("/task", headers=ONE, json={"prompt": "Tidy"})
            [approval] = eventually(lambda: client.get("/approvals", headers=ONE).json())
            url, answer = f"/approvals/{approval['id']}", {"allow": allow}
            assert approval["arguments"] == {"command": "rm old.txt"}
            assert client.get("/approvals", headers=TWO).json() == []
            assert client.post(url, headers=TWO, json=answer).status_code == 404
            assert client.post("/task", headers=ONE, json={"prompt": "x"}).status_code == 409
            assert run(client, TWO, "Hello")["status"] == "done"
            assert client.post(url, headers=ONE, json=answer).status_code == 204
            assert len(finished(client, ONE)["denied"]) == old.exists() == (not allow)
        assert client.get("/task", headers={"Authorization": "Bearer x"}).status_code == 401

import asyncio
import http.server
import json
import threading
import types

import pytest

from summonr import AuthError, ConfigError, ProviderError, aclassify, classify, rank_changes
from summonr.undo import workspace_diff
from tests.support import git, summonr, write_files

KEY = "dummy-key-0123456789"
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Who?", "criteria": {"ops": None, "web": "Pages"}},
    "urgency": {"type": "score", "instructions": "When?", "criteria": ["later", "now"]},
    "bug": {"type": "noul", "instructions": "A bug?"},
}


def answered(body):
    score = 2.8 if "DROP" in str(body["state"]) else 0.4
    choice = {"choice": "ops", "probabilities": {"ops": 0.9, "web": 0.1}, "confidence": 0.8}
    kinds = {"noul": {"noul": 0.25}, "score": {"score": score}, "choice": choice}
    return {"answers": {name: kinds[q["type"]] for name, q in body["questions"].items()}}


@pytest.fixture(autouse=True)
def server(home, monkeypatch):
    """The user's one decisions endpoint. It gives the replies in `first`, then real answers."""
    server = types.SimpleNamespace(first=[], bodies=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.bodies.append(body)
            server.last = self.path, self.headers["authorization"]
            status, reply = server.first.pop(0) if server.first else (200, answered(body))
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.005], daemon=True).start()
        (home / "config.toml").write_text(f"""
            limits = {{ retry_first_secs = 0, classify_diff_chars = 400 }}
            [endpoint.judge]
            base_url = "http://127.0.0.1:{httpd.server_port}/v1/systemone"
            wire = "decisions"
            model = "m"
            env_keys = ["JUDGE_KEY"]""")
        monkeypatch.setenv("JUDGE_KEY", KEY)
        yield server
        httpd.shutdown()


def test_each_kind_of_question_goes_to_the_whole_url_with_the_key(server):
    answers = classify({"title": "Down"}, QUESTIONS | {"bug": "A bug?"})
    assert server.bodies == [{"model": "m", "state": {"title": "Down"}, "questions": QUESTIONS}]
    assert server.last == ("/v1/systemone", f"Bearer {KEY}")
    team, urgency, bug = answers.values()
    assert (team.choice, team.confidence, urgency.score, bug.noul) == ("ops", 0.8, 0.4, 0.25)


def test_a_passing_failure_is_retried(server):
    server.first += [(503, {}), (429, {})]
    assert asyncio.run(aclassify("Down", {"q": "A bug?"}))["q"].noul == 0.25
    assert len(server.bodies) == 3


@pytest.mark.parametrize(
    ("status", "reply", "error", "message"),
    [
        (401, {"error": f"bad key {KEY}"}, AuthError, r"bad key \[key\]"),
        (200, {"error": "not a decision model"}, ProviderError, "not a decision model"),
        (501, {"error": "not a decision model"}, ProviderError, "refused the request"),
        (200, {"choices": []}, ProviderError, "not a set of answers"),
        (200, {"answers": {}}, ProviderError, "no valid choice for 'team'"),
        (200, {"answers": {"team": {"choice": "hr"}}}, ProviderError, "no valid choice"),
        (200, {"answers": {"bug": {"noul": 1.7}}}, ProviderError, "not a set of answers"),
    ],
)
def test_a_bad_reply_is_an_error_and_never_a_guess(server, status, reply, error, message):
    server.first += [(status, reply)] * 20
    with pytest.raises(error, match=message):
        classify("Down", QUESTIONS)


@pytest.mark.parametrize(
    ("state", "questions", "message"),
    [
        (" ", QUESTIONS, "state is empty"),
        (object(), QUESTIONS, "JSON-able"),
        ("x", {}, "no question"),
        ("x", ["A bug?"], "Wrong value for questions"),
        ("x", {"q": ""}, "'q' is empty"),
        ("x", {"q": {"type": "noul", "instruction": "?"}}, "Did you mean 'instructions'"),
        ("x", {"q": {"type": "bool", "instructions": "?"}}, "q.type"),
        ("x", {"q": {"type": "choice", "instructions": "?", "criteria": ["a"]}}, "map of options"),
        ("x", {"q": {"type": "score", "instructions": "?"}}, "list of levels"),
    ],
)
def test_bad_input_is_refused_before_any_request(server, state, questions, message):
    with pytest.raises(ConfigError, match=message):
        classify(state, questions)
    assert server.bodies == []


def test_only_a_decisions_endpoint_classifies(home):
    with pytest.raises(ConfigError, match="ollama cannot classify"):
        classify("x", QUESTIONS, endpoint="ollama")
    (home / "config.toml").unlink()
    with pytest.raises(ConfigError, match=r'No endpoint can classify.*wire = "decisions"'):
        classify("x", QUESTIONS)


def test_changes_are_ranked_on_all_of_their_diff_without_secrets(server, repo):
    git(repo, "mv", "README.md", "read me.md")
    long = "select 1;\n" * 100 + "DROP TABLE t;\n"
    files = {"db/z b/x.sql": long, 'é".py': f"key = '{KEY}'\n", ".env": "TOKEN=s3cr3t-v4lue-987\n"}
    write_files(repo, files)
    top, *rest = rank_changes(workspace_diff())
    assert (top.path, top.score, top.level) == ("db/z b/x.sql", 2.8, "high")
    assert {"read me.md", 'é".py'} <= {risk.path for risk in rest}
    assert KEY not in str(server.bodies) and "s3cr3t" not in str(server.bodies)


def test_the_command_asks_one_question_a_file_of_them_or_about_the_changes(server, repo):
    assert summonr("classify", "--noul", "A bug?", stdin="Down").stdout == "0.250\n"
    assert server.bodies[0]["state"] == "Down"
    (repo / "q.json").write_text(json.dumps(QUESTIONS), "utf-8-sig")
    rows = summonr("classify", "Down", "--questions", "q.json").stdout.split()
    assert rows == ["team", "ops", "urgency", "0.400", "bug", "0.250"]
    ranked = json.loads(summonr("classify", "--patch", "--json").stdout)
    assert ranked == [{"score": 0.4, "level": "none", "path": "q.json"}]
    assert "Give one of --noul" in summonr("classify", "Down").stderr

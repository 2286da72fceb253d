import io
import json
import sys
import tomllib
from functools import partial
from types import SimpleNamespace

import pexpect
import pytest

from summonr.config import Config
from summonr.endpoint import Endpoint, choose
from summonr.endpoint.auth import key_source, login_methods
from summonr.endpoint.credentials import stored_secrets
from summonr_cli.commands import login as commands
from summonr_cli.main import invoke
from tests.endpoint.auth.provider import jwt, query
from tests.support import SUMMONR, summonr

REMOTE = "https://own.example/v1"  # Only ever used with --no-check.


@pytest.fixture
def run(monkeypatch, capsys):
    def run(command, *args, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        code = invoke(getattr(commands, command), args, command)
        return SimpleNamespace(code=code, said="".join(capsys.readouterr()))

    return run


@pytest.fixture
def login(run):
    return partial(run, "login")


@pytest.fixture
def logout(run):
    return partial(run, "logout")


@pytest.fixture
def saved(home):
    return lambda: tomllib.loads((home / "config.toml").read_text())


def source(name):
    return key_source(Endpoint.named(name), Config.load())


def test_adding_a_server_picks_its_only_model(provider, saved):
    done = summonr("login", "local", "--url", provider.url)
    assert done.stdout == f"Added local: only-model at {provider.url}.\n"
    assert saved() == {"endpoint": {"local": {"base_url": provider.url, "model": "only-model"}}}


def test_several_models_need_a_choice(login, provider, home, saved):
    provider.models = ["a", "b"]
    done = login("local", "--url", provider.url)
    assert (done.code, "--model" in done.said, "a, b" in done.said) == (1, True, True)
    assert not (home / "config.toml").exists()
    login("local", "--url", provider.url, "--model", "b")
    login("local", "--url", f"{provider.url}/v2")
    assert saved()["endpoint"] == {"local": {"base_url": f"{provider.url}/v2", "model": "b"}}


def test_an_update_is_made_in_place(login, home, provider):
    text = f"# Mine\n[endpoint.local]\nbase_url = '{provider.url}'\nmodel = \"old\" # why\n"
    (home / "config.toml").write_text(text)
    assert "Updated local" in login("local", "--model", "new").said
    assert (home / "config.toml").read_text() == text.replace("old", "new")


@pytest.mark.parametrize(
    "text",
    [
        'endpoint = { a = { base_url = "http://localhost:9", model = "m" } }',
        '[endpoint]\na.base_url = "http://localhost:9"\na.model = "m"',
        '[endpoint.a]\rbase_url = "http://localhost:9"\r',
        '[endpoint.a]\nbase_url = "http://localhost:9"\n[limits]\n[endpoint.a.body]\nx = 1',
    ],
)
def test_every_way_to_write_a_table_can_be_edited(login, logout, home, saved, text):
    (home / "config.toml").write_text(text)
    before = saved()
    login("b", "--url", "http://localhost:9", "--model", "n", "--no-check")
    added = {"b": {"base_url": "http://localhost:9", "model": "n"}}
    assert saved() == before | {"endpoint": before["endpoint"] | added}
    logout("a", "--remove")
    assert saved() == before | {"endpoint": added}


def test_an_edit_that_would_scramble_the_file_is_refused(login, home):
    text = 'endpoint.a.base_url = "http://localhost:9"\nendpoint.a.model = "m"\nnotify = false'
    (home / "config.toml").write_text(text)
    done = login("b", "--url", "http://localhost:9", "--model", "n", "--no-check")
    assert (done.code, "dotted keys" in done.said) == (1, True)
    assert (home / "config.toml").read_text() == text
    assert "start with `endpoint.` to its end, under a [endpoint] header" in done.said
    advised = 'notify = false\n[endpoint]\na.base_url = "http://localhost:9"\na.model = "m"'
    (home / "config.toml").write_text(advised)
    assert login("b", "--url", "http://localhost:9", "--model", "n", "--no-check").code == 0


def test_a_server_that_wants_a_key(login, provider, home):
    provider.key = "right"
    add = partial(login, "local", "--url", provider.url)
    assert "Add --key" in add().said
    assert "rejected the key" in add("--key", stdin="wrong").said
    assert not (home / "config.toml").exists()
    assert add("--key", stdin="\ufeffright\r\n").code == 0
    assert (source("local"), stored_secrets(Config())) == ("key: file", ["right"])


@pytest.mark.parametrize(("typed", "state"), [("k\n", "key: file"), ("\n", "no key needed")])
def test_a_remote_server_is_asked_about_its_key(login, typed, state):
    login("own", "--url", REMOTE, "--model", "m", "--no-check", stdin=typed)
    assert source("own") == state


def test_moving_a_server_leaves_its_key_behind(login, provider):
    login("own", "--url", REMOTE, "--model", "m", "--no-check", stdin="k\n")
    assert login("own", "--url", provider.url).code == 0
    assert [request.headers["authorization"] for request in provider.requests] == [None]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["openai", "--url", REMOTE], "built-in"),
        (["zai-cn", "--url", REMOTE], "built-in"),
        (["openai", "--model", "m"], "--model needs --default"),
        (["opnai"], "Did you mean 'openai'"),
        (["zzzz"], "summonr login zzzz --url URL"),
        (["zzzz", "--model", "m"], "summonr login zzzz --url URL"),
        (["copilot", "--key"], "only signs in"),
        (["claude", "--key"], "only signs in"),
        (["own", "--url", "localhost:8080"], "http or https"),
        (["my server", "--url", REMOTE], "cannot name"),
        (["--url", REMOTE], "Name the endpoint"),
        (["groq"], "No key was given"),
    ],
)
def test_refusals_change_nothing(login, home, args, said):
    done = login(*args)
    assert (done.code, said in done.said) == (1, True), done.said
    assert not list(home.glob("*.toml"))


def test_a_key_is_checked_and_a_rejected_one_replaces_nothing(login, provider, home):
    provider.key = "right"
    (home / "config.toml").write_text(f'[endpoint.own]\nbase_url = "{provider.url}"')
    assert login("own", "--key", stdin="right").code == 0
    assert login("own", "--key", stdin="wrong").code == 1
    assert stored_secrets(Config()) == ["right"]
    provider.script["/models"] = [(503, b"")]
    assert "could not be checked" in login("own", "--key", stdin="unsure").said
    assert stored_secrets(Config()) == ["unsure"]


def test_the_key_prompt_does_not_echo():
    child = pexpect.spawn(SUMMONR, ["login", "groq", "--no-check"], encoding="utf-8")
    with child:
        child.expect("API key for groq: ")
        child.sendline("sk-typed")
        child.expect(pexpect.EOF)
    assert "Stored the key" in child.before
    assert "sk-typed" not in child.before
    assert stored_secrets(Config()) == ["sk-typed"]


def test_a_key_is_stored_on_the_route_that_the_name_runs(login, home):
    (home / "config.toml").write_text('[provider.zai]\nregion = "cn"\naccess = "plan"')
    login("zai", "--no-check", stdin="k")
    assert (source("zai-cn"), source("zai-intl")) == ("key: file", None)


def test_an_endpoint_that_needs_no_key_says_so(login, logout, home):
    assert "needs no key, and has no model" in login("ollama").said
    (home / "config.toml").write_text('[endpoint.ollama]\nmodel = "m"')
    assert login("ollama").said == "ollama needs no key, and is ready.\n"
    assert logout("ollama").said == "Nothing was stored for ollama.\n"


def test_claude_code_keeps_its_own_sign_in(login, home):
    (home / "config.toml").write_text('[endpoint.claude]\nbase_url = "no-such-program"')
    said = login("claude").said
    assert ("claude auth login" in said, "no-such-program is missing" in said) == (True, True)


def test_a_row_with_both_asks_which_and_a_key_signs_it_out(login, plan, provider):
    plan(label="Plan Plus", row={"env_keys": ["PLAN_KEY"]})
    assert "sk-piped" not in login("plan", stdin="sk-piped\n").said
    said = login("plan", stdin="1\n").said
    assert ("Plan Plus" in said, "AB-12" in said, source("plan")) == (True, True, "signed in")
    assert "Signed out of plan" in login("plan", stdin="2\nfirst\n").said
    assert "Plan Plus" not in login("plan", "--key", stdin="second\n").said
    assert stored_secrets(Config()) == ["second"]


def test_a_code_is_pasted_on_stdin(login, plan):
    plan("authorization_code", redirect_uri="https://provider.example/code")
    assert "Signed in to plan." in login("plan", stdin="the-code\n").said


def test_logout_says_what_went_and_what_applies_next(login, logout, plan, monkeypatch):
    plan(row={"env_keys": ["PLAN_KEY"]})
    monkeypatch.setenv("PLAN_KEY", "exported")
    assert "comes first (key: PLAN_KEY)" in login("plan", "--key", stdin="k").said
    login("plan", stdin="1")
    assert logout("plan").said.splitlines() == [
        "Signed out of plan.",
        "Removed the stored key for plan.",
        "plan now uses key: PLAN_KEY.",
    ]
    monkeypatch.delenv("PLAN_KEY")
    assert logout("plan").said.startswith("Nothing was stored for plan.\nplan has no key now.")


def test_default_logs_in_only_when_it_must(login, plan, provider, saved, monkeypatch):
    plan()
    login("plan", "--default")
    login("plan", "--default")
    assert (provider.issued, saved()["default"], saved()["default_model"]) == (1, "plan", "m")
    login("plan", "--model", "next")
    assert choose(None, Config.load()).endpoint.model == "next"
    monkeypatch.setenv("GROQ_API_KEY", "k")
    assert login("groq", "--default", "--model", "big").code == 0
    choice = choose(None, Config.load())
    assert (choice.endpoint.name, choice.endpoint.model, choice.rule) == ("groq", "big", "default")


def test_remove_deletes_the_endpoint_its_key_and_what_names_it(logout, home, saved):
    (home / "config.toml").write_text(
        f'default = "own"\ndefault_model = "m"\n\n[endpoint.own]\nbase_url = "{REMOTE}"\n'
        'api_key = "k"\n\n# About groq\n[endpoint.groq]\nfallback = ["own", "grok"]\n'
    )
    assert "Removed the stored key for own" in logout("own", "--remove").said
    assert saved() == {"endpoint": {"groq": {"fallback": ["grok"]}}}
    assert "# About groq\n[endpoint.groq]" in (home / "config.toml").read_text()
    assert stored_secrets(Config()) == []
    assert "built in" in logout("groq", "--remove").said
    assert "no endpoint 'own'" in logout("own", "--remove").said


def test_login_alone_lists_each_endpoint_with_its_state_and_label(login, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "k")
    rows = {row["name"]: row for row in json.loads(login("--json").said)}
    assert (rows["groq"]["state"], rows["ollama"]["state"]) == ("key: GROQ_API_KEY", "needs model")
    assert list(rows).index("groq") < list(rows).index("together")
    lines = zip(login().said.splitlines(), rows.values(), strict=True)
    assert len({len(line.removesuffix(row["label"])) for line, row in lines}) == 1


@pytest.mark.parametrize("command", ["login", "logout"])
def test_help_after_a_name(run, command):
    assert run(command, "openai", "--help").said.startswith(f"Usage: {command}")


def test_the_built_in_sign_ins():
    methods = [login_methods(Endpoint.named(name)) for name in ("openai", "grok", "copilot")]
    assert methods == [("sign_in", "key"), ("sign_in", "key"), ("sign_in",)]


@pytest.mark.parametrize("granted", [True, False])
def test_chatgpt_registers_summonr_and_must_grant_usage(
    login, provider, home, monkeypatch, granted
):
    monkeypatch.setattr(commands, "show_page", partial(provider.approve, client_id="issued"))
    (home / "config.toml").write_text(f'endpoint.openai.auth.token_url = "{provider.url}/token"')
    scope = "openid chatgpt.tokens.use.direct" if granted else "openid"
    provider.extra = {"access_token": jwt({}), "scope": scope}
    login("openai", stdin="1")
    asked, sent = query(provider.shown[0][0]), provider.requests[0].params
    assert (asked["client_id"], sent["client_id"]) == ("dynamic_agent_client", "issued")
    assert asked["resource"] == sent["resource"] == "https://api.openai.com/v1"
    assert asked["ext_agent_host_id"] == (home / "host-id").read_text().strip()
    assert asked["agent_name_hint"] == "summonr"
    assert source("openai") == ("signed in" if granted else None)

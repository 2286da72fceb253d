"""`/model`, `/effort`, `/login` and `/workflow`."""

import json
import re
import tomllib

import pytest

from summonr.testing import ScriptedModel
from tests.endpoint.auth.conftest import provider  # noqa: F401
from tests.endpoint.auth.provider import query
from tests.interface.terminal import DOWN, ENTER, ESC, POINTER, READY, RIGHT, TAB


@pytest.fixture
def other(model, settings):
    with ScriptedModel(model="listed") as other:
        settings(f'{model.table}[endpoint.other]\nbase_url = "{other.url}"\nmodel = "second"\n')
        yield other


def saved(home):
    return tomllib.loads((home / "config.toml").read_text())


def test_model_and_effort(start, model, other, home):
    other.add("From the other.")
    model.add("From the first.")
    t = start("local")
    t.enter("/model", "current", "$2 / $10", "second", "listed")
    t.press("list")
    t.until(lambda: "second" not in t.visible)
    t.press("\x1bd")
    t.see("listed (default)")
    assert (saved(home)["default"], saved(home)["default_model"]) == ("other", "listed")
    t.press("\x1bd")
    t.until(lambda: "(default)" not in t.visible)
    assert "default" not in saved(home)
    t.click("listed", "Now on other · listed")
    assert json.loads((home / "recent.json").read_text())["seat"]["model"] == "listed"

    t.enter("/effort", "Reasoning effort")
    t.enter("low", "effort low")
    t.press(TAB, "effort medium")
    t.do("Hello", "From the other.")
    assert other.requests[0].body["model"] == "listed"
    assert other.requests[0].body["reasoning_effort"] == "medium"
    t.refused("/effort most", "no effort 'most'")
    t.refused("/model groq any", "groq has no key. Run /login groq.")
    assert "effort" not in t.do("/model local", "Now on local")
    t.do("/effort high", "effort high")
    t.do("Hello", "From the first.")
    assert "(given)" not in t.do("/new", "local · scripted")
    start("other").see("effort medium")


def test_the_header_keeps_its_rule_and_a_new_session_takes_the_default_workflow(
    start, model, settings
):
    settings(f'default = "gone"\n{model.table}[workflows.w]\nscout = "local"\n')
    model.add("Hi.")
    t = start()
    t.see("(first set up)", "Skipped the default endpoint 'gone'")
    assert "Skipped" not in t.do("Hello", "Hi.")
    t.do("/workflow default w", "New sessions")
    t.do("/new", "local · scripted (first set up)")
    assert re.search("scout +local", t.do("/workflow show", "scout"))


def test_workflow_verbs_and_card(start, model, other, home):
    t = start("local", size=(50, 160))
    t.do("/workflow list", "No workflow is saved")
    t.do("/workflow set scout other listed", "other listed")
    t.do("/workflow save cheap", "[workflows.cheap]")
    t.do("/workflow default cheap", "New sessions")
    t.do("/workflow list", "cheap  default  scout: other listed")
    assert "other" not in t.do("/workflow clear scout", "scout")
    t.do("/workflow cheap", "other listed")
    assert "other" not in t.do("/workflow off", "scout")
    t.do("/new", "new session")
    assert "other" not in t.do("/workflow show", "scout")
    t.refused("/workflow set judge nowhere", "nowhere")

    t.enter("/workflow", "apply cheap")
    t.click("apply cheap", "Use no workflow")
    t.enter("implement", "The model for the implement role")
    t.enter("second", "other second", "Use no workflow")
    t.enter("clear", "Clear")
    t.enter("scout", "Use no workflow")
    t.enter("save", "A name for the workflow")
    t.enter("mine", "apply mine")
    t.enter("default", "Default")
    t.enter("mine", "apply mine")
    t.press(ESC, READY)
    assert saved(home)["workflow"] == "mine"
    assert saved(home)["workflows"]["mine"] == {
        "implement": {"endpoint": "other", "model": "second"}
    }
    other.add("By the role.")
    t.do("Hello", "By the role.")


def test_a_first_start_offers_login_and_adds_a_server(start, settings, home):
    with ScriptedModel(["Welcome."]) as server:
        t = start()
        t.see("No endpoint is set up yet")
        t.refused("Hello", "error: No endpoint")
        t.enter("/login", "Set up an endpoint")
        t.press(
            "zai",
            f"{POINTER} zai",
            "zai-intl",
            "[ coding plan ] [ API key ]",
            "[ international ] [ China ]",
        )
        t.click("[ China ]", "zai-cn ")
        t.press(RIGHT, "zai-cn-api")
        assert saved(home)["provider"]["zai"] == {"region": "cn", "access": "api"}
        assert t.cell("[ API key ]").reverse and not t.cell("[ coding plan ]").reverse
        t.press(ESC, READY)
        t.enter("/login zai-intl", "API key for zai-intl")
        t.press(ESC, READY)
        assert saved(home)["provider"]["zai"] == {"region": "intl", "access": "plan"}

        t.enter("/login", "Set up an endpoint")
        t.enter("your own", "A name for the server")
        t.press(ENTER, "Its URL")
        t.enter(server.url, "The model")
        t.press(ENTER, "Now on local · scripted")
        t.do("Hello", "Welcome.")
    assert start("anthropic-api", ready="error:").ended() == 1


def test_login_by_key_and_by_sign_in(start, settings, provider, home):  # noqa: F811
    provider.key = "right-key-0123456789"
    settings(
        f'[endpoint.plan]\nbase_url = "{provider.url}/v1"\nmodel = "m"\nenv_keys = ["PLAN_KEY"]\n'
        f'[endpoint.plan.auth]\ngrant = "device_code"\nclient_id = "app"\nlabel = "Pro"\n'
        f'token_url = "{provider.url}/token"\ndevice_url = "{provider.url}/device"\n'
    )
    t = start()
    t.enter("/login plan", "Sign in with Pro", "Enter an API key")
    t.press(DOWN + ENTER, "API key for plan")
    t.enter("wrong-key", "rejected the key")
    t.until(lambda: t.draft == "/login plan")
    t.press(ENTER, "Sign in with Pro")
    t.click("Enter an API key", "API key for plan")
    t.press(provider.key, "•" * 20)
    t.press(ENTER, "Stored the key", "Now on plan")
    assert provider.key in (home / "credentials.toml").read_text() and "-key" not in t.raw

    t.enter("/login plan", "Keep what it has (key: file)")
    t.click("Sign in with Pro", "AB-12", "/activate", "Signed in to plan.")
    assert "access-1" in (home / "credentials.toml").read_text()


def test_login_by_browser_and_by_pasting_the_code(start, settings, provider, home):  # noqa: F811
    def endpoint(name, redirect):
        return (
            f'[endpoint.{name}]\nbase_url = "{provider.url}/v1"\nmodel = "m"\n'
            f'[endpoint.{name}.auth]\ngrant = "authorization_code"\nclient_id = "app"\n'
            f'token_url = "{provider.url}/token"\nauthorize_url = "{provider.url}/authorize"\n'
            f'redirect_uri = "{redirect}"\n'
        )

    def page():
        return re.findall(r"http://\S+/authorize\?[^\s\x1b]+", t.raw)[-1]

    elsewhere = provider.url.replace("http", "https")
    settings(endpoint("port", "http://127.0.0.1:0/back") + endpoint("pasted", elsewhere))
    t = start(size=(50, 160))
    t.enter("/login port", "Waiting for the sign-in", "state=")
    t.press(ESC, "Interrupted.")
    t.until(lambda: "Waiting" not in t.visible)
    t.enter("/login port", "Waiting for the sign-in")
    t.until(lambda: t.text.count("/authorize?") == 2)
    provider.approve(page(), None)
    t.see("Signed in to port.", "Now on port")

    t.enter("/login pasted", "Paste the code")
    t.press(ESC, "no code was given")
    t.until(lambda: t.draft == "/login pasted")
    t.press(ENTER, "Paste the code")
    provider.approve(page(), None)
    t.enter(f"the-code#{query(page())['state']}", "Signed in to pasted.", "Now on pasted")
    assert "access-2" in (home / "credentials.toml").read_text() and "the-code" not in t.raw

import asyncio
import json
import sys

import pytest

from summonr import Config, ConfigError, Endpoint
from summonr.endpoint import browse, choose, remember
from tests.support import summonr

TWO = {"data": [{"id": "a"}, {"id": "b"}]}


def probe(url, **settings):
    return asyncio.run(browse.probe(Endpoint(name="x", base_url=url, **settings), Config()))


def status(name, config):
    return next(row for row in browse.statuses(config) if row.name == name)


@pytest.mark.parametrize(
    ("wire", "path", "page", "header"),
    [
        ("chat", "/v1/models", TWO, "authorization"),
        ("chat", "/v1/models", TWO["data"], "authorization"),
        ("anthropic", "/v1/models?limit=1000", TWO, "x-api-key"),
        (
            "gemini",
            "/v1/models?pageSize=1000",
            {
                "models": [
                    {"name": "models/a"},
                    {"name": "models/b", "supportedGenerationMethods": ["generateContent"]},
                    {"name": "models/c", "supportedGenerationMethods": ["embedContent"]},
                ]
            },
            "x-goog-api-key",
        ),
    ],
)
def test_each_wire_lists_its_models(server, wire, path, page, header):
    server.pages[path] = page
    assert probe(f"{server.url}/v1", wire=wire, api_key="k").models == ("a", "b")
    assert server.seen[0].headers[header].endswith("k")


@pytest.mark.parametrize(
    ("page", "failure"),
    [
        ((401, {}, {}), "key rejected"),
        ((400, {"error": {"message": "API key not valid."}}, {}), "key rejected"),
        ((429, {}, {}), "rate limited"),
        ((500, {}, {}), "error"),
        ((302, {}, {"location": "/elsewhere"}), "error"),
        (b"<html>", "error"),
        ({"status": "ok"}, "error"),
        ({"data": None}, None),
    ],
)
def test_a_failed_listing_has_a_kind_and_a_next_step(server, page, failure):
    server.pages["/models"] = page
    found = probe(server.url)
    assert (found.failure, bool(found.detail), found.models) == (failure, bool(failure), ())
    assert len(server.seen) == 1


def test_models_url_gets_the_key_only_on_the_endpoints_own_host(server):
    server.pages["/v1/models"] = TWO
    settings = {"models_url": f"{server.url}/v1/models", "api_key": "k"}
    assert probe(server.url, **settings).models == probe("http://a.example", **settings).models
    assert [request.headers["authorization"] for request in server.seen] == ["Bearer k", None]


def test_claude_code_is_looked_for_and_never_started(tmp_path):
    program = tmp_path / "claude"
    assert "is missing" in probe(str(program), wire="claude-code").detail
    program.write_text(f"#!{sys.executable}\nopen('started', 'w')")
    program.chmod(0o755)
    assert probe(str(program), wire="claude-code").failure is None
    assert not (tmp_path / "project/started").exists()


def test_claude_code_offers_the_catalogs_models_until_it_has_named_its_own():
    assert "claude-opus-5-5" in [model.id for model in browse.models("claude", Config())]
    browse.save_listing(Endpoint.named("claude"), ["default", "opus"], Config())
    assert [model.id for model in browse.models("claude", Config())] == ["default", "opus"]


def test_a_picker_gets_names_windows_and_prices_without_the_network():
    first = browse.models("anthropic", Config())[0]
    assert (first.id, first.name, first.window) == ("claude-opus-5-5", "Claude Opus 5.5", 10**6)
    assert first.price == Endpoint.named("anthropic").price


def test_a_listing_is_asked_for_again_only_when_stale_or_moved(server):
    server.pages["/models"] = server.pages["/v2/models"] = TWO
    tables = {"mine": {"base_url": server.url}}
    fresh = Config(endpoint=tables)
    stale = Config(endpoint=tables, limits={"models_listing_secs": 0})
    moved = Config(endpoint={"mine": {"base_url": f"{server.url}/v2"}})
    for config, requests in [(fresh, 1), (fresh, 1), (stale, 2), (moved, 3)]:
        assert asyncio.run(browse.refresh_models("mine", config)).models == ("a", "b")
        assert len(server.seen) == requests
        assert status("mine", config).stale == (config is stale)


def test_each_provider_is_listed_once_with_those_set_up_first_in_their_group(
    monkeypatch, configure
):
    monkeypatch.setenv("GROQ_API_KEY", "k")
    monkeypatch.setenv("GLM_API_KEY", "k")
    listed = browse.providers(configure('endpoint.claude.base_url = "/opt/claude"'))
    found = {provider.name: provider for provider in listed}
    assert len(listed) == len(found) == 29
    assert (listed[0].name, listed[0].route.name) == ("zai", "zai-cn")
    assert next(p.name for p in listed if p.route.group == "api") == "groq"
    assert [route.access for route in found["anthropic"].routes] == ["plan", "api"]
    states = [found[name].route.state for name in ("groq", "grok", "ollama")]
    assert states == ["key: GROQ_API_KEY", "not set up", "needs model"]


def test_the_default_is_set_and_cleared_with_comments_kept(configure, home):
    config = configure('# Mine\n[endpoint.a]\nbase_url = "http://localhost:0"\nmodel = "m"\n')
    remember(Endpoint.named("a"), config)
    browse.set_default("ollama", config, model="q")
    choice = choose(None, Config.load())
    assert (choice.endpoint.name, choice.endpoint.model, choice.rule) == ("ollama", "q", "default")
    assert status("ollama", Config.load()).set_up
    browse.set_default(None, config)
    assert (Config.load().default, Config.load().default_model) == (None, None)
    assert "# Mine" in (home / "config.toml").read_text()
    with pytest.raises(ConfigError, match="Did you mean 'ollama'"):
        browse.set_default("olama", config)


@pytest.mark.parametrize("text", ["", '[provider.kimi]\nregion = "cn"\n', "provider.zai = {}\n"])
def test_a_saved_route_is_what_its_provider_runs(configure, text):
    browse.save_route("zai-cn", configure(text))
    assert Config.load().provider["zai"] == {"region": "cn", "access": "plan"}
    assert Endpoint.named("zai").name == "zai-cn"
    with pytest.raises(ConfigError, match="not one of a provider's routes"):
        browse.save_route("grok", Config.load())


def test_with_nothing_set_up_the_command_lists_everything_in_columns():
    done = summonr("endpoints")
    lines = {line.split()[0]: line for line in done.stdout.splitlines()}
    assert len(lines) == 42
    assert lines["ollama"].split()[1:] == ["needs", "model", "http://127.0.0.1:11434/v1"]
    assert lines["ollama"].index("needs") == lines["volcengine-plan"].index("not set up")
    assert "summonr login NAME" in done.stderr


def test_a_plain_listing_asks_only_an_added_server_and_only_once(configure, server, monkeypatch):
    server.pages["/models"] = TWO
    monkeypatch.setenv("SUMMONR_MODELS_URL", f"{server.url}/api.json")
    monkeypatch.setenv("XAI_API_KEY", "k")
    configure(f'endpoint.mine = {{ base_url = "{server.url}", model = "a" }}')
    assert [" ".join(line.split()) for line in summonr("endpoints").stdout.splitlines()] == [
        f"mine no key needed 2 models a @ {server.url}",
        "grok key: XAI_API_KEY grok-4.7 @ https://api.x.ai/v1",
    ]
    rows = json.loads(summonr("endpoints", "--all", "--json").stdout)
    assert (len(rows), rows[0]["models"], rows[0]["state"]) == (43, 2, "no key needed")
    assert [request.path for request in server.seen] == ["/models"]


def test_check_asks_each_endpoint_and_fetches_the_catalog(configure, server, stopped, monkeypatch):
    server.pages |= {"/a/models": TWO, "/b/models": (401, {}, {})}
    monkeypatch.setenv("SUMMONR_MODELS_URL", f"{server.url}/api.json")
    configure(f"""
        endpoint.a.base_url = "{server.url}/a"
        endpoint.b.base_url = "{server.url.replace("//", "//me:SECRET@")}/b"
        endpoint.ollama.base_url = "{stopped}"
    """)
    done = summonr("endpoints", "--check")
    a, b, ollama = done.stdout.splitlines()
    assert "2 models" in a
    assert "key rejected" in b
    assert "offline" in ollama
    assert "ollama serve" in ollama
    assert "SECRET" not in done.stdout + done.stderr
    assert "catalog was not updated: its server answered 404" in done.stderr

import re
import tomllib

import pytest

from summonr import Agent, Config, ConfigError, Endpoint
from summonr.endpoint import (
    choose,
    endpoint_names,
    presets,
    provider_keys,
    thinking,
    uses_apply_patch,
)
from summonr.endpoint.auth import save_key
from summonr.endpoint.auth.store import Entry, Token, change
from summonr.testing import ScriptedModel, call
from tests.support import ROOT

PROVIDERS = """anthropic openai gemini grok deepseek zai alibaba kimi minimax tencent-plan
volcengine-plan copilot openrouter together groq cerebras mistral muse opencode fireworks deepinfra
siliconflow nvidia huggingface cohere ollama lmstudio ollama-cloud"""
NO_MODEL = """together groq cerebras mistral fireworks deepinfra nvidia huggingface siliconflow-intl
siliconflow-cn ollama-cloud ollama lmstudio"""
ROWS = tomllib.loads(presets.FILE.read_text("utf-8"))["preset"]
ROUTES = [row["name"] for row in ROWS if "off" not in row]


def test_every_provider_and_route_has_a_name_and_builds():
    assert set(endpoint_names(Config())) == {*PROVIDERS.split(), *ROUTES}
    assert len(set(ROUTES)) == len(ROUTES)
    assert not {row.get("provider") for row in ROWS} & set(ROUTES)
    assert {name for name in ROUTES if not Endpoint.named(name).model} == set(NO_MODEL.split())


def test_the_docs_give_each_routes_model_and_variables():
    page = (ROOT / "docs/models.md").read_text("utf-8")
    table = page.partition("| Provider | Route |")[2].partition("\n\n")[0].splitlines()[2:]
    rows = [[re.findall("`(.+?)`", cell) for cell in line.split("|")[1:]] for line in table]
    told = {(route or provider)[0]: (model, keys) for provider, route, _, model, keys, _ in rows}
    assert list(told) == ROUTES
    for endpoint in (e for e in map(Endpoint.named, ROUTES) if not e.embedded):
        assert told[endpoint.name] == (endpoint.model.split(), list(endpoint.env_keys))


def test_every_key_variable_is_withheld(configure):
    config = configure('[endpoint.a]\nbase_url = "http://a.example"\nenv_keys = ["MINE"]')
    built_in = {key for row in ROWS for key in row.get("env_keys", ())}
    assert provider_keys(config) == built_in | {"MINE", "SUMMONR_API_KEY"}


def test_a_preset_that_cannot_be_honoured_fails_by_name(monkeypatch):
    row = 'name = "odd"\nlabel = "Odd"\nbase_url = "https://odd.example"\nwire = "soap"'
    monkeypatch.setattr(presets, "_rows", lambda: [row])
    with pytest.raises(ConfigError, match=r"presets\.toml.*endpoint\.odd\.wire"):
        Endpoint.named("odd")


def test_every_metered_default_has_a_window_and_a_price_and_no_plan_has_one():
    endpoints = [e for e in map(Endpoint.named, ROUTES) if e.model]
    assert [e.name for e in endpoints if not e.plan and not e.context_window] == []
    assert [e.name for e in endpoints if not e.plan and not e.price] == []
    assert [e.name for e in endpoints if e.plan and e.price] == []


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("zai-intl", "ZAI_CODING_API_KEY ZAI_API_KEY ZHIPU_API_KEY"),
        ("zai-cn", "ZAI_CODING_CN_API_KEY GLM_CODING_API_KEY GLM_API_KEY"),
        ("zai-api", "ZAI_API_KEY"),
        ("zai-cn-api", "GLM_API_KEY"),
        ("minimax-plan", "MINIMAX_API_KEY"),
        ("minimax-cn-plan", "MINIMAX_CN_API_KEY"),
        ("siliconflow-cn", "SILICONFLOW_CN_API_KEY"),
        ("kimi", "KIMI_CODING_API_KEY KIMI_API_KEY"),
        ("go", "OPENCODE_GO_API_KEY"),
        ("copilot", ""),
    ],
)
def test_a_route_reads_only_its_own_variables(name, keys):
    assert Endpoint.named(name).env_keys == tuple(keys.split())


def test_every_route_runs_a_call_on_its_wire_with_its_cache_hint(workspace):
    (workspace / "a").write_text("hello")
    with ScriptedModel() as model:
        for name in (name for name in ROUTES if "://" in Endpoint.named(name).base_url):
            model.add(call("read", path="a"), "Done.")
            preset = Endpoint.named(name)
            table = {"base_url": model.url, "model": preset.model or "m"}
            result = Agent(name, config=Config(endpoint={name: table})).run("Read a")
            sent, id = model.requests[-1], result.session.id
            assert result.text == "Done." and "hello" in str(sent.body), name
            assert sent.body.get("prompt_cache_key") == (id if preset.cache_key else None), name
            assert not preset.session_header or sent.headers[preset.session_header] == id, name


def test_each_host_gets_its_own_cache_hint():
    all_ = [Endpoint.named(name) for name in ROUTES]
    assert {e.name for e in all_ if e.cache_key} >= {"openai", "grok", "mistral", "deepseek"}
    assert {e.name for e in all_ if e.cache_marks} == {"dashscope", "dashscope-cn"}
    assert {e.name: e.session_header for e in all_ if e.session_header} == {
        "openrouter": "x-session-id",
        "fireworks": "x-session-affinity",
        "grok": "x-grok-conv-id",
        "opencode-zen": "x-opencode-session",
        "go": "x-opencode-session",
    }


@pytest.mark.parametrize(
    ("model", "patches"),
    [("gpt-5.5", 1), ("openai/gpt-6-astra", 1), ("codex-mini", 1), ("gpt-4o", 0), ("k3", 0)],
)
def test_only_openais_coding_models_get_apply_patch(model, patches):
    assert uses_apply_patch(Endpoint(base_url="http://a.example", model=model)) == patches


def test_copilot_speaks_responses_to_codex_models_only():
    codex = Endpoint.named("copilot")
    assert codex.wire == "responses"
    assert choose(codex, Config(), model="claude-sonnet-5").endpoint.wire == "chat"


def test_a_sign_in_has_its_own_default_model_and_no_price(configure):
    token = Token("access", "https://auth.openai.com")
    change(Config(), "openai", lambda _: Entry("https://api.openai.com", token=token))
    plan = Endpoint.named("openai")
    assert (plan.model, plan.price) == ("gpt-6.1-sol", None)
    assert Endpoint.named("openai", configure('endpoint.openai.model = "mine"')).model == "mine"


def test_perplexity_is_off_and_says_why():
    with pytest.raises(ConfigError, match="perplexity is off: its chat API cannot call"):
        Endpoint.named("perplexity")


@pytest.mark.parametrize(
    ("name", "choice", "variable", "route"),
    [
        ("zai", "", "", "zai-intl"),
        ("zai", "", "GLM_API_KEY", "zai-cn"),
        ("zai", 'region = "cn"\naccess = "api"', "ZAI_API_KEY", "zai-cn-api"),
        ("zai", 'access = "api"', "GLM_API_KEY", "zai-cn-api"),
        ("anthropic", "", "", "anthropic-api"),
        ("anthropic", 'access = "plan"', "ANTHROPIC_API_KEY", "claude"),
    ],
)
def test_a_provider_runs_the_saved_route_else_one_with_a_key_else_its_first(
    configure, monkeypatch, name, choice, variable, route
):
    monkeypatch.setenv(variable or "UNUSED", "k")
    assert Endpoint.named(name, configure(f"[provider.{name}]\n{choice}")).name == route


def test_a_key_in_the_config_or_the_store_picks_the_route(configure):
    assert Endpoint.named("kimi", configure('endpoint.kimi-intl.api_key = "k"')).name == "kimi-intl"
    save_key(Endpoint.named("go"), configure(), "k", check=False)
    assert Endpoint.named("opencode").name == "go"


def test_a_route_name_ignores_the_providers_choice(configure):
    config = configure('provider.anthropic.access = "plan"')
    assert Endpoint.named("anthropic-api", config).wire == "anthropic"


def test_a_providers_table_lies_under_its_routes_table(configure):
    configure("""
        endpoint.zai = { model = "a", max_tokens = 7, headers.x-a = "1" }
        endpoint.zai-cn = { model = "b", wire = "anthropic", headers.x-b = "2" }""")
    intl, cn = Endpoint.named("zai"), Endpoint.named("zai-cn")
    assert (intl.model, intl.wire, cn.model, cn.wire) == ("a", "chat", "b", "anthropic")
    assert (cn.max_tokens, cn.headers) == (7, {"x-a": "1", "x-b": "2"})


def test_an_overlay_can_change_one_key_of_a_sign_in_or_switch_a_habit_off(configure):
    configure('endpoint.grok = { auth.client_id = "mine", cache_key = false }')
    grok = Endpoint.named("grok")
    assert (grok.auth.client_id, grok.auth.grant, grok.cache_key) == ("mine", "device_code", False)


def test_a_table_with_a_url_wins_over_a_provider_and_leaves_its_routes_alone(configure):
    configure('endpoint.anthropic = { base_url = "http://a.example/v1", model = "m" }')
    mine = Endpoint.named("anthropic")
    assert (mine.host, mine.wire, mine.env_keys) == ("a.example", "chat", ())
    assert Endpoint.named("anthropic-api").model == "claude-opus-5-5"


@pytest.mark.parametrize("name", ["openai", "copilot", "zai-cn", "perplexity"])
def test_a_route_moved_to_another_host_takes_no_credential_with_it(configure, name):
    configure(f'endpoint.zai.api_key = "k"\nendpoint.{name}.base_url = "https://proxy.example/v1"')
    moved = Endpoint.named(name)
    assert moved.model
    assert not any((moved.env_keys, moved.auth, moved.api_key, moved.headers, moved.models_url))


def test_a_local_server_moved_to_another_machine_still_needs_no_key(configure):
    config = configure('endpoint.ollama = { base_url = "http://gpu.example/v1", model = "m" }')
    assert choose(None, config).endpoint.name == "ollama"


def test_base_url_names_another_claude_program(configure):
    claude = Endpoint.named("claude", configure('endpoint.claude.base_url = "/opt/my claude"'))
    assert (claude.wire, claude.base_url) == ("claude-code", "/opt/my claude")


def test_a_built_in_host_keeps_its_habits_but_not_its_keys_under_another_name():
    mine = Endpoint(base_url="https://api.deepseek.com", model="deepseek-flash", effort="none")
    mine = choose(mine, Config()).endpoint
    assert (thinking(mine).off, mine.env_keys) == ("disabled", ())
    assert mine.price == Endpoint.named("deepseek").price
    lookalike = Endpoint(base_url="https://api.deepseek.com.example", model="deepseek-flash")
    assert choose(lookalike, Config()).endpoint.price is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('endpoint.a.baseurl = "http://a"', "'endpoint.a.baseurl'. Did you mean 'base_url'"),
        ('endpoint.grook.model = "m"', "needs a base_url.*Did you mean 'grok'"),
        ('endpoint.a.base_url = "a.example"', "'a' has a base_url that is not an http"),
        ("endpoint.grok.base_url = 5", "endpoint.grok.base_url"),
        ('endpoint.zai.effort = "lots"', "endpoint.zai.effort"),
        ("endpoint.grok.price = { input = 1 }", "endpoint.grok.*output"),
        ("endpoint.grok.models.m.levels = []", "Did you mean 'reasoning_levels'"),
        ("endpoint.alibaba.models = 5", "endpoint.alibaba.models"),
        ('endpoint.zai.models = ["a"]\nendpoint.zai-cn.model = "m"', "endpoint.zai.models"),
        ('endpoint.zai-cn.model = "m"\nendpoint.zai.models = ["a"]', "models"),
        ('endpoint.grok.fallback = ["opnai"]', "Did you mean 'openai'"),
        ('provider.zia.region = "cn"', "must name one of: alibaba, anthropic"),
        ('provider.zai.region = "eu"', "Use one of: intl, cn"),
        ('provider.anthropic.region = "cn"', "matches no route"),
    ],
)
def test_a_mistake_in_any_table_names_the_file_and_the_fix(configure, text, message):
    with pytest.raises(ConfigError, match=f"config.toml.*{message}"):
        choose("openai", configure(text))


def test_the_example_config_is_valid(configure):
    config = configure((ROOT / "examples/config.example.toml").read_text("utf-8"))
    assert all(Endpoint.named(name, config).base_url for name in config.endpoint)

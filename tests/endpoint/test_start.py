import pytest

from summonr import AuthError, Config, ConfigError, Endpoint
from summonr.endpoint import browse, choose, choose_role, remember, remember_effort
from summonr.testing import ScriptedModel
from tests.support import summonr

TABLES = "".join(
    f'endpoint.{name} = {{ base_url = "http://127.0.0.1:0/{name}", model = "{name}0" }}\n'
    for name in "abcde"
)


def start(config, name=None, **given):
    choice = choose(name, config, **given)
    return choice.endpoint.name, choice.endpoint.model, choice.rule


def test_each_rule_outranks_the_next(configure, monkeypatch):
    assert start(configure(TABLES)) == ("a", "a0", "first set up")
    config = configure(f'default = "b"\ndefault_model = "b1"\n{TABLES}')
    assert start(config) == ("b", "b1", "default")
    remember(choose("c", config, model="c1").endpoint, config)
    assert start(config) == ("c", "c1", "last used")
    monkeypatch.setenv("SUMMONR_MODEL", "d1")
    assert start(config) == ("c", "d1", "last used")
    monkeypatch.setenv("SUMMONR_ENDPOINT", "d")
    assert start(config) == ("d", "d1", "environment")
    assert start(config, model="flag") == ("d", "flag", "environment")
    assert start(config, "e") == ("e", "e0", "given")


def test_the_model_variable_does_not_reach_a_role(configure, monkeypatch):
    monkeypatch.setenv("SUMMONR_MODEL", "x")
    config = configure(TABLES)
    assert (start(config, "a")[1], choose_role("a", config).model) == ("x", "a0")


@pytest.mark.parametrize(
    ("name", "why"),
    [("gone", "does not exist"), ("grok", "has no key"), ("ollama", "has no model")],
)
def test_an_unusable_default_is_one_note_and_its_model_goes_with_it(configure, name, why):
    model = 'default_model = "x"\n' * (name != "ollama")
    config = configure(f'default = "{name}"\n{model}{TABLES}')
    remember(Endpoint(name=name, base_url="http://a.example"), config)
    choice = choose(None, config)
    assert (choice.endpoint.name, choice.endpoint.model) == ("a", "a0")
    assert len(choice.notes) == 1
    assert f"'{name}': it {why}" in choice.notes[0]


def test_a_last_used_endpoint_that_was_removed_falls_back_to_the_default(configure):
    config = configure(f'endpoint.z = {{ base_url = "http://localhost:0", model = "m" }}\n{TABLES}')
    remember(Endpoint.named("z"), config)
    choice = choose(None, configure(f'default = "b"\n{TABLES}'))
    assert choice.rule == "default"
    assert choice.notes == ("Skipped the last used endpoint 'z': it does not exist.",)


def test_only_a_given_name_is_a_hard_error(configure, monkeypatch):
    with pytest.raises(ConfigError, match=r"Did you mean 'anthropic'.*login antropic --url URL"):
        choose("antropic", Config())
    monkeypatch.setenv("SUMMONR_ENDPOINT", "antropic")
    assert "Did you mean 'anthropic'" in choose(None, configure(TABLES)).notes[0]


def test_an_exported_key_is_enough(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "k")
    with pytest.raises(ConfigError, match=r"huggingface needs a model\. Pass --model"):
        choose(None, Config())
    assert start(Config(), model="m") == ("huggingface", "m", "first set up")
    monkeypatch.setenv("COHERE_API_KEY", "k")
    assert start(Config()) == ("cohere", "north-mini-code-1-0", "first set up")


def test_a_keyless_built_in_is_never_picked_unasked(configure):
    with pytest.raises(AuthError, match="No model is set up"):
        choose(None, Config(), model="m")
    assert start(configure('provider.anthropic.access = "plan"'))[0] == "claude"


def test_a_classifier_cannot_run_a_session(configure):
    table = 'endpoint.d = { base_url = "http://localhost:0", model = "m", wire = "decisions" }'
    with pytest.raises(ConfigError, match="answers only `summonr classify`"):
        choose("d", configure(table))
    with pytest.raises(AuthError, match="No model is set up"):
        choose(None, configure(table))


def test_the_first_run_says_how_to_get_going():
    done = summonr("-p", "hi")
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) < 8
    assert all(step in done.stderr for step in ("summonr login", "summonr embedded", "API_KEY"))


def test_variables_alone_make_an_endpoint_that_gets_only_its_own_key(monkeypatch, home):
    with ScriptedModel(["Hello."]) as model:
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        with pytest.raises(ConfigError, match="Set SUMMONR_MODEL"):
            choose(None, Config())
        for name, value in {"SUMMONR_MODEL": "m", "SUMMONR_API_KEY": "mine"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("OPENAI_API_KEY", "other")
        assert summonr("-p", "hi").stdout.strip() == "Hello."
    request = model.requests[0]
    assert (request.body["model"], request.headers["authorization"]) == ("m", "Bearer mine")
    assert not (home / "recent.json").exists()


def test_a_successful_turn_of_the_command_is_remembered(configure):
    with ScriptedModel(["Hello."]) as model:
        config = configure(f'{TABLES}endpoint.mine = {{ base_url = "{model.url}", model = "m" }}')
        assert summonr("mine", "--model", "other", "-p", "hi").returncode == 0
    assert start(config) == ("mine", "other", "last used")


def test_choosing_writes_nothing(configure, home):
    choose(None, configure(TABLES))
    assert [file.name for file in home.iterdir()] == ["config.toml"]


@pytest.mark.parametrize("content", [b"", b"[]", b'{"seat": 5}', b"\xff\x00"])
def test_a_damaged_recent_file_is_as_good_as_none(configure, home, content):
    (home / "recent.json").write_bytes(content)
    config = configure(TABLES)
    assert start(config)[2] == "first set up"
    remember(Endpoint.named("b"), config)
    assert start(config) == ("b", "b0", "last used")


def test_the_last_used_seat_follows_an_edit_of_its_model(configure):
    config = configure(TABLES)
    remember(Endpoint.named("b"), config)
    assert start(configure(TABLES.replace("b0", "b2"))) == ("b", "b2", "last used")


def test_a_route_holds_after_a_restart_until_the_provider_is_toggled(configure, monkeypatch):
    monkeypatch.setenv("ZAI_API_KEY", "k")
    monkeypatch.setenv("GLM_API_KEY", "k")
    remember(choose("zai-cn", Config(), model="x").endpoint, Config())
    assert start(Config()) == ("zai-cn", "x", "last used")
    assert start(configure('provider.zai.access = "api"')) == ("zai-api", "glm-5.3", "last used")
    assert browse.save_route("zai-intl", Config.load()) == "zai"
    assert start(Config.load())[:2] == ("zai-intl", "glm-5.3-flash")


def test_a_named_endpoint_without_a_model_takes_the_one_saved_with_it(configure):
    assert start(configure('default = "groq"\ndefault_model = "m"'), "groq")[1] == "m"


def test_the_missing_model_error_lists_the_servers_models(configure, server):
    server.pages["/v1/models"] = {"data": [{"id": "small"}, {"id": "large"}]}
    with pytest.raises(ConfigError, match=r"ollama needs a model.*It has: small, large\."):
        choose("ollama", configure(f'endpoint.ollama.base_url = "{server.url}/v1"'))


@pytest.mark.parametrize(
    ("name", "command"),
    [("ollama", "OLLAMA_CONTEXT_LENGTH=65536 ollama serve"), ("lmstudio", "lms server start")],
)
def test_a_stopped_local_server_is_named_with_its_start_command(configure, stopped, name, command):
    with pytest.raises(ConfigError, match=f"{name} is not running. Start it with `{command}`"):
        choose(name, configure(f'endpoint.{name}.base_url = "{stopped}"'))


def test_effort_is_the_flag_then_the_remembered_then_the_tables_then_the_catalogs(configure):
    def effort(name="grok", **given):
        return choose(name, Config.load(), **given).endpoint.effort

    assert (effort(), effort("openrouter"), effort(model="unheard-of")) == ("high", None, None)
    config = configure('endpoint.grok.effort = "low"')
    assert effort() == "low"
    remember_effort(Endpoint.named("grok"), "medium", config)
    assert (effort(), effort(effort="max"), effort("openai")) == ("medium", "max", "high")
    remember_effort(Endpoint.named("grok"), None, config)
    assert effort() == "low"


def test_a_role_keeps_its_own_effort_and_price(configure):
    config = configure('endpoint.grok = { effort = "low", price = { input = 1, output = 2 } }')
    grok = choose_role("grok", config, effort="max")
    assert (grok.effort, grok.price.output) == ("low", 2)
    assert choose_role(Endpoint.named("openai"), config, effort="max").effort == "max"

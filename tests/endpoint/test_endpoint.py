import copy
import dataclasses
import pickle

import pytest

from summonr import Agent, Config, ConfigError, Endpoint
from summonr.endpoint import Price, choose
from summonr.messages import Usage
from summonr.testing import ScriptedModel, call

URL = "http://127.0.0.1:8080/v1"
SIGN_IN = {"grant": "device_code", "client_id": "c", "token_url": URL}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": ""}, "has no base_url"),
        ({"base_url": "localhost:8080/v1"}, "not an http or https URL"),
        ({"base_url": "ftp://host/v1"}, "not an http or https URL"),
        ({"base_url": "http://host:port/v1"}, "not an http or https URL"),
        ({"base_url": "http://[::1/v1"}, "not an http or https URL"),
        ({"base_url": "http://my host/v1"}, "not an http or https URL"),
        ({"models_url": "/models"}, "models_url"),
        ({"wire": "openai"}, "Use one of: chat, responses"),
        ({"effort": "huge"}, "Use one of: none, minimal"),
        ({"reasoning_levels": ["none"]}, "reasoning_levels"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"price": {"input": -1, "output": 1}}, "price"),
        ({"headers": {"x-key": "SECRET\nmore"}}, "'x-key', that HTTP cannot carry"),
        ({"env_keys": ["sk-SECRET"]}, "not variable names"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(settings, message):
    with pytest.raises(ConfigError, match=message) as error:
        Endpoint(**{"base_url": URL, "model": "m"} | settings)
    assert "SECRET" not in str(error.value)


@pytest.mark.parametrize("url", [f"{URL}/", f" {URL}\n", f"{URL}/chat/completions"])
def test_a_pasted_url_is_the_same_endpoint(url):
    assert {Endpoint(base_url=url, model=" m ")} == {Endpoint(base_url=URL, model="m")}


def test_no_key_is_in_a_repr_or_a_pickle():
    endpoint = Endpoint(
        base_url="https://me:SECRET1@llm.example/v1?api-version=7&code=SECRET2",
        models_url="https://llm.example/models?key=SECRET2",
        model="m",
        api_key="SECRET3",
        headers={"X-Anything": "Bearer SECRET4", "anthropic-beta": "b"},
        body={"api_key": "SECRET5", "top_k": 3},
        auth=SIGN_IN | {"token_params": {"client_secret": "SECRET6"}},
    )
    endpoint = choose(endpoint, Config()).endpoint
    assert "SECRET" not in repr(endpoint) + endpoint.origin + endpoint.name
    assert b"SECRET" not in pickle.dumps(endpoint)
    assert sorted(endpoint.secrets) == [f"SECRET{number}" for number in range(1, 7)]
    back = pickle.loads(pickle.dumps(endpoint))
    assert back.base_url == "https://llm.example/v1?api-version=7"
    assert (back.headers, back.body) == ({"anthropic-beta": "b"}, {"top_k": 3})
    assert copy.deepcopy(endpoint).api_key == "SECRET3"


def shown_to_the_model(command, **settings):
    model = ScriptedModel([call("run_command", command=command), "Done."], **settings)
    Agent(model.endpoint).run("Look")
    return model.requests[1].last


def test_the_keys_of_an_endpoint_that_is_not_running_do_not_reach_the_model(configure, home):
    configure("""
        [endpoint.other]
        base_url = "https://me:hidden-login@a.example/v1?code=hidden-query"
        models_url = "https://a.example/models?key=hidden-listing"
        headers = { api-key = "hidden-header", x-odd = "hidden-7f3a9c2e" }
        body.api_key = "hidden-body"
        [endpoint.grok.auth]
        token_params.client_secret = "hidden-client"
    """)
    shown = shown_to_the_model(f"cat {home}/config.toml")
    assert (shown.count("[REDACTED]"), shown.count("hidden")) == (7, 0)


def test_an_ordinary_word_in_a_header_does_not_garble_what_the_model_reads():
    headers, text = {"x-team": "platform", "x-region": "us-east-1"}, "sys.platform us-east-1"
    assert text in shown_to_the_model(f"echo {text}", headers=headers)


@pytest.mark.parametrize("name", ["openai", "copilot", "alibaba", "ollama", "claude"])
def test_a_built_in_survives_pickling(name):
    endpoint = Endpoint.named(name)
    assert pickle.loads(pickle.dumps(endpoint)) == endpoint


def test_another_model_does_not_keep_the_first_ones_price_or_effort():
    first, config = Endpoint.named("openai"), Config()
    wanted = choose("openai", config, model="gpt-4o").endpoint
    assert (first.effort, wanted.effort) == ("high", None)
    assert wanted.price != first.price
    assert choose(first, config, model="gpt-4o").endpoint == wanted
    assert choose(dataclasses.replace(first, model="gpt-4o"), config).endpoint == wanted
    mine = dataclasses.replace(first, price=Price(1, 2))
    assert choose(mine, config, model="gpt-4o").endpoint.price == Price(1, 2)


def test_cache_reads_and_writes_cost_the_input_price_unless_given():
    usage = Usage(input=10**6, cached=10**6, cache_write=10**6, output=10**6)
    assert Price(1, 10).of(usage) == 13
    assert Price(1, 10, cached=0.5, cache_write=2).of(usage) == 13.5


def test_a_long_prompt_is_priced_at_its_tier():
    price = Price(1, 1, tiers=(Price(4, 4, above=2000), Price(2, 2, above=1000)))
    costs = [price.of(Usage(input=size)) * 1e6 / size for size in (1000, 1001, 2001)]
    assert costs == pytest.approx([1, 2, 4])

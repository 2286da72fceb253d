import asyncio

import pytest

from summonr import Config, Endpoint
from summonr.endpoint import Price, browse, choose

NEW = {
    "name": "Grok 9",
    "reasoning": True,
    "tool_call": True,
    "limit": {"context": 5000, "output": 700},
    "modalities": {"input": ["text"]},
    "cost": {"input": 1, "output": 2, "tiers": [{"tier": {"size": 9}, "input": 3, "output": 4}]},
}
CATALOG = {"xai": {"models": {"grok-9": NEW, "odd": {"limit": "big"}, "worse": 7}}, "other": 1}
ALWAYS_DUE = {"models_catalog_secs": 0}


@pytest.fixture
def mirror(server, monkeypatch):
    monkeypatch.setenv("SUMMONR_MODELS_URL", f"{server.url}/api.json")
    server.pages["/api.json"] = (200, CATALOG, {"etag": '"v1"'})
    return server


def refresh(**settings):
    return asyncio.run(browse.refresh_catalog(Config(**settings)))


def grok(model="grok-9", **settings):
    return choose("grok", Config(**settings), model=model).endpoint


def test_a_fetched_catalog_fills_in_a_model_and_the_snapshot_keeps_the_rest(mirror, home):
    assert (grok().price, grok().context_window, grok().effort) == (None, None, None)
    assert not mirror.seen
    assert refresh() is None
    new = grok()
    assert (new.context_window, new.max_output, new.max_tokens) == (5000, 700, None)
    assert (new.effort, new.vision) == ("high", False)
    assert new.price == Price(1, 2, tiers=(Price(3, 4, above=9),))
    assert grok("grok-4.7").price
    assert (home / "models-dev.json").exists()


def test_what_the_user_sets_beats_the_catalog(mirror):
    refresh()
    table = {"context_window": 9, "vision": True, "price": {"input": 0, "output": 0}}
    mine = grok(endpoint={"grok": table})
    assert (mine.context_window, mine.vision, mine.price) == (9, True, Price(0, 0))


def test_it_is_fetched_once_an_hour_and_then_only_if_it_changed(mirror):
    refresh()
    refresh()
    assert len(mirror.seen) == 1
    mirror.pages["/api.json"] = (304, b"", {})
    assert refresh(limits=ALWAYS_DUE) is None
    assert [request.headers["if-none-match"] for request in mirror.seen] == [None, '"v1"']
    assert grok().price


def test_the_fetch_can_be_switched_off(mirror):
    refresh(models_catalog=False)
    assert not mirror.seen


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        ((500, b"", {}), "answered 500"),
        (b"<html>Sign in to the wifi</html>", "not a models.dev catalog"),
        ({}, "not a models.dev catalog"),
        (b" " * 5000, "more than limits.listing_bytes"),
    ],
)
def test_a_failed_fetch_says_so_and_keeps_the_old_copy(mirror, page, problem):
    refresh()
    mirror.pages["/api.json"] = page
    assert problem in refresh(limits=ALWAYS_DUE | {"listing_bytes": 4000})
    assert grok().price


def test_a_damaged_copy_gives_way_to_the_snapshot(home):
    (home / "models-dev.json").write_text('{"providers": {"xai": {"grok-4.7"')
    assert grok("grok-4.7").price


def test_an_hours_cache_write_costs_twice_the_input():
    hour = Endpoint.named("anthropic").price
    short = Endpoint.named("anthropic", Config(limits={"cache_ttl": "5m"})).price
    assert (hour.cache_write, short.cache_write) == (2 * hour.input, 1.25 * hour.input)


def test_a_known_model_on_an_unknown_host_has_its_window_but_no_price():
    proxied = Endpoint(base_url="https://proxy.example/v1", model="anthropic/claude-opus-5.5")
    proxied = choose(proxied, Config()).endpoint
    assert (proxied.context_window, proxied.effort, proxied.price) == (10**6, "high", None)

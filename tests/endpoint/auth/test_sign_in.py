import asyncio
import functools
import socket
import uuid
from urllib.parse import urlsplit

import pytest

from summonr.endpoint.auth import asign_in, sign_in
from summonr.endpoint.credentials import credential, key_source
from summonr.errors import AuthError, ConfigError, ProviderError
from tests.endpoint.auth.provider import jwt, query, visit

BROWSER = "authorization_code"
PASTE = {"redirect_uri": "https://provider.example/show-code"}


def headers(endpoint, config):
    return asyncio.run(credential(endpoint, config)).headers


def is_closed(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) != 0


def test_a_device_sign_in_polls_through_pending_slow_down_and_an_outage(plan, provider):
    pending, slow = {"error": "authorization_pending"}, {"error": "slow_down"}
    provider.script["/token"] = [(400, pending), (200, pending), (429, slow), (502, b"<html>")]
    seat = plan(scope="chat")
    assert key_source(*seat) is None
    sign_in(*seat, show=provider.approve)
    assert provider.shown == [(f"{provider.url}/activate", "AB-12")]
    assert provider.sent("/device")[0].params == {"client_id": "app", "scope": "chat"}
    assert headers(*seat) == {"authorization": "Bearer access-1"}
    assert key_source(*seat) == "signed in"


def test_pkce_json_bodies_and_extra_parameters_are_configuration(plan, provider):
    extras = {"authorize_params": {"audience": "a"}, "token_params": {"resource": "r"}}
    sign_in(*plan(pkce=True, token_style="json", **extras), show=provider.approve)
    opening, closing = provider.requests
    assert opening.params["code_challenge_method"] == "S256"
    assert (opening.params["audience"], opening.json) == ("a", False)
    assert (closing.params["resource"], closing.json) == ("r", True)


@pytest.mark.parametrize(
    ("scheme", "header"), [("api_key", "x-api-key"), ("google_key", "x-goog-api-key")]
)
def test_scheme_picks_the_carrier(plan, provider, scheme, header):
    seat = plan(scheme=scheme)
    sign_in(*seat, show=provider.approve)
    assert headers(*seat) == {header: "access-1"}


def test_a_token_is_a_bearer_on_every_wire_by_default(plan, provider):
    seat = plan(row={"wire": "anthropic"})
    sign_in(*seat, show=provider.approve)
    assert headers(*seat) == {"authorization": "Bearer access-1"}


def test_claims_travel_as_headers(plan, provider):
    provider.extra = {"access_token": jwt({"sub": 7, "https://a.example/auth": {"id": "acct"}})}
    seat = plan(claim_headers={"x-user": "sub", "x-account": "https://a.example/auth.id"})
    sign_in(*seat, show=provider.approve)
    assert headers(*seat).items() >= {"x-user": "7", "x-account": "acct"}.items()


@pytest.mark.parametrize("token", ["opaque", "a.%.c", jwt({}), jwt({"sub": "a\r\nx-evil: 1"})])
def test_a_token_without_a_usable_claim_is_not_stored(plan, provider, token):
    provider.extra = {"access_token": token}
    seat = plan(claim_headers={"x-user": "sub"})
    with pytest.raises(AuthError, match="claim 'sub'"):
        sign_in(*seat, show=provider.approve)
    assert key_source(*seat) is None


@pytest.mark.parametrize(
    ("redirect", "path"),
    [({}, "/callback"), ({"redirect_uri": "http://localhost:0/auth/back"}, "/auth/back")],
)
def test_a_browser_sign_in_catches_the_redirect_and_closes_its_port(plan, provider, redirect, path):
    seat = plan(BROWSER, **redirect)
    sign_in(*seat, show=provider.approve)
    asked = query(provider.shown[0][0])
    assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
    assert urlsplit(asked["redirect_uri"]).path == path
    assert provider.sent("/token")[0].params["redirect_uri"] == asked["redirect_uri"]
    assert headers(*seat) == {"authorization": "Bearer access-1"}
    assert is_closed(asked["redirect_uri"])


def test_a_fixed_port_is_used_and_named_when_busy(plan, provider):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        redirect = f"http://127.0.0.1:{holder.getsockname()[1]}/back"
        with pytest.raises(AuthError, match=f"{redirect}: Address already in use"):
            sign_in(*plan(BROWSER, redirect_uri=redirect), show=provider.approve)
    sign_in(*plan(BROWSER, redirect_uri=redirect), show=provider.approve)
    assert query(provider.shown[0][0])["redirect_uri"] == redirect


def test_a_redirect_with_another_state_and_a_silent_connection_are_ignored(plan, provider):
    def show(url, code):
        redirect = query(url)["redirect_uri"]
        silent.connect(("127.0.0.1", urlsplit(redirect).port))
        assert visit(redirect, code="stale", state="é").status_code == 400
        assert visit(redirect, error="access_denied").status_code == 400
        provider.approve(url, code)

    with socket.socket() as silent:
        sign_in(*plan(BROWSER), show=show)
    assert [request.params["code"] for request in provider.requests] == ["the-code"]


def test_cancelling_a_sign_in_closes_its_port(plan):
    async def cancel():
        urls = asyncio.Queue()

        async def show(url, code):
            urls.put_nowait(url)

        task = asyncio.create_task(asign_in(*plan(BROWSER), show=show))
        url = await urls.get()
        task.cancel()
        await asyncio.wait([task])
        return query(url)["redirect_uri"]

    assert is_closed(asyncio.run(cancel()))


def test_an_issued_client_id_serves_every_refresh_and_the_next_sign_in(plan, provider, home):
    provider.extra = {"expires_in": 0}
    seat = plan(BROWSER, authorize_params={"host": "{host_id}"}, register_params={"name": "s"})
    sign_in(*seat, show=functools.partial(provider.approve, client_id="issued"))
    headers(*seat)
    headers(*seat)
    sign_in(*seat, show=provider.approve)
    assert [request.params["client_id"] for request in provider.requests] == ["issued"] * 4
    first, second = (query(url) for url, _ in provider.shown)
    assert (first["client_id"], first["name"]) == ("app", "s")
    assert (second["client_id"], second.get("name")) == ("issued", None)
    assert first["host"] == second["host"] == (home / "host-id").read_text().strip()
    assert uuid.UUID(first["host"]).urn == first["host"]


@pytest.mark.parametrize(
    "typed", ["the-code", " the-code#{state}\n", "https://p.example/?code=the-code&state={state}"]
)
def test_any_other_redirect_asks_for_the_code(plan, provider, typed):
    seat = plan(BROWSER, **PASTE)
    sign_in(*seat, show=provider.approve, paste=lambda: typed.format(**query(provider.shown[0][0])))
    assert provider.sent("/token")[0].params["redirect_uri"] == PASTE["redirect_uri"]
    assert key_source(*seat) == "signed in"


@pytest.mark.parametrize(("typed", "said"), [("the-code#other", "state"), ("", "no code")])
def test_a_bad_paste_is_never_sent(plan, provider, typed, said):
    with pytest.raises(AuthError, match=said):
        sign_in(*plan(BROWSER, **PASTE), show=provider.approve, paste=lambda: typed)
    assert provider.requests == []


@pytest.mark.parametrize(
    ("path", "answer", "said"),
    [
        ("/token", (400, {"error": "access_denied"}), "access_denied.*summonr login plan"),
        ("/token", (200, {"error": "expired_token", "error_description": "Late"}), "Late"),
        ("/token", (200, {"access_token": "new", "scope": "profile"}), "did not grant use"),
        ("/token", (200, {"access_token": "a\nb"}), "line break"),
        ("/token", (200, b"<html>\xff"), "unusable answer.*token_url"),
        ("/token", (307, b""), "answered 307"),
        ("/device", (503, b""), "503. Try again"),
        ("/device", (200, {"device_code": "d", "user_code": "u"}), "no web page"),
    ],
)
def test_a_failed_sign_in_leaves_the_stored_one(plan, provider, home, path, answer, said):
    seat = plan(scope="profile use", required_scope="use")
    sign_in(*seat, show=provider.approve)
    before = (home / "credentials.toml").read_bytes()
    provider.script[path] = [answer]
    with pytest.raises((AuthError, ProviderError), match=said):
        sign_in(*seat, show=provider.approve)
    assert (home / "credentials.toml").read_bytes() == before
    assert not provider.sent("/elsewhere")


def test_a_refusal_in_the_browser_is_reported(plan, provider):
    with pytest.raises(AuthError, match="access_denied"):
        sign_in(*plan(BROWSER), show=functools.partial(provider.approve, error="access_denied"))


def test_an_abandoned_sign_in_ends(plan):
    with pytest.raises(AuthError, match="not finished in time"):
        sign_in(*plan(BROWSER, limits={"sign_in_secs": 0.01}), show=lambda url, code: None)


@pytest.mark.parametrize("url", ["", "http://provider.example/authorize"])
def test_a_sign_in_server_needs_https(plan, provider, url):
    with pytest.raises(ConfigError, match=r"authorize_url in \[endpoint.plan.auth\]"):
        sign_in(*plan(BROWSER, authorize_url=url), show=provider.approve)

import asyncio
import subprocess
import sys
import threading
import time

import pytest

from summonr import Agent
from summonr.endpoint.auth import sign_in
from summonr.endpoint.credentials import credential, key_source
from summonr.errors import AuthError, ProviderError
from summonr.testing import ScriptedModel, fail

RACER = """
import asyncio, sys
from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.endpoint.credentials import credential
import summonr.endpoint.auth.renewal, filelock
config = Config.load()
endpoint = Endpoint.named("plan", config)
print(flush=True)
sys.stdin.read()
print(asyncio.run(credential(endpoint, config)).secret)
"""


def current(seat, **options):
    return asyncio.run(credential(*seat, **options))


@pytest.fixture
def expired(plan, provider):
    seat = plan(row={"env_keys": ["PLAN_KEY"]}, token_params={"resource": "r"})
    provider.extra = {"expires_in": 0}
    sign_in(*seat, show=provider.approve)
    provider.extra = {}
    return seat


def test_credential_race(expired, provider):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([sys.executable, "-c", RACER], **pipes) for _ in range(4)]
    provider.on_request = lambda request: time.sleep(0.2)
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    for racer in racers:
        with racer:
            assert racer.stdout.read() == "access-2\n"
    assert len(provider.refreshes()) == 1


def test_many_tasks_share_one_refresh(expired, provider):
    async def many():
        return await asyncio.gather(*(credential(*expired) for _ in range(200)))

    assert {found.secret for found in asyncio.run(many())} == {"access-2"}
    assert [request.params["resource"] for request in provider.refreshes()] == ["r"]


def test_a_cancelled_run_does_not_lose_the_next_refresh_token(expired, provider):
    arrived, cancelled = threading.Event(), threading.Event()
    provider.on_request = lambda request: (arrived.set(), cancelled.wait(30))

    async def cancel():
        task = asyncio.create_task(credential(*expired))
        await asyncio.to_thread(arrived.wait, 30)
        task.cancel()

    asyncio.run(cancel())
    cancelled.set()
    assert current(expired).secret == "access-2"
    assert len(provider.refreshes()) == 1


def test_a_rejected_token_is_refreshed_once(plan, provider):
    seat = plan()
    sign_in(*seat, show=provider.approve)
    first = current(seat)
    assert [current(seat, rejected=first).secret for _ in range(2)] == ["access-2"] * 2


def test_a_rejected_token_that_cannot_be_refreshed_comes_back_equal(plan, provider):
    provider.extra = {"refresh_token": None}
    seat = plan()
    sign_in(*seat, show=provider.approve)
    assert current(seat, rejected=current(seat)) == current(seat)


def test_a_run_recovers_from_a_revoked_token(plan, provider):
    with ScriptedModel([fail(401, "expired"), "Done."]) as model:
        endpoint, config = plan(row={"base_url": model.url})
        sign_in(endpoint, config, show=provider.approve)
        assert Agent("plan").run("Hi").text == "Done."
    sent = [request.headers["authorization"] for request in model.requests]
    assert sent == ["Bearer access-1", "Bearer access-2"]


def test_a_refresh_token_that_is_not_rotated_is_kept(expired, provider):
    provider.script["/token"] = [(200, {"access_token": "brief", "expires_in": "0"})]
    assert [current(expired).secret for _ in range(2)] == ["brief", "access-2"]


def test_an_outage_keeps_the_sign_in_for_a_retry(expired, provider):
    provider.script["/token"] = [(503, b"")] * 2
    old = current(expired)
    assert old.secret == "access-1"
    with pytest.raises(ProviderError) as error:
        current(expired, rejected=old)
    assert error.value.kind == "overloaded"
    assert current(expired).secret == "access-2"


def test_an_ended_sign_in_does_not_fall_back_to_a_metered_key(expired, provider, monkeypatch):
    monkeypatch.setenv("PLAN_KEY", "metered")
    provider.issued += 1
    with pytest.raises(AuthError, match=r"invalid_grant.*summonr login plan"):
        current(expired)
    assert key_source(*expired) == "signed in"


def test_a_refresh_token_goes_only_to_the_server_that_issued_it(expired, plan, provider):
    moved = plan(token_url=f"http://localhost:{provider.server_port}/token")
    with pytest.raises(AuthError, match="another server"):
        current(moved)
    assert provider.refreshes() == []


def test_an_exchange_trades_the_sign_in_for_session_tokens(plan, provider):
    own, foreign = {"api": f"{provider.url}/business"}, {"api": "https://other.example"}
    provider.script["/session"] = [
        (200, {"token": "s1", "expires_at": time.time() - 1}),
        (200, {"token": "s2", "expires_at": 1, "refresh_in": 1500, "endpoints": own}),
        (200, {"token": "s3", "endpoints": foreign}),
    ]
    seat = plan(exchange_url=f"{provider.url}/session", row={"headers": {"Editor-Version": "e/1"}})
    sign_in(*seat, show=provider.approve)
    found = current(seat)
    assert (found.secret, found.base_url, found.subscription) == ("s2", own["api"], True)
    assert current(seat) == found
    assert current(seat, rejected=found).base_url is None
    sent = {
        (r.headers["authorization"], r.headers["editor-version"]) for r in provider.requests[2:]
    }
    assert sent == {("Bearer access-1", "e/1")}


def test_an_account_without_the_subscription_is_not_signed_in(plan, provider):
    provider.script["/session"] = [(403, {"message": "No seat"})]
    seat = plan(exchange_url=f"{provider.url}/session")
    with pytest.raises(AuthError, match="No seat"):
        sign_in(*seat, show=provider.approve)
    assert key_source(*seat) is None

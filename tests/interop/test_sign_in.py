"""Both sign-ins against `oidc-provider`, and the keychain against gnome-keyring."""

import asyncio
import html
import re
import shutil
import subprocess
import sys

import httpx2
import pytest

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.endpoint.auth import Auth, sign_in
from summonr.endpoint.credentials import credential
from summonr.testing import ScriptedModel
from tests.interop.counterparts import node, npm
from tests.support import summonr

SERVER = """
import http from "node:http";
import Provider from "oidc-provider";

const server = http.createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{
      client_id: "summonr",
      application_type: "native",
      token_endpoint_auth_method: "none",
      redirect_uris: ["http://127.0.0.1/callback", "https://app.example/code"],
      grant_types: [
        "authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code",
      ],
    }],
    features: { deviceFlow: { enabled: true } },
    rotateRefreshToken: true,
  });
  server.on("request", provider.callback());
  console.log(issuer);
});
"""


@pytest.fixture(scope="module")
def issuer():
    command = [node() / "node", "--input-type=module", "-e", SERVER]
    folder = npm("oidc-provider").parents[1]
    with subprocess.Popen(command, cwd=folder, env={}, stdout=subprocess.PIPE, text=True) as server:
        yield next(line for line in server.stdout if line.startswith("http://")).strip()
        server.terminate()


def browse(url):
    """Submit each form as a user would. Returns the first address that is not on this machine."""
    with httpx2.Client(trust_env=False) as browser:
        page = browser.get(url)
        while True:
            if page.next_request:
                if page.next_request.url.host != "127.0.0.1":
                    return str(page.next_request.url)
                page = browser.send(page.next_request)
            elif form := re.search(r'<form[^>]*action="([^"]+)"', page.text):
                hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
                fields = dict(hidden) | {"login": "user", "password": "any"}
                page = browser.post(page.url.join(html.unescape(form[1])), data=fields)
            else:
                assert page.status_code == 200, page.text
                return None


@pytest.mark.parametrize(
    ("grant", "redirect"),
    [
        ("device_code", None),
        ("authorization_code", None),
        ("authorization_code", "https://app.example/code"),
    ],
)
def test_oidc_provider_signs_in_and_refreshes(issuer, grant, redirect):
    auth = Auth(
        grant=grant,
        client_id="summonr",
        authorize_url=f"{issuer}/auth",
        device_url=f"{issuer}/device/auth",
        token_url=f"{issuer}/token",
        redirect_uri=redirect,
        scope="openid offline_access",
        required_scope="offline_access",
        authorize_params={"prompt": "consent"},
    )
    endpoint = Endpoint(name="oidc", base_url=issuer, model="m", auth=auth)
    config = Config(limits={"device_poll_secs": 0.1})
    ended = []
    sign_in(endpoint, config, show=lambda url, code: ended.append(browse(url)), paste=ended.pop)

    found, secrets = None, set()
    for _ in range(3):
        found = asyncio.run(credential(endpoint, config, rejected=found))
        secrets.add(found.secret)
        user = httpx2.get(f"{issuer}/me", headers=found.headers, trust_env=False)
        assert user.json() == {"sub": "user"}
    assert len(secrets) == 3


@pytest.fixture
def gnome_keyring(home, tmp_path, monkeypatch):
    """An unlocked keyring on a message bus of its own."""
    if not (shutil.which("gnome-keyring-daemon") and shutil.which("dbus-run-session")):
        pytest.skip("needs gnome-keyring and dbus")
    monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    script = """
        printf password | gnome-keyring-daemon --foreground --unlock --components=secrets >&2 &
        until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames |
            grep -q org.freedesktop.secrets; do sleep 0.05; done
        echo "$DBUS_SESSION_BUS_ADDRESS"; cat; kill $!
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["dbus-run-session", "--", "sh", "-c", script], **pipes) as bus:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", bus.stdout.readline().strip())
        yield


def test_gnome_keyring_stores_a_key(gnome_keyring, home):
    with ScriptedModel(["Done."]) as model:
        (home / "config.toml").write_text(
            f'secrets = "keychain"\n[endpoint.own]\nbase_url = "{model.url}"\nmodel = "m"\n'
            'api_key = "dummy-key-1234"\n'
        )
        assert "key: keychain" in summonr("login").stdout
        assert summonr("own", "-p", "Hi").stdout == "Done.\n"
    assert model.requests[0].headers["authorization"] == "Bearer dummy-key-1234"
    files = [path for path in home.parent.rglob("*") if path.is_file()]
    assert any(path.suffix == ".keyring" for path in files)
    assert not any(b"dummy-key-1234" in path.read_bytes() for path in files)
    assert "Removed the stored key for own" in summonr("logout", "own").stdout
    assert "key: keychain" not in summonr("login").stdout


def test_a_locked_gnome_keyring_is_reported(gnome_keyring, home):
    (home / "config.toml").write_text('secrets = "keychain"\n')
    lock = "import secretstorage as s; s.get_default_collection(s.dbus_init()).lock()"
    subprocess.run([sys.executable, "-c", lock], check=True)
    done = summonr("login", "groq", "--no-check", stdin="dummy")
    assert (done.returncode, "The keychain is locked" in done.stderr) == (1, True)
    assert not (home / "credentials.toml").exists()

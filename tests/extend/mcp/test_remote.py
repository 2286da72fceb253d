import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from summonr import Config, McpServer
from summonr.extend import mcp
from summonr.testing import call
from tests.extend.mcp.standin import StandIn
from tests.extend.mcp.support import Seen, command


class Handler(BaseHTTPRequestHandler):
    """An MCP endpoint, and its own sign-in server."""

    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        headers |= {"content-type": "application/json", "content-length": len(data)}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        base, (path, _, query) = self.server.base, self.path.partition("?")
        if "oauth-protected-resource" in path:
            self.reply(200, {"resource": self.server.url, "authorization_servers": [base]})
        elif "oauth-authorization-server" in path:
            names = ("authorization", "token", "registration")
            metadata = {f"{name}_endpoint": f"{base}/{name}" for name in names}
            metadata |= {"issuer": base, "response_types_supported": ["code"]}
            metadata |= {"code_challenge_methods_supported": ["S256"]} | self.server.metadata
            self.reply(200, metadata)
        elif path == "/authorization":
            asked = dict(parse_qsl(query))
            back = urlencode({"code": "c", "state": asked["state"]})
            self.reply(302, location=f"{asked['redirect_uri']}?{back}")
        else:
            self.reply(405)

    def do_DELETE(self):
        self.reply(200)

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/registration":
            self.reply(201, json.loads(body) | {"client_id": "id"})
        elif self.path == "/token":
            server.form = dict(parse_qsl(body.decode()))
            server.grants.append(server.form["grant_type"])
            server.token = f"access-token-{len(server.grants)}"
            tokens = {"access_token": server.token, "refresh_token": "refresh-token"}
            self.reply(200, tokens | {"token_type": "Bearer", "expires_in": 3600})
        elif server.token and self.headers["authorization"] != f"Bearer {server.token}":
            self.reply(401, www_authenticate="Bearer")
        else:
            self.serve(json.loads(body))

    def serve(self, message):
        server, name = self.server, message.get("params", {}).get("name")
        if message.get("method") == "initialize":
            server.session += 1
        elif self.headers["mcp-session-id"] != str(server.session):
            return self.reply(404)
        server.calls += [name] if name else []
        if name == "drop":
            return self.connection.close()
        reply = server.standin.answer(message)
        self.reply(200 if reply else 202, reply, mcp_session_id=server.session)
        server.session += name == "expire"
        return None


def browser(url):
    httpx2.get(url, follow_redirects=True, trust_env=False)


@pytest.fixture
def remote():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.base = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.base}/mcp"
        server.session, server.token, server.calls, server.grants = 0, None, [], []
        server.metadata = {}
        server.standin = StandIn({"tools": ["about", "drop", "echo", "expire"]})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_expired_session_is_opened_again_and_a_call_that_may_have_run_is_not_replayed(remote):
    calls = [call(f"r__{name}") for name in ("expire", "echo", "drop", "about")]
    seen = Seen(*calls, tools=[McpServer("r", url=remote.url)])
    assert [event.ok for event in seen.finished] == [True, True, False, True]
    assert remote.calls == ["expire", "echo", "drop", "about"]
    assert json.loads(seen.outputs[3])["capabilities"] == {}


def test_headers_are_sent_and_a_refusal_is_named(remote, monkeypatch):
    remote.token = "fixed-token"
    tools = [McpServer("r", url=remote.url, headers={"Authorization": "Bearer ${T}"})]
    config = Config(limits={"mcp_retry_factor": 1})
    monkeypatch.setenv("T", "fixed-token")
    assert Seen(call("r__echo"), tools=tools, config=config).finished[0].ok
    monkeypatch.setenv("T", "wrong")
    assert "HTTP 401" in Seen(call("r__echo"), tools=tools, config=config).outputs[0]


def test_a_header_taken_from_a_plainly_named_variable_is_redacted(remote, monkeypatch):
    monkeypatch.setenv("TRACKER", value := "9f8e7d6c5b4a3f2e")
    tools = [McpServer("r", url=remote.url, headers={"Authorization": "Bearer ${TRACKER}"})]
    seen = Seen(call("r__echo", leak=value), tools=tools)
    assert seen.finished[0].ok and value not in seen.outputs[0]


def test_the_login_command_opens_the_browser_and_signs_in(remote, home, monkeypatch):
    remote.token = "none yet"
    monkeypatch.setenv("BROWSER", "stand-in")
    monkeypatch.setattr("webbrowser.open", browser)
    (home / "config.toml").write_text(f"mcp.r.url = '{remote.url}'")
    done = command("mcp", "login", "r")
    assert (done.returncode, done.stdout) == (0, "r: 4 tools\n") and "Open this page" in done.stderr
    assert Seen(call("r__echo")).finished[0].ok


@pytest.mark.parametrize("name", ["halved", "garbled"])
def test_a_remote_reply_that_cannot_be_read_does_not_hang_its_call(remote, name):
    remote.standin.tools = [name]
    seen = Seen(call(f"r__{name}"), tools=[McpServer("r", url=remote.url, timeout_secs=5)])
    assert "server r failed" in seen.outputs[0] and "time limit" not in seen.outputs[0]


def test_an_oversized_reply_is_refused(remote):
    config = Config(limits={"mcp_message_bytes": 2000})
    seen = Seen(
        call("r__echo", a="x" * 3000), tools=[McpServer("r", url=remote.url)], config=config
    )
    assert "over 2,000 bytes" in seen.outputs[0]


def test_a_sign_in_is_stored_renewed_redacted_and_removed(remote, home):
    remote.token = "none yet"
    assert "summonr mcp login r" in mcp.add("r", url=remote.url).state
    assert mcp.sign_in("r", browser).tools == 4
    assert "access-token-1" in (home / "credentials.toml").read_text()
    remote.token = "revoked"
    seen = Seen(call("r__echo", leak="access-token-2"))
    assert seen.finished[0].ok and "access-token" not in seen.outputs[0]
    assert remote.grants == ["authorization_code", "refresh_token"]
    mcp.remove("r")
    assert "token" not in (home / "credentials.toml").read_text()


def test_a_client_signs_in_with_a_private_key(remote, home):
    remote.token, key = "none yet", ec.generate_private_key(ec.SECP256R1())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (home / "key.pem").write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
    oauth = {"issuer": remote.base, "client_id": "bot", "grant": "client_credentials"}

    def state(**more):
        table = {"url": remote.url, "oauth": oauth | more}
        return mcp.connect("r", Config(mcp={"r": table})).state

    assert "gone.pem cannot sign" in state(private_key_file="gone.pem")
    assert "key.pem cannot sign as RS256" in state(private_key_file="key.pem")
    assert state(private_key_file="key.pem", algorithm="ES256") == "ready"
    sent = remote.form["client_assertion"]
    claims = jwt.decode(sent, key.public_key(), ["ES256"], audience=remote.base)
    assert claims["iss"] == claims["sub"] == "bot" and claims["exp"] > claims["iat"]


def test_another_issuer_in_the_metadata_is_refused_unless_the_user_trusts_it(remote):
    remote.token, remote.metadata = "none yet", {"issuer": f"{remote.base}/other"}
    assert "check_issuer = false" in mcp.add("r", url=remote.url, open_url=browser).state
    assert not remote.grants
    trusting = {"check_issuer": False}
    assert mcp.add("t", url=remote.url, open_url=browser, oauth=trusting).state == "ready"


def test_a_sign_in_server_that_registers_no_client_names_the_keys_to_set(remote):
    remote.token, remote.metadata = "none yet", {"registration_endpoint": None}
    state = mcp.add("r", url=remote.url, open_url=browser).state
    assert "client_id" in state and "[mcp.r.oauth]" in state and "ServerSettings" not in state

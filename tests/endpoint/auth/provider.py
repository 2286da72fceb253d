"""A sign-in server with one-use tokens, and a model list that wants a key."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx2


def jwt(claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.sig"


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


def visit(url, **params):
    return httpx2.get(url, params=params, trust_env=False, verify=False)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        as_json = self.headers.get("content-type") == "application/json"
        params = json.loads(body) if as_json else dict(parse_qsl(body))
        request = SimpleNamespace(path=self.path, params=params, headers=self.headers, json=as_json)
        status, answer = self.server.answer(request)
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class FakeProvider(ThreadingHTTPServer):
    daemon_threads = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.script = {}  # By path: answers that come before the usual ones.
        self.extra = {}  # Merged into each granted token.
        self.models = ["only-model"]
        self.key = None
        self.issued = 0
        self.challenge = None
        self.shown = []
        self.on_request = lambda request: None
        self._lock = threading.Lock()

    def sent(self, path):
        return [request for request in self.requests if request.path == path]

    def refreshes(self):
        return [r for r in self.requests if r.params.get("grant_type") == "refresh_token"]

    def approve(self, url, code, **returned):
        """A `show` callback that plays the user and the browser."""
        self.shown.append((url, code))
        asked = query(url)
        self.challenge = asked.get("code_challenge", self.challenge)
        if asked.get("redirect_uri", "").startswith("http://"):
            visit(asked["redirect_uri"], **{"code": "the-code", "state": asked["state"]} | returned)

    def answer(self, request):
        self.on_request(request)
        with self._lock:
            self.requests.append(request)
            path = request.path.partition("?")[0]
            if self.script.get(path):
                return self.script[path].pop(0)
            return getattr(self, f"_{path.rpartition('/')[2]}")(request)

    def _models(self, request):
        if self.key and request.headers["authorization"] != f"Bearer {self.key}":
            return 401, {"error": {"message": "bad key"}}
        return 200, {"data": [{"id": model} for model in self.models]}

    def _device(self, request):
        self.challenge = request.params.get("code_challenge")
        page = f"{self.url}/activate"
        return 200, {"device_code": "the-code", "user_code": "AB-12", "verification_uri": page}

    def _token(self, request):
        params = request.params
        if params["grant_type"] == "refresh_token":
            valid = params["refresh_token"] == f"refresh-{self.issued}"
        else:
            digest = hashlib.sha256(params.get("code_verifier", "").encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            code = params.get("code") or params.get("device_code")
            valid = code == "the-code" and self.challenge in (None, proof)
        if not valid:
            return 400, {"error": "invalid_grant"}
        self.issued += 1
        token = {"access_token": f"access-{self.issued}", "refresh_token": f"refresh-{self.issued}"}
        return 200, token | {"expires_in": 3600} | self.extra

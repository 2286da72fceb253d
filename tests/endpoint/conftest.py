import http.server
import json
import socket
import threading
import types

import pytest

from summonr.config import Config


@pytest.fixture
def configure(home):
    """Writes `config.toml`, and loads it."""

    def configure(text=""):
        (home / "config.toml").write_text(text)
        return Config.load()

    return configure


@pytest.fixture
def server():
    """Answers a GET with `pages[path]`: a body, or a status, a body and headers."""
    pages, seen = {}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self)
            page = pages.get(self.path, (404, {}, {}))
            status, body, headers = page if isinstance(page, tuple) else (200, page, {})
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.005], daemon=True).start()
        url = f"http://127.0.0.1:{httpd.server_port}"
        yield types.SimpleNamespace(url=url, pages=pages, seen=seen)
        httpd.shutdown()


@pytest.fixture
def stopped():
    """The URL of a port that is ours, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"

"""Two ways to reach a scripted model: a loopback socket, and a transport inside the process."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from http.server import BaseHTTPRequestHandler

import httpx2

from summonr.runtime import in_thread
from summonr.testing.script import Response

Answer = Callable[[str, str, Mapping[str, str], bytes], Response]
"""From a method, a path, headers and a body. It runs the user's functions, so it may block."""


class Server:
    """HTTP on a free loopback port, with a thread for each connection."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.closed = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self._address = self._listener.getsockname()
        self._connections: set[socket.socket] = set()
        self._acceptor = threading.Thread(target=self._accept, name="scripted-model", daemon=True)
        self._acceptor.start()
        self.origin = f"http://127.0.0.1:{self._address[1]}"

    def close(self) -> None:
        self.closed.set()
        socket.create_connection(self._address).close()  # Wakes `accept` on every system.
        self._acceptor.join()
        self._listener.close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            if self.closed.is_set():
                return connection.close()
            self._connections.add(connection)
            threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):  # A client may leave at any moment.
            _Handler(connection, self._address, self)  # type: ignore[arg-type]
        self._connections.discard(connection)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server  # type: ignore[assignment]

    def log_message(self, *_: object, **__: object) -> None:
        pass

    def _respond(self) -> None:
        headers = httpx2.Headers(self.headers.items(), encoding="latin-1")
        response = self.server.answer(self.command, self.path, headers, self._body())
        self._pause(response.delay)
        self.send_response(response.status)
        for name, value in {**response.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self._send(response)

    do_GET = do_HEAD = do_POST = _respond

    def _send(self, response: Response) -> None:
        for chunk in response.chunks:
            if isinstance(chunk, int | float):
                self._pause(chunk)
            elif data := _bytes(chunk):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if response.drop:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _body(self) -> bytes:
        if self.headers["transfer-encoding"] != "chunked":
            return self._read(int(self.headers["content-length"] or 0))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self._read(size + 2)[:-2])
        self._read(2)
        return b"".join(chunks)

    def _read(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError
        return data

    def _pause(self, secs: float) -> None:
        if secs and self.server.closed.wait(secs):
            raise ConnectionAbortedError


class Transport(httpx2.AsyncBaseTransport):
    """The same exchange with no socket."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        path, body = request.url.raw_path.decode(), await request.aread()
        response = await in_thread(self._answer, request.method, path, request.headers, body)
        await asyncio.sleep(response.delay)
        return httpx2.Response(response.status, headers=response.headers, stream=_Body(response))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = iter(self._response.chunks)
        while (chunk := await in_thread(next, chunks, None)) is not None:  # A generator may block.
            if isinstance(chunk, int | float):
                await asyncio.sleep(chunk)
            else:
                yield _bytes(chunk)
        if self._response.drop:
            raise httpx2.RemoteProtocolError("The scripted model dropped the connection.")


def _bytes(chunk: bytes | str) -> bytes:
    return chunk.encode() if isinstance(chunk, str) else chunk

"""The browser sign-in, with PKCE. The code returns to a loopback port, or the user pastes it."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import AsyncIterator, Callable
from urllib.parse import parse_qsl, urlencode, urlsplit

from summonr.endpoint.auth.oauth import Params, Provider, pkce
from summonr.endpoint.auth.store import Token
from summonr.endpoint.http import is_loopback
from summonr.errors import AuthError, ConfigError
from summonr.runtime import call_user

_ANY_PORT = "http://127.0.0.1:0/callback"


async def browser_sign_in(
    provider: Provider,
    show: Callable[[str, str | None], object],
    paste: Callable[[], object] | None,
) -> Token:
    redirect, state = provider.auth.redirect_uri or _ANY_PORT, secrets.token_urlsafe(24)
    opening, proof = pkce()
    if redirect.startswith("http://") and is_loopback(redirect):
        catcher = Catcher(state)
        async with catcher.listening(redirect) as redirect:
            await call_user(show, _authorize_url(provider, redirect, state, opening), None)
            returned = await catcher.returned
    elif paste is None:
        raise ConfigError(f"Signing in to {provider.endpoint.name} needs a code: pass paste=.")
    else:
        await call_user(show, _authorize_url(provider, redirect, state, opening), None)
        returned = _pasted(await call_user(paste))
        if returned.get("state", state) != state:  # PKCE alone ties a bare code to this sign-in.
            raise provider.refusal("the code is from another attempt", "its state does not match")
    if "error" in returned or not returned.get("code"):
        reason = returned.get("error", "no code was given")
        raise provider.refusal(reason, returned.get("error_description"))
    provider.issued_id = returned.get("client_id") or provider.issued_id
    params = {"code": returned["code"], "redirect_uri": redirect} | proof
    return await provider.redeem("authorization_code", params)


def _authorize_url(provider: Provider, redirect: str, state: str, opening: Params) -> str:
    params = {"response_type": "code"} | provider.authorize_params() | opening
    params |= {"redirect_uri": redirect, "state": state}
    if "openid" in provider.auth.scope.split():
        params["nonce"] = secrets.token_urlsafe(24)
    url = provider.url("authorize_url")
    return f"{url}{'&' if '?' in url else '?'}{urlencode(params)}"


def _pasted(text: str | None) -> Params:
    """A code, `code#state`, or the whole address that the browser ended at."""
    head, _, tail = (text or "").strip().partition("#")
    if "?" in head:
        return dict(parse_qsl(head.partition("?")[2]))
    return {"code": head, "state": tail} if tail else {"code": head}


class Catcher:
    """Waits for the one redirect that carries `state`. Other requests change nothing."""

    def __init__(self, state: str) -> None:
        self.returned: asyncio.Future[Params] = asyncio.get_running_loop().create_future()
        self._state = state
        self._open: set[asyncio.StreamWriter] = set()

    @contextlib.asynccontextmanager
    async def listening(self, redirect: str) -> AsyncIterator[str]:
        """Serve `redirect`, and give it back with the port that it got."""
        parts = urlsplit(redirect)
        name = parts.hostname or ""
        address = "127.0.0.1" if name == "localhost" else name
        try:
            server = await asyncio.start_server(self._serve, address, parts.port or 0)
        except (OSError, ValueError) as error:
            reason = os.strerror(error.errno or 0) if isinstance(error, OSError) else error
            raise AuthError(
                f"Cannot listen at {redirect}: {reason}. Close the other sign-in that holds the "
                "port, or change auth.redirect_uri."
            ) from None
        try:
            host = f"[{name}]" if ":" in name else name
            yield parts._replace(netloc=f"{host}:{server.sockets[0].getsockname()[1]}").geturl()
        finally:
            server.close()
            for writer in self._open:  # Browsers open spare connections and leave them silent.
                writer.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open.add(writer)
        with contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            request = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            target = request.partition(" ")[2].partition(" ")[0]
            writer.write(self._page(dict(parse_qsl(target.partition("?")[2]))))
        writer.close()
        self._open.discard(writer)

    def _page(self, params: Params) -> bytes:
        status, text = "400 Bad Request", "This is not the sign-in that summonr is waiting for."
        given = params.get("state", "").encode()
        if secrets.compare_digest(given, self._state.encode()) and not self.returned.done():
            self.returned.set_result(params)
            status, text = "200 OK", "You can close this tab and go back to summonr."
        head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(text)}"
        return f"{head}\r\nConnection: close\r\n\r\n{text}".encode()

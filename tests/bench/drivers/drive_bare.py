"""The floor: a hand-written tool loop. VARIANT is `httpx|httpx2|aiohttp shared|own`.

`shared` is one client with default pool limits; `own` is a client per agent, one SSL context.
"""

import contextlib
import functools
import json
import ssl

from common import MODEL, PROMPT, URL, VARIANT, add, main

LIBRARY, POOL = VARIANT
http = __import__(LIBRARY)
CHAT = URL + "/chat/completions"
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
context = functools.cache(ssl.create_default_context)


def new_client():
    if LIBRARY == "aiohttp":
        return http.ClientSession()
    return http.AsyncClient(timeout=None, verify=context() if POOL == "own" else True)


shared = functools.cache(new_client)


async def plain(client, request):
    response = await client.post(CHAT, json=request)
    data = await response.json() if LIBRARY == "aiohttp" else response.json()
    return data["choices"][0]["message"], 0


async def streamed(client, request):
    request, texts, calls = {**request, "stream": True}, [], []
    aio = LIBRARY == "aiohttp"
    opened = client.post(CHAT, json=request) if aio else client.stream("POST", CHAT, json=request)
    prefix = b"data: {" if aio else "data: {"
    async with opened as response:
        async for line in response.content if aio else response.aiter_lines():
            if line.startswith(prefix):
                delta = json.loads(line[6:])["choices"][0]["delta"]
                if text := delta.get("content"):
                    texts.append(text)
                calls += delta.get("tool_calls", ())  # the fake model sends each call whole
    return {"role": "assistant", "content": "".join(texts), "tool_calls": calls}, len(texts)


async def loop(ask):
    history = [{"role": "user", "content": PROMPT}]
    async with new_client() if POOL == "own" else contextlib.nullcontext(shared()) as client:
        while True:
            message, deltas = await ask(
                client, {"model": MODEL, "messages": history, "tools": TOOLS}
            )
            if not message.get("tool_calls"):
                return message["content"], deltas
            history.append(message)
            for call in message["tool_calls"]:
                result = add(**json.loads(call["function"]["arguments"]))
                history.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})


async def once():
    return (await loop(plain))[0]


async def stream():
    return (await loop(streamed))[1]


main(once, stream, once)

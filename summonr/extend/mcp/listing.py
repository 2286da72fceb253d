"""Reads a server's tools, prompts and resources, page by page."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from mcp import Client, MCPError, types

from summonr.config import Limits
from summonr.errors import ToolError
from summonr.extend.mcp.lists import ListedPrompt, ListedTool, Lists


async def read_lists(client: Client, limit: Limits) -> Lists:
    offers = client.server_capabilities
    tools, prompts, resources = {}, {}, {}
    if offers.tools or not (offers.prompts or offers.resources):
        with _unless_missing():
            async for tool in _items(client.list_tools, "tools", limit):
                tools[tool.name] = _tool(tool)
    # These two only feed suggestions, so a fault in one does not cost the server its tools.
    if offers.prompts:
        with contextlib.suppress(MCPError, ToolError, ValueError):
            async for prompt in _items(client.list_prompts, "prompts", limit):
                arguments = {each.name: bool(each.required) for each in prompt.arguments or ()}
                prompts[prompt.name] = ListedPrompt(
                    prompt.name, prompt.description or "", arguments
                )
    if offers.resources:
        with contextlib.suppress(MCPError, ToolError, ValueError):
            async for resource in _items(client.list_resources, "resources", limit):
                resources[resource.uri] = resource.description or resource.name
    return Lists(
        tuple(tools[name] for name in sorted(tools)),
        tuple(prompts.values()),
        resources,
        handshake=client.session.initialize_result is not None,
    )


async def _items(
    read_page: Callable[..., Awaitable[Any]], kind: str, limit: Limits
) -> AsyncIterator[Any]:
    cursor, size = None, 0
    for _ in range(limit.mcp_pages):
        page = await read_page(cursor=cursor)
        if (size := size + len(page.model_dump_json(exclude_none=True))) > limit.mcp_list_bytes:
            raise ToolError(f"its list of {kind} is over {limit.mcp_list_bytes:,} bytes")
        for item in getattr(page, kind):
            yield item
        if not (cursor := page.next_cursor):
            return
    raise ToolError(f"its list of {kind} goes on for more than {limit.mcp_pages} pages")


@contextlib.contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except MCPError as error:
        if error.code != types.METHOD_NOT_FOUND:
            raise


def _tool(tool: types.Tool) -> ListedTool:
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    schema = {"type": "object", "properties": {}} | tool.input_schema
    return ListedTool(tool.name, tool.description or tool.title or "", schema, read_only)

"""What a server sends, as text and images."""

import base64
from collections.abc import Iterable

import msgspec
from mcp import types

from summonr.messages import Image
from summonr.tools.tool import ToolOutput

Block = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def from_call(result: types.CallToolResult) -> ToolOutput:
    output = from_blocks(result.content)
    text = output.text
    if not text and result.structured_content is not None:
        text = msgspec.json.encode(result.structured_content).decode()
    return ToolOutput(text, not result.is_error, output.images)


def from_blocks(blocks: Iterable[Block]) -> ToolOutput:
    parts = [_part(block) for block in blocks]
    text = "\n".join(part for part in parts if isinstance(part, str))
    return ToolOutput(text, images=tuple(part for part in parts if isinstance(part, Image)))


def _part(block: Block) -> str | Image:
    match block:
        case types.TextContent() | types.TextResourceContents():
            return block.text
        case types.EmbeddedResource():
            return _part(block.resource)
        case types.ResourceLink():
            return f"[Resource {block.uri}: {block.description or block.name}]"
        case types.BlobResourceContents():
            return _binary(block.blob, block.mime_type or "binary")
        case _:
            return _binary(block.data, block.mime_type)


def _binary(encoded: str, media_type: str) -> str | Image:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[Left out: {media_type} data that is not valid base64.]"
    if media_type.startswith("text/"):
        return data.decode(errors="replace")
    return Image.sniff(data) or f"[Left out: {len(data):,} bytes of {media_type}.]"

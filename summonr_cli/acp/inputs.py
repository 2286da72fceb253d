"""What an editor sends, in summonr's terms."""

import base64
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema as s

from summonr import ConfigError, Extension


def prompt(blocks: Sequence[Any]) -> tuple[str, list[bytes]]:
    """A prompt's text and its attachments."""
    text, attachments = "", []
    for block in blocks:
        match block:
            case s.TextContentBlock():
                is_apart = text[-1:] in " \n" or block.text[:1] in " \n"
                text += block.text if is_apart else f"\n{block.text}"
            case s.ResourceContentBlock():
                text += f" {_mention(block.uri)} "
            case s.ImageContentBlock():
                attachments.append(_decoded(block.data))
            case s.EmbeddedResourceContentBlock(resource=s.TextResourceContents() as file):
                text += f" {file.uri} "
                attachments.append(f"{file.uri}:\n{file.text}".encode(errors="replace"))
            case s.EmbeddedResourceContentBlock(resource=s.BlobResourceContents() as file_data):
                attachments.append(_decoded(file_data.blob))
            case _:
                raise ConfigError(f"A prompt cannot hold {block.type}. Send text, files or images.")
    return text.strip() or ("See the attachment." if attachments else ""), attachments


def _mention(uri: str) -> str:
    """A linked file is an `@path`, so that the policy has its say before it is read."""
    link = urlsplit(uri)
    path = url2pathname(link.path)
    if link.scheme != "file" or not os.path.exists(path):
        return uri
    return f'@"{path}"' + (f" ({link.fragment})" if link.fragment else "")


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise ConfigError("An attachment is not valid base64. Attach it again.") from None


def server(given: Any) -> Extension:
    """An MCP server from the editor's own settings."""
    from summonr import McpServer

    name = "-".join(given.name.split())  # So that `/name:prompt` can be typed.
    if isinstance(given, s.McpServerStdio):
        env = {variable.name: variable.value for variable in given.env}
        return McpServer(name, [given.command, *given.args], env=env)
    if isinstance(given, s.HttpMcpServer):
        return McpServer(name, url=given.url, headers={h.name: h.value for h in given.headers})
    raise ConfigError(f"The MCP server {given.name} uses {given.type}. Give it as stdio or HTTP.")

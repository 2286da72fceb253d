"""`/server:prompt` and `@server:uri` in what the user typed."""

import re

from summonr.errors import ConfigError
from summonr.extend.mcp.link import Failure, Link
from summonr.extend.mcp.lists import ListedPrompt, Lists
from summonr.messages import Image, Message, Text, clean
from summonr.tools.context import Site
from summonr.tools.tool import ToolOutput

_WORD = r"""\s*(?:"([^"]*)"|'([^']*)'|(\S+))(?!\S)"""


async def expand(message: Message, typed: str, link: Link, lists: Lists, site: Site) -> Message:
    """`message` with the prompt that `typed` names in its place, and the resources attached."""
    parts = list(message.parts)
    try:
        if found := _prompt_in(typed, link.name, lists):
            name, arguments = found
            output = await link.use(lambda connection: connection.get_prompt(name, arguments))
            text = _text(output, f"/{link.name}:{name}", site)
            parts[:1] = [Text(text), *output.images]
        for uri in _resources_in(typed, link.name, lists):
            parts += await _attachment(link, uri, site)
    except Failure as failure:
        raise ConfigError(f"The prompt was not sent. {failure}") from None
    return Message("user", tuple(parts))


def _prompt_in(typed: str, server: str, lists: Lists) -> tuple[str, dict[str, str]] | None:
    match = re.match(rf"\s*/{re.escape(server)}:(\S+)", typed)
    if match is None:
        return None
    for prompt in lists.prompts:
        if prompt.name == match[1]:
            return prompt.name, _arguments(prompt, typed[match.end() :].strip(), server)
    known = ", ".join(prompt.name for prompt in lists.prompts) or "none"
    advice = f"It failed: {lists.error}" if lists.error else f"Its prompts are: {known}."
    raise ConfigError(f"The MCP server {server} has no prompt '{match[1]}'. {advice}")


def _arguments(prompt: ListedPrompt, line: str, server: str) -> dict[str, str]:
    """One word or quoted phrase for each argument, and the rest of the line for the last."""
    names, given = list(prompt.arguments), {}
    for name in names:
        if not (word := re.match(_WORD, line)):
            break
        rest = line[word.end() :]
        is_rest = name == names[-1] and rest
        given[name], line = line.strip() if is_rest else "".join(word.groups("")), rest
    if any(required and name not in given for name, required in prompt.arguments.items()):
        usage = (f"<{n}>" if required else f"[{n}]" for n, required in prompt.arguments.items())
        raise ConfigError(f"An argument is missing. Use /{server}:{prompt.name} {' '.join(usage)}")
    return given


def _resources_in(typed: str, server: str, lists: Lists) -> list[str]:
    words = re.findall(rf"""(?<![^\s(\["'])@{re.escape(server)}:(\S+)""", typed)
    uris = (word if word in lists.resources else word.rstrip(".,;:!?)]\"'") for word in words)
    return [uri for uri in dict.fromkeys(uris) if uri]


async def _attachment(link: Link, uri: str, site: Site) -> list[Text | Image]:
    output = await link.use(lambda connection: connection.read_resource(uri))
    text = _text(output, f"@{link.name}:{uri}", site)
    return [Text(f'\n\n<resource uri="{link.name}:{uri}">\n{text}\n</resource>'), *output.images]


def _text(output: ToolOutput, name: str, site: Site) -> str:
    limit, text = site.config.limit, clean(output.text)
    sizes = [(len(text.encode()), limit.attachment_bytes)]
    for size, most in sizes + [(len(image.data), limit.image_bytes) for image in output.images]:
        if size > most:
            raise ConfigError(f"{name} is over {most:,} bytes, which is too much for a prompt.")
    return site.redactor.redact(text)

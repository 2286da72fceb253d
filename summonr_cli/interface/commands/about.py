"""Commands that only report."""

from collections import Counter

import msgspec

from summonr import Session
from summonr.describe import counted
from summonr.messages import size
from summonr_cli.interface.app import Interface
from summonr_cli.interface.commands import COMMANDS
from summonr_cli.interface.text import ACCENT, BOLD, CODE, DIM, amount, columns

_BAR = 24
_KINDS = {"user": "Your prompts", "assistant": "Replies and calls"}
_KEYS = {
    "enter": "Send; during a turn, steer it",
    "alt+enter, ctrl+j": "New line",
    "esc": "Interrupt",
    "tab": "Complete, or cycle the effort",
    "↑ ↓, ctrl+r": "Recall or search earlier prompts",
    "ctrl+g": "Write in $EDITOR",
    "ctrl+o": "Unfold reasoning or output, latest first",
    "@path, @server:uri": "Attach a file, an image or a resource",
    "!command": "Run a command; the model sees its output",
    "ctrl+d": "Leave",
}


async def help_(ui: Interface, _: str) -> None:
    rows = [(f"/{name} {each.usage}", each.help) for name, each in COMMANDS.items()]
    ui.screen.show(columns([*rows, ("", ""), *_KEYS.items()], CODE, ""))


async def exit_(ui: Interface, _: str) -> None:
    ui.leave()


async def context(ui: Interface, _: str) -> None:
    session, window = ui.seat.agent.session, ui.seat.agent.endpoint.context_window
    if not (sizes := _sizes(session)):
        ui.screen.say("The context is empty until the first prompt.", DIM)
        return
    tokens, total = session.prompt_tokens, sizes.total()
    room = f" of {amount(window)} ({tokens / window:.0%})" if window else ""
    ui.screen.say(f"About {amount(tokens)} tokens{room}", BOLD)
    rows = [
        (name, amount(tokens * part / total), "▆" * max(round(_BAR * part / total), 1))
        for name, part in sizes.most_common()
    ]
    ui.screen.print(columns(rows, "", DIM, ACCENT))


def _sizes(session: Session) -> Counter[str]:
    """The bytes of each kind of thing in the next request."""
    sizes: Counter[str] = Counter()
    if prefix := session.prefix:
        sizes["Instructions"] = len(prefix.system.encode())
        sizes["Tool definitions"] = len(msgspec.json.encode(prefix.tools))
    tools = {call.id: call.name for message in session.context for call in message.calls}
    for message in session.context:
        kind = _KINDS.get(message.role) or f"Results of {tools.get(message.call_id)}"
        sizes[kind] += size(message)
    return sizes


async def skills(ui: Interface, _: str) -> None:
    entries = [entry for each in ui.seat.agent.extensions for entry in each.entries()]
    if rows := [(f"/{e.name}", e.kind, e.description) for e in entries if e.kind != "resource"]:
        ui.screen.show(columns(rows, CODE, DIM, ""))
    else:
        ui.screen.say("No skills. Add one as .summonr/skills/NAME/SKILL.md.", DIM)


async def mcp(ui: Interface, _: str) -> None:
    from summonr.extend.mcp import McpServer

    servers = [each.status() for each in ui.seat.agent.extensions if isinstance(each, McpServer)]
    rows = [
        (
            each.name,
            "failed" if each.failed else each.state,
            counted(each.tools, "tool"),
            f"{each.schema_bytes:,} bytes a request",
            f"{each.memory_bytes / 2**20:.0f} MiB" if each.memory_bytes else "",
        )
        for each in servers
    ]
    ui.screen.show(columns(rows, BOLD, "", DIM, DIM, DIM))
    for each in servers:
        if each.failed:
            ui.screen.error(f"{each.name} {each.state}")
    if not servers:
        ui.screen.say("No MCP servers. Add one with `summonr mcp add`.", DIM)

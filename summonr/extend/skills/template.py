"""Fills in the body of a skill or a command, in Claude Code's notation."""

from __future__ import annotations

import os
import re
import shlex
from typing import TYPE_CHECKING

from summonr.extend.base import unopposed
from summonr.extend.skills.definitions import Definition, Skill
from summonr.extend.skills.front_matter import names
from summonr.extend.variables import project_variable
from summonr.ports import Access, Call

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation

_SHELL = re.compile(r"(?<!\S)!`([^`\n]+)`|^```![ \t]*\n((?:(?!```).*\n)*+)```", re.M)
_VARIABLE = r"\$\{(?P<variable>\w+)\}"


async def render(definition: Definition, arguments: str, conversation: Conversation) -> str:
    blanks = _Blanks(definition, arguments, variables(definition, conversation))
    body, pieces, at = definition.body, [], 0
    # Commands are found before anything is filled in, so that an argument cannot become one.
    for shell in _SHELL.finditer(body):
        command = blanks.fill(shell[1] or shell[2]).strip()
        pieces += [blanks.fill(body[at : shell.start()]), await _output(command, conversation)]
        at = shell.end()
    pieces.append(blanks.fill(body[at:]))
    if arguments and not blanks.used:
        pieces.append(f"\n\nARGUMENTS: {arguments}")
    if isinstance(definition, Skill) and definition.file:
        pieces.insert(0, f"This skill's files are in {os.path.dirname(definition.file)}\n\n")
    return conversation.site.redactor.redact("".join(pieces))


def variables(definition: Definition, conversation: Conversation) -> dict[str, str]:
    found = project_variable(conversation.site.root)
    found["CLAUDE_SESSION_ID"] = conversation.run.session.id
    if definition.file:
        found["CLAUDE_SKILL_DIR"] = os.path.dirname(definition.file)
    return {**definition.variables, **found}


class _Blanks:
    def __init__(self, definition: Definition, arguments: str, values: dict[str, str]) -> None:
        self._arguments, self._words, self._values = arguments, _words(arguments), values
        self._named = names(definition.front.get("arguments", ""))
        named = "".join(f"|{re.escape(name)}" for name in self._named)
        self._pattern = re.compile(
            rf"{_VARIABLE}|(?P<escape>(?<!\\)\\)?\$"
            rf"(?:ARGUMENTS\[(?P<index>\d{{1,4}})\]|(?P<name>ARGUMENTS|\d{{1,4}}{named})\b)"
        )
        self.used = False

    def fill(self, text: str) -> str:
        return self._pattern.sub(self._one, text)

    def _one(self, blank: re.Match[str]) -> str:
        if blank["variable"]:
            return self._values.get(blank["variable"], blank[0])
        if blank["escape"]:
            return blank[0][1:]
        if (value := self._argument(blank["index"] or blank["name"])) is None:
            return blank[0]
        self.used = True
        return value

    def _argument(self, name: str) -> str | None:
        if name == "ARGUMENTS":
            return self._arguments
        index = int(name) if name.isdecimal() else self._named.index(name)
        missing = None if name.isdecimal() else ""
        return self._words[index] if index < len(self._words) else missing


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # An apostrophe, as in "don't".
        return arguments.split()


async def _output(command: str, conversation: Conversation) -> str:
    """No checkpoint covers a command run here, so the model is asked to run all but the plainest.

    Its call then meets the hooks, the policy and the user's approval like any other.
    """
    if not await _only_reads(command, conversation):
        return f"[Not run yet. Run this with run_command and use its output here: {command}]"
    secs = conversation.config.limit.inline_command_secs
    done = await conversation.site.shell.run(command, timeout=secs)
    return done.output.rstrip("\n") + (f"\n[exit {done.status}]" if done.status else "")


async def _only_reads(command: str, conversation: Conversation) -> bool:
    site = conversation.site
    decision = site.policy.check(command, site.root, site.shell.env)
    if not (
        "run_command" in conversation.tools and decision.action == "allow" and decision.read_only
    ):
        return False
    site.redactor.watch(decision.dotenvs)
    call = Call("inline", "run_command", {"command": command}, Access(command))
    return await unopposed(call, conversation)

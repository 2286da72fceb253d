"""`Conversation`: a model, its tools and a session, at one site, for the length of a run."""

from __future__ import annotations

import copy
import hashlib
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec

from summonr.config import Config
from summonr.endpoint import Endpoint, provider_keys
from summonr.endpoint.credentials import stored_secrets
from summonr.engine.prompt import SYSTEM, instruction_files
from summonr.engine.recorder import Recorder
from summonr.engine.run import Run
from summonr.messages import Image, Message, Prefix, Role, Text
from summonr.policy import Policy, Redactor
from summonr.ports import Extension
from summonr.session import Session
from summonr.session.records import Noted, PrefixSet
from summonr.tools.context import Site
from summonr.tools.tool import Tool
from summonr.workspace.shell import Shell


def open_site(
    root: Path, config: Config, policy: Policy, session_id: str, seats: Collection[Endpoint]
) -> Site:
    """`policy` is already merged with the policy files. Close the site's shell when done."""

    def withheld() -> set[str]:
        return {*provider_keys(config), *(name for seat in seats for name in seat.env_keys)}

    def secrets() -> list[str]:
        own = (key for s in seats for key in (*s.secrets, *map(os.environ.get, s.env_keys)))
        return [*stored_secrets(config), *filter(None, own)]

    redactor = Redactor(root, config, secrets)
    shell = Shell(root, config, policy, session_id=session_id, withheld=withheld, redactor=redactor)
    return Site(root, config, policy, redactor, shell, session_id)


class Conversation:
    def __init__(self, run: Run, extensions: Sequence[Extension]) -> None:
        self.run = run
        self.config = run.site.config
        self.extensions = list(extensions)
        self.session = run.session
        self.role: Role = "implement"
        self.endpoint = run.seat("implement")
        self.prefix = Prefix("")
        self.tools: dict[str, Tool] = {}
        self.barred: dict[str, Tool] = {}
        """Tools that the policy hides. A call to one is refused with the policy's reason."""
        self.has_spoken = False
        self.recorder: Recorder | None = None
        """The turn in progress. A child that inherits one works under its parent's checkpoint."""

    @property
    def site(self) -> Site:
        return self.run.site

    @property
    def is_child(self) -> bool:
        return self.session is not self.run.session

    async def equip(self, tools: Sequence[Tool], instructions: str, dropped: Iterable[str]) -> None:
        """Settle the tools and the prefix: the stored one, unless the caller changed something."""
        offers = [await extension.offer(self) for extension in self.extensions]
        path = [folder for offer in offers for folder in offer.path]
        self.site.shell.extend(path, {k: v for offer in offers for k, v in offer.env.items()})
        own = self._permitted(tools)
        offered: list[Tool] = []
        texts = [SYSTEM, instructions]
        for extension, offer in zip(self.extensions, offers, strict=True):
            taken = own.keys() | (() if extension.identity else dropped)
            kept = self._permitted(tool for tool in offer.tools if tool.name not in taken)
            offered += kept.values()
            if kept or not offer.tools:
                texts.append(offer.instructions)
        available = own | {tool.name: tool for tool in sorted(offered, key=lambda t: t.name)}

        given = [extension.identity for extension in self.extensions if extension.identity]
        asked = instructions, [tool.spec for tool in own.values()], given, self.config.trust
        digest = hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:16]
        if self.session.prefix is None or self.session.notes.get("prefix") != digest:
            system = "\n\n".join(filter(None, texts + instruction_files(self.site)))
            prefix = Prefix(system, tuple(tool.spec for tool in available.values()))
            self.session.append(PrefixSet(prefix), Noted("prefix", digest))
        assert self.session.prefix
        self.prefix = self.session.prefix
        self.tools = {s.name: available[s.name] for s in self.prefix.tools if s.name in available}

    async def rewritten(self, text: str, attachments: Sequence[Text | Image] = ()) -> Message:
        """What the user sent, after each extension has had its chance to change or refuse it."""
        message = Message.user(self.site.redactor.redact(text), *attachments)
        for extension in self.extensions:
            message = await extension.prompt(message)
        return message

    def child(
        self,
        system: str,
        tools: Iterable[Tool],
        role: Role = "implement",
        endpoint: Endpoint | None = None,
    ) -> Conversation:
        """A fresh context under the same run, policy and hooks. Its text is not streamed."""
        child = copy.copy(self)
        child.role, child.endpoint = role, endpoint or self.run.seat(role)
        child.barred = {}
        child.tools = self._permitted(tools)
        child.prefix = Prefix(system, tuple(tool.spec for tool in child.tools.values()))
        child.session = Session.scratch(self.site.root, self.config)
        child.session.append(PrefixSet(child.prefix))
        return child

    def _permitted(self, tools: Iterable[Tool]) -> dict[str, Tool]:
        permitted: dict[str, Tool] = {}
        for tool in tools:
            offered = self.site.policy.offers(tool.name, tool.read_only)
            (permitted if offered else self.barred)[tool.name] = tool
        return permitted

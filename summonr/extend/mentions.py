"""`@path` in a prompt attaches that file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from summonr.engine.prompt import attach
from summonr.errors import ConfigError, ToolError
from summonr.extend.base import Attached, unopposed
from summonr.messages import Image, Message, Text
from summonr.ports import Access, Call
from summonr.runtime import in_thread
from summonr.tools.context import Site

_MENTION = r"""(?<![^\s(\["'])@(?:"([^"\n\0]+)"|((?:\\ |[^\s\0])+))"""


class Mentions(Attached):
    """Attaches each file or folder that a prompt names as `@path`, if the policy lets it be read.

    The command line uses it. A program opts in, since its prompts may hold other people's text.
    """

    async def prompt(self, message: Message) -> Message:
        first, site = message.parts[0], self.conversation.site
        if not (isinstance(first, Text) and "@" in first.text):
            return message
        run, most, parts = self.conversation.run, site.config.limit.mentions_max, []
        found = list(dict(_mentioned(first.text, site.root)).items())
        if len(found) > most:
            run.warn(f"Only the first {most} of the {len(found)} mentioned paths are attached.")
        for path, name in found[:most]:
            try:
                await self._require_readable(path)
                parts += await in_thread(_parts, site, path, name)
            except (ConfigError, ToolError) as error:
                run.warn(f"@{name} is not attached. {error}")
        return Message("user", (*message.parts, *parts))

    async def _require_readable(self, path: Path) -> None:
        """A project's command can mention a file too, so this is judged as a `read` is."""
        site, access = self.conversation.site, Access(reads=(path,))
        decision = site.policy.check_call("read", True, access, workspace=site.root, env={})
        if decision.action != "allow":
            raise ToolError(decision.reason)
        call = Call("mention", "read", {"path": str(path)}, access)
        if not await unopposed(call, self.conversation):
            raise ToolError("A hook objects to reading it.")


def _mentioned(text: str, root: Path) -> Iterator[tuple[Path, str]]:
    """Only what exists is a mention, so `@alice` and a decorator stay plain text."""
    for quoted, bare in dict.fromkeys(re.findall(_MENTION, text)):
        word = quoted or bare.replace("\\ ", " ")
        for name in (word, word.rstrip(".,;:!?)]\"'").removesuffix("'s")):
            path = os.path.join(root, os.path.expanduser(name))
            if name.strip("/.") and os.path.exists(path):
                yield Path(os.path.realpath(path)), name
                break


def _parts(site: Site, path: Path, name: str) -> list[Text | Image]:
    from summonr.tools.reading import read_path

    if path.is_dir():
        listing = site.redactor.redact(read_path(site, path, 1, 0).text)
        return [Text(f'\n\n<folder path="{name}">\n{listing}\n</folder>')]
    site.redactor.watch([path])
    return attach([name], site)

"""What a kernel changes about commands: their Python is its own, and their images are seen."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.extend.base import Attached, unopposed
from summonr.messages import Image
from summonr.ports import Access, Call, Offer
from summonr.runtime import in_thread
from summonr.tools.tool import ToolOutput

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation
    from summonr.tools.context import Site

_MAKERS = ("run_command", "python")
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


class Kernel(Attached):
    def __init__(self) -> None:
        self._before: dict[str, dict[str, int]] = {}

    async def offer(self, conversation: Conversation) -> Offer:
        await super().offer(conversation)
        self._before.clear()
        # The kernel's own matplotlib backend, which commands would inherit, needs a kernel.
        return Offer(path=[Path(sys.executable).parent], env={"MPLBACKEND": "agg"})

    async def before_tool(self, call: Call) -> None:
        if call.tool in _MAKERS:
            self._before[call.id] = await in_thread(_image_files, self.conversation.site)

    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput | None:
        if (before := self._before.pop(call.id, None)) is None:
            return None
        site = self.conversation.site
        now = await in_thread(_image_files, site)
        new = [Path(path) for path in sorted(now) if now[path] != before.get(path)]
        if len(new) <= len(output.images):  # They are the call's own figures, saved.
            return None
        found = {}
        for path in new[: site.config.limit.notebook_images]:
            if await self._may_read(path) and (image := await in_thread(_load, path, site)):
                found[str(path.relative_to(site.root))] = image
        text = f"New images: {', '.join(found)}"
        return ToolOutput(text, images=tuple(found.values())) if found else None

    async def _may_read(self, path: Path) -> bool:
        site, access = self.conversation.site, Access(reads=(path,))
        decision = site.policy.check_call("read", True, access, workspace=site.root, env={})
        call = Call("image", "read", {"path": str(path)}, access)
        return decision.action == "allow" and await unopposed(call, self.conversation)


def _image_files(site: Site) -> dict[str, int]:
    """When each was written. The search is bounded: a notebook's folder is often a whole home."""
    times = {}
    for entry in itertools.islice(_entries(site.root), site.config.limit.notebook_scan_entries):
        with contextlib.suppress(OSError):
            if entry.name.lower().endswith(_SUFFIXES) and entry.is_file(follow_symlinks=False):
                times[entry.path] = entry.stat().st_mtime_ns
    return times


def _entries(root: Path) -> Iterator[os.DirEntry[str]]:
    folders = deque([str(root)])
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                skipped = entry.name.startswith(".") or entry.name in _NOT_SEARCHED
                if not skipped and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                yield entry


def _load(path: Path, site: Site) -> Image | None:
    with contextlib.suppress(OSError):
        if path.stat().st_size <= site.config.limit.image_bytes:
            return Image.sniff(path.read_bytes())
    return None

"""The edit engine: `edit`, `write` and `apply_patch` all plan splices and commit them here."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from summonr.errors import ToolError
from summonr.policy.redact import MARK
from summonr.tools import locating
from summonr.tools.context import Site
from summonr.tools.matching import unix
from summonr.tools.paths import (
    BOM,
    SNIFF_BYTES,
    explained,
    fingerprint,
    opened,
    require_text,
    shown,
)
from summonr.tools.tool import ToolOutput
from summonr.workspace import files
from summonr.workspace.files import Change, Splice

_CONTEXT_BYTES = 2048
_LISTED = 10


def edit_file(site: Site, path: Path, old: str, new: str, every: bool) -> ToolOutput:
    old, new, most = unix(old), unix(new), site.config.limit.edit_matches
    if not old or old == new:
        why = "old and new are the same" if old else "old is empty; write makes a new file"
        raise ToolError(f"Nothing to replace: {why}.")
    with explained(site, "edit", path):
        with opened(site, path, site.config.limit.file_bytes) as file:
            require_text(site, path, file.read(SNIFF_BYTES))
            splices = locating.find(
                file, old, new, most=most + 1 if every else _LISTED, every=every
            )
            if not splices:
                raise missed(site, path, file, old, "old")
            if len(splices) > 1 and not every:
                raise ambiguous(site, path, splices, "old", "Add nearby lines to it, or set all.")
            if len(splices) > most:
                raise ToolError(f"old matches over {most:,} places. Use run_command for this.")
            site.redactor.check_write(new, text_at(file, splices[0]))
        diff = commit(site, [Change(path, splices, path)])
    where = f"{len(splices)} places" if len(splices) > 1 else f"line {splices[0].line}"
    return ToolOutput(f"Edited {shown(site, path)} at {where}.", diff=diff)


def write_file(site: Site, path: Path, content: str) -> ToolOutput:
    with explained(site, "write", path):
        existed = path.exists()
        change = replacing(site, path, content) if existed else creating(path, content)
        if existed and path.stat().st_size and not _is_known(site, path):
            why = "has changed since you read it" if path in site.seen else "exists already"
            raise ToolError(f"{shown(site, path)} {why}. Read it first, or use edit.")
        diff = commit(site, [change])
        site.seen[path] = fingerprint(site, path)
    return ToolOutput(f"{'Wrote' if existed else 'Created'} {shown(site, path)}.", diff=diff)


def creating(path: Path, content: str) -> Change:
    return Change(path, [Splice(0, 0, content.encode())])


def replacing(site: Site, path: Path, content: str) -> Change:
    """New content for a file. `read` hides a BOM and CRLF endings, so they are carried over."""
    with opened(site, path, site.config.limit.patch_file_bytes) as file:
        before = file.read()
    text = before.decode(errors="replace")
    site.redactor.check_write(content, text)
    if not content.isascii() and text.encode() != before:
        raise ToolError(
            f"{shown(site, path)} is not UTF-8, and this would garble its non-ASCII text. "
            "Use edit, which keeps the other bytes."
        )
    data = content.encode()
    if b"\r" not in data and 2 * before.count(b"\r\n") > before.count(b"\n"):
        data = data.replace(b"\n", b"\r\n")
    if before.startswith(BOM):
        data = BOM + data.removeprefix(BOM)
    return Change(path, [Splice(0, len(before), data)], path)


def text_at(file: BinaryIO, splice: Splice) -> str:
    file.seek(splice.start)
    return file.read(splice.end - splice.start).decode(errors="replace")


def missed(site: Site, path: Path, file: BinaryIO, old: str, what: str) -> ToolError:
    near = locating.closest(file, old, site.redactor.redact)
    hint = f"The closest text is:\n{near}" if near else "Read the file, and copy the text exactly."
    if "\r" in near:
        hint = f"It has bare carriage returns, which must be sent as \\r. {hint}"
    if MARK in old:  # The closest text would look the same as what was sent.
        hint = f"{MARK} stands for a secret, so it matches nothing. Use only the text around it."
    return ToolError(f"{what} was not found in {shown(site, path)}. {hint}")


def ambiguous(site: Site, path: Path, splices: list[Splice], what: str, step: str) -> ToolError:
    lines = ", ".join(str(splice.line) for splice in splices)
    return ToolError(f"{what} matches several places in {shown(site, path)}: lines {lines}. {step}")


def commit(site: Site, changes: Sequence[Change]) -> str:
    """Make all of the changes or none. Returns them as a diff."""
    for change in changes:
        _require_writable(site, change.path)
    diff = "".join(_diff(site, change) for change in changes)
    # An edit leaves a file as well known as it was: only if the model had seen all that changed.
    known = [
        change.path
        for change in changes
        if change.splices is not None and (not change.source or _is_known(site, change.source))
    ]
    files.apply(changes)
    site.seen.update({path: fingerprint(site, path) for path in known})
    return diff


def _is_known(site: Site, path: Path) -> bool:
    return path in site.seen and site.seen[path] == fingerprint(site, path)


def _require_writable(site: Site, path: Path) -> None:
    if path.is_symlink() or not path.exists():
        return
    # A rename would get past the mode, and so would root.
    if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise ToolError(f"{shown(site, path)} is read-only. Ask the user before you change that.")


def _diff(site: Site, change: Change) -> str:
    import difflib

    before, after, line = _around(change, site.config.limit.edit_diff_bytes)
    old = f"a/{shown(site, change.source)}" if change.source else "/dev/null"
    new = "/dev/null" if change.splices is None else f"b/{shown(site, change.path)}"
    rows = difflib.unified_diff(_rows(before), _rows(after), old, new, lineterm="")
    return "".join(f"{_renumbered(row, line - 1)}\n" for row in rows)


def _around(change: Change, most: int) -> tuple[bytes, bytes, int]:
    """The changed lines with some context, before and after, and the number of the first."""
    if not change.source:
        data = b"".join(splice.data for splice in change.splices or ())
        return b"", data if len(data) <= most else b"", 1
    splices = change.splices
    if splices is None:
        splices = [Splice(0, change.source.stat().st_size, b"")]
    if not splices or splices[-1].end - splices[0].start + sum(len(s.data) for s in splices) > most:
        return b"", b"", 1
    start = max(splices[0].start - _CONTEXT_BYTES, 0)
    with files.open_regular(change.source) as file:
        file.seek(start)
        if start:
            file.readline(most)  # Whole lines only, so that no secret is cut in two.
        start = file.tell()
        if start > splices[0].start:
            return b"", b"", 1
        before = file.read(splices[-1].end - start + _CONTEXT_BYTES) + file.readline(most)
    pieces, done = [], 0
    for splice in splices:
        pieces += [before[done : splice.start - start], splice.data]
        done = splice.end - start
    line = splices[0].line - before.count(b"\n", 0, splices[0].start - start)
    return before, b"".join(pieces) + before[done:], line


def _rows(data: bytes) -> list[str]:
    return unix(data.decode(errors="replace")).removesuffix("\n").split("\n") if data else []


def _renumbered(row: str, by: int) -> str:
    if not row.startswith("@@"):
        return row
    return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + by), row)

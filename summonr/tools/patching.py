"""Applying a parsed patch: every change is planned before any file is touched."""

import io
import os
from pathlib import Path

from summonr.errors import ToolError
from summonr.tools import editing, locating
from summonr.tools.context import Site
from summonr.tools.patch_format import Hunk, Section
from summonr.tools.paths import explained, opened, require_text, resolve, shown
from summonr.tools.tool import ToolOutput
from summonr.workspace.files import Change, Splice, open_regular


def touched(site: Site, section: Section) -> list[Path]:
    """The paths that a section writes or removes."""
    moved = [_entry(site, section.path), resolve(site, section.move_to)] if section.move_to else []
    if section.action == "Delete":
        return [_entry(site, section.path)]
    return moved or [resolve(site, section.path)]


def _entry(site: Site, name: str) -> Path:
    """The name itself: deleting a link must not delete what it points at."""
    resolve(site, name)  # Refuses a name that no file can have.
    folder, base = os.path.split(name)
    return resolve(site, folder) / base


def apply_sections(site: Site, sections: list[Section]) -> ToolOutput:
    planned: dict[Path, Change] = {}
    try:
        for section in sections:
            with explained(site, "patch", resolve(site, section.path)):
                for change in _plan(site, section, planned):
                    planned[change.path] = change
        diff = editing.commit(site, list(planned.values()))
    except (ToolError, OSError) as error:
        cause = f"Cannot write: {error}." if isinstance(error, OSError) else error
        raise ToolError(f"No file was changed. {cause}") from None
    return ToolOutput("\n".join(map(_done, sections)), diff=diff)


def _done(section: Section) -> str:
    verb = {"Add": "Added", "Delete": "Deleted", "Update": "Updated"}[section.action]
    return f"{verb} {section.path}" + (f", now {section.move_to}" if section.move_to else "")


def _plan(site: Site, section: Section, planned: dict[Path, Change]) -> list[Change]:
    paths = touched(site, section)
    first, target = paths[0], paths[-1]
    content = "".join(f"{line}\n" for hunk in section.hunks for line in hunk.new)
    if section.action == "Add" and target in planned and planned[target].splices is None:
        return [editing.replacing(site, target, content)]
    for path in planned.keys() & paths:
        raise ToolError(f"{shown(site, path)} is in the patch twice. Give it one section.")
    if section.action == "Delete":
        return [_deleting(first)]
    if (section.action == "Add" or first != target) and os.path.lexists(target):
        raise ToolError(f"{shown(site, target)} exists already. Update it, or Delete it first.")
    if section.action == "Add":
        return [editing.creating(target, content)]
    source = resolve(site, section.path)
    change = Change(target, _Update(site, source).splices(section.hunks), source)
    return [change] if first == target else [change, Change(first, None)]


def _deleting(path: Path) -> Change:
    if path.is_symlink():
        return Change(path, None)
    open_regular(path).close()
    return Change(path, None, path)


class _Update:
    """Finds one file's hunks in order, each after the one before."""

    def __init__(self, site: Site, path: Path) -> None:
        self._site, self._path = site, path
        with opened(site, path, site.config.limit.patch_file_bytes) as file:
            data = file.read()
        self._size, self._ending = len(data), locating.ending_near(data, len(data))
        # Hunks are whole lines, so the last line is lent an ending if it has none.
        self._data = data + self._ending if data and not data.endswith(b"\n") else data
        self._file = io.BytesIO(self._data)
        self._start, self._line = 0, 1

    def splices(self, hunks: list[Hunk]) -> list[Splice]:
        if hunks:
            require_text(self._site, self._path, self._data)
        splices = [self._locate(hunk, alone=len(hunks) == 1) for hunk in hunks]
        return self._without_lent_ending(splices) if self._size < len(self._data) else splices

    def _locate(self, hunk: Hunk, *, alone: bool) -> Splice:
        old, new = ("".join(f"{line}\n" for line in lines) for lines in (hunk.old, hunk.new))
        for anchor in hunk.anchors:
            self._move_to(self._anchor(anchor))
        if not old:
            return self._insert(new, at_end=hunk.at_end or not hunk.anchors)
        must_be_unique = alone and not (hunk.anchors or hunk.at_end)
        most = 2 if must_be_unique else 1  # A search for a second reads all the rest of the file.
        found = self._find(old, new, self._site.config.limit.edit_matches if hunk.at_end else most)
        if not found:
            raise editing.missed(self._site, self._path, self._file, old, "A hunk")
        if len(found) > 1 and must_be_unique:
            step = "Add context lines, or an '@@ line' that comes before it."
            raise editing.ambiguous(self._site, self._path, found, "The hunk", step)
        splice = found[-1 if hunk.at_end else 0]
        self._site.redactor.check_write(new, editing.text_at(self._file, splice))
        self._move_to(splice.end)
        return splice

    def _find(self, old: str, new: str, most: int) -> list[Splice]:
        return locating.find(
            self._file, old, new, most=most, whole_lines=True, start=self._start, line=self._line
        )

    def _anchor(self, anchor: str) -> int:
        """The start of the anchor's line, which the hunk may repeat as context."""
        if found := self._find(f"{anchor}\n", "", 1):
            return found[0].start
        if (at := self._data.find(anchor.encode(), self._start)) >= 0:
            return max(self._data.rfind(b"\n", 0, at) + 1, self._start)
        if anchor.encode() in self._data:  # Two hunks under one heading.
            return self._start
        raise editing.missed(self._site, self._path, self._file, anchor, f"'@@ {anchor}'")

    def _insert(self, new: str, *, at_end: bool) -> Splice:
        at = 0 if at_end else self._data.find(b"\n", self._start) + 1
        self._move_to(at or len(self._data))
        ending = locating.ending_near(self._data, max(self._start - 1, 0))
        return Splice(self._start, self._start, new.encode().replace(b"\n", ending), self._line)

    def _move_to(self, position: int) -> None:
        self._line += self._data.count(b"\n", self._start, position)
        self._start = position

    def _without_lent_ending(self, splices: list[Splice]) -> list[Splice]:
        """The splices for the real file, which goes on having no final line ending."""
        inside = [splice for splice in splices if splice.end <= self._size]
        if not (last := splices[len(inside) :]):
            return inside
        start = min(last[0].start, self._size)
        data = self._data[start : last[0].start] + b"".join(splice.data for splice in last)
        line = self._data.count(b"\n", 0, start) + 1
        return [*inside, Splice(start, self._size, data.removesuffix(self._ending), line)]

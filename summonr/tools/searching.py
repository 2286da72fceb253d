"""One search, by ripgrep or by `git grep`, with the same answer from either."""

import os
import re
import shutil
from pathlib import Path

from summonr.errors import ToolError, WorkspaceError
from summonr.tools import globs
from summonr.tools.context import Site
from summonr.tools.paths import SNIFF_BYTES, explained, require_text, shown
from summonr.workspace.capture import Capture, excerpt
from summonr.workspace.files import CHUNK, open_regular
from summonr.workspace.process import Process

# Hits arrive in no order. Gathering more than are shown makes most results repeatable.
_GATHER = 10


class Search:
    def __init__(self, site: Site, pattern: str, glob: str, path: Path) -> None:
        self._site, self._limit, self._pattern = site, site.config.limit, pattern
        self._folder, self._target = path, "."
        if not path.is_dir():
            with explained(site, "search", path), open_regular(path) as file:
                require_text(site, path, file.read(SNIFF_BYTES))
            self._folder, self._target = path.parent, path.name
        self._excludes = glob.startswith("!")
        self._globs = [self._relative(g) for g in globs.expand(glob.removeprefix("!")) if g]
        self._wanted = globs.matcher(self._globs or ["*"], exclude=self._excludes).fullmatch
        self._hits: list[tuple[str, bytes]] = []
        self._pending = b""
        self._full = False
        self._process: Process | None = None

    def _relative(self, glob: str) -> str:
        """A glob may be written from the searched folder, the workspace or the root."""
        glob = glob.removeprefix(f"{self._folder}/").removeprefix(
            f"{shown(self._site, self._folder)}/"
        )
        if glob.startswith(("/", "../", "~/")):
            raise ToolError("glob is relative to path. Put the folder in path.")
        return f"{glob}**" if glob.endswith("/") else glob

    async def run(self) -> str:
        if rg := shutil.which("rg"):
            errors, in_time = await self._gather([rg, *self._rg_arguments()])
        else:
            errors, in_time = await self._gather(self._git_command("-P"))
            if "PCRE" in errors:  # Some builds of git have only POSIX expressions.
                errors, in_time = await self._gather(self._git_command("-E"))
        if errors and not self._hits:
            raise ToolError(f"The search failed: {errors}")
        return self._report(in_time)

    def _names(self) -> list[str]:
        """The globs' last parts, by which the program can skip files. `_take` has the last word."""
        names = [glob.rpartition("/")[2] for glob in self._globs]
        plain = not self._excludes and not any(set(n) & set(":[{}\\") or "**" in n for n in names)
        return names if plain else []

    def _rg_arguments(self) -> list[str]:
        arguments = ["--no-config", "--no-messages", "--no-require-git", "--hidden", "--null"]
        arguments += ["--glob=!.git", "--path-separator=/"]
        # A type, unlike --glob, does not bring ignored files back.
        if names := self._names():
            arguments += [*(f"--type-add=wanted:{name}" for name in names), "--type=wanted"]
        lines = ["--with-filename", "--column", "--no-heading", "--crlf", "-e", self._pattern]
        return [*arguments, *(lines if self._pattern else ["--files"]), "--", self._start()]

    def _start(self) -> str:
        """The target, or the folder below it that every glob begins with."""
        fixed = {re.split(r"[*?[]", glob)[0].rpartition("/")[0] for glob in self._globs}
        if self._target == "." and len(fixed) == 1 and not self._excludes:
            folder = fixed.pop()
            if folder and ".." not in folder and (self._folder / folder).is_dir():
                return folder
        return self._target

    def _git_command(self, syntax: str) -> list[str]:
        command = ["git", "grep", "--no-index", "--no-color", "--no-full-name", "-z"]
        if self._pattern:
            command += ["-I", "-n", "--column", syntax, "-e", self._pattern]
        else:  # Every file lacks this text. `ls-files` would need a repository.
            command += ["--files-without-match", "-F", "-e", os.urandom(16).hex()]
        if self._target != ".":
            return [*command, "--", f":(literal){self._target}"]
        return [*command, "--exclude-standard", "--", *(f":(glob)**/{n}" for n in self._names())]

    async def _gather(self, argv: list[str]) -> tuple[str, bool]:
        """Run the program. Returns its complaint, if it failed, and whether it was in time."""
        site, errors = self._site, Capture(2000)
        try:
            self._process = process = Process(
                argv,
                site.config,
                cwd=self._folder,
                env=site.shell.env,
                stdout=self._take,
                stderr=errors.add,
            )
        except WorkspaceError as error:
            raise ToolError(str(error)) from None
        in_time = await process.finish(self._limit.search_secs)
        failed = process.status not in (0, 1)
        return errors.text(site.redactor.redact).strip() if failed else "", in_time

    def _take(self, data: bytes) -> None:
        if self._full:
            if self._process:
                self._process.stop()
            return
        *records, rest = data.split(b"\n" if self._pattern else b"\0")
        if records:
            records[0], self._pending = self._pending + records[0], b""
        if len(self._pending) < 8 * CHUNK:
            self._pending += rest
        self._hits += self._lines(records) if self._pattern else self._files(records)
        self._full = len(self._hits) > _GATHER * self._limit.search_hits

    def _lines(self, records: list[bytes]) -> list[tuple[str, bytes]]:
        parts = (record.partition(b"\0") for record in records)
        hits = [(os.fsdecode(name).removeprefix("./"), hit) for name, _, hit in parts if hit]
        return [hit for hit in hits if self._wanted(hit[0])]

    def _files(self, records: list[bytes]) -> list[tuple[str, bytes]]:
        # There may be a name for every file, so no Python code runs for each.
        names = os.fsdecode(b"\0".join([b"", *records])).replace("\0./", "\0").split("\0")[1:]
        return [(name, b"") for name in filter(self._wanted, names)]

    def _report(self, in_time: bool) -> str:
        site, room = self._site, self._limit.read_bytes
        rows: list[str] = []
        more = self._full
        prefix = "" if self._folder == site.root else shown(site, self._folder).rstrip("/") + "/"
        # The sort is stable, and each file's lines came in order.
        for name, hit in sorted(self._hits, key=lambda each: each[0]):
            path = self._folder / name
            # A name with a line break in it arrives in pieces.
            if not os.path.lexists(path) or not site.policy.may_read(path, site.root):
                continue
            site.redactor.watch([path])
            row = prefix + name + (self._line(hit) if hit else "")
            room -= len(row.encode(errors="replace")) + 1
            if len(rows) >= self._limit.search_hits or room < 0:
                more = True
                break
            rows.append(row)
        if more or not in_time:
            why = "there are more" if more else f"stopped after {self._limit.search_secs:g} s"
            rows.append(f"[{why}; narrow the pattern, glob or path]")
        return "\n".join(rows) or "No matches. Ignored and binary files are not searched."

    def _line(self, hit: bytes) -> str:
        number, column, text = re.split(rb"[:\0]", hit.removesuffix(b"\r"), maxsplit=2)
        most = self._limit.search_line_bytes
        if len(text) <= most:
            return f":{int(number)}:{text.decode(errors='replace')}"
        start = max(min(int(column) - most // 3, len(text) - most), 0)
        part = excerpt(text, start, start + most, self._site.redactor.redact)
        return f":{int(number)}:{part} [line cut: from byte {start + 1:,} of {len(text):,}]"
